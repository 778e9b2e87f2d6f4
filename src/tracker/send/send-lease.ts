import { randomBytes } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { sleep } from "../../util/clock.js";
import { tryCheckCompletion } from "../completion.js";
import type { OpenSend, SetRecord } from "../records.js";
import type { Repository } from "../repository.js";
import { reopenSet } from "../set-state.js";
import { SETS } from "../stores/store.js";

const RENEWAL_INTERVAL_MS = 1000;
/** A send that has not been renewed for this long was interrupted. */
const LEASE_MS = 10_000;

export interface SendSettings {
  readonly name: string;
  readonly queueUrl: string;
  readonly onComplete: SetRecord["onComplete"];
  readonly isRetry: boolean;
  readonly keySource: string;
}

/** What the set's record stores of a send's progress. */
export interface SendProgress {
  readonly confirmedCount: number;
  readonly hasEnqueued: boolean;
  readonly columns: Iterable<string>;
  readonly latestDueAt: number;
}

/** A send's entry in the record of its set. While it is renewed, the set cannot complete. */
export class SendLease {
  readonly sendNumber: number;
  readonly #endController = new AbortController();
  #renewals: Promise<void> | undefined;

  private constructor(
    private readonly repository: Repository,
    private readonly settings: SendSettings,
    /** The set's record at the start of the send. */
    readonly set: SetRecord,
  ) {
    this.sendNumber = set.sendCount;
  }

  /** Creates the set if it does not exist. */
  static async acquire(repository: Repository, settings: SendSettings): Promise<SendLease> {
    const { name, queueUrl, onComplete, isRetry } = settings;
    const set = await repository.store.update<SetRecord>(SETS, name, (current = createSet(repository, name)) => {
      const sendCount = current.sendCount + 1;
      const openSend = { confirmedCount: 0, expiresAt: repository.clock.epochMs() + LEASE_MS, isRetry };
      const hasNewOnComplete =
        onComplete && !isDeepStrictEqual(JSON.parse(JSON.stringify(onComplete)), current.onComplete);
      const { completedAt, samples } = current;
      return {
        ...reopenSet(current),
        previousCompletion: completedAt === undefined ? undefined : { completedAt, samples },
        expiresAt: Math.max(current.expiresAt, repository.computeExpiry()),
        sendCount,
        openSends: { ...current.openSends, [sendCount]: openSend },
        queueUrls: [...new Set([...current.queueUrls, queueUrl])],
        onComplete: onComplete ?? current.onComplete,
        // An interrupted send may have enqueued jobs without recording that.
        isNotified: current.isNotified && !hasNewOnComplete && Object.keys(current.openSends).length === 0,
      };
    });
    return new SendLease(repository, settings, set as SetRecord);
  }

  startRenewals(progress: SendProgress): void {
    const { signal } = this.#endController;
    const { clock } = this.repository;
    const renewUntilEnd = async (): Promise<void> => {
      for (
        await sleep(clock, RENEWAL_INTERVAL_MS, signal);
        !signal.aborted;
        await sleep(clock, RENEWAL_INTERVAL_MS, signal)
      ) {
        // If the store stays down, the writes of the jobs fail the send.
        await this.#update(progress, (set) => this.#setExpiry(set, progress, clock.epochMs() + LEASE_MS)).catch(
          () => {},
        );
      }
    };
    this.#renewals = renewUntilEnd();
  }

  /** Records that the send has enqueued all that it had to. */
  async finish(progress: SendProgress): Promise<void> {
    await this.#stopRenewals();
    const { sendNumber } = this;
    const nowMs = this.repository.clock.epochMs();
    const isRemaining = ([number, { expiresAt }]: [string, OpenSend]): boolean =>
      Number(number) !== sendNumber && (this.settings.isRetry || Number(number) > sendNumber || expiresAt > nowMs);
    const set = await this.#update(progress, (current) => ({
      openSends: Object.fromEntries(Object.entries(current.openSends).filter(isRemaining)),
      finishedSendNumber: Math.max(current.finishedSendNumber, this.settings.isRetry ? 0 : sendNumber),
      sentAt: progress.hasEnqueued ? nowMs : current.sentAt,
    }));
    await tryCheckCompletion(this.repository, set);
  }

  /** Records that the send was interrupted. If that fails, the lease expires. */
  async interrupt(progress: SendProgress): Promise<void> {
    await this.#stopRenewals();
    await this.#update(progress, (set) => this.#setExpiry(set, progress, this.repository.clock.epochMs())).catch(
      () => {},
    );
  }

  async #stopRenewals(): Promise<void> {
    this.#endController.abort();
    await Promise.all([this.#renewals, this.repository.store.flush()]);
  }

  #setExpiry({ openSends }: SetRecord, { confirmedCount }: SendProgress, expiresAt: number): Partial<SetRecord> {
    return {
      openSends: { ...openSends, [this.sendNumber]: { confirmedCount, expiresAt, isRetry: this.settings.isRetry } },
    };
  }

  #update(progress: SendProgress, getChanges: (set: SetRecord) => Partial<SetRecord>): Promise<SetRecord> {
    return this.repository.updateSet(this.set, (set) => ({
      ...reopenSet(set),
      previousCompletion: progress.hasEnqueued ? undefined : set.previousCompletion,
      expiresAt: Math.max(set.expiresAt, this.repository.computeExpiry(progress.latestDueAt)),
      columns: [...new Set([...set.columns, ...progress.columns])],
      isNotified: set.isNotified && !progress.hasEnqueued,
      keySource:
        set.keySource ?? (progress.hasEnqueued && !this.settings.isRetry ? this.settings.keySource : undefined),
      ...getChanges(set),
    }));
  }
}

function createSet(repository: Repository, name: string): SetRecord {
  return {
    key: name,
    status: "open",
    index: repository.createIndex(),
    expiresAt: 0,
    id: randomBytes(9).toString("base64url"),
    createdAt: repository.clock.epochMs(),
    revision: 0,
    sendCount: 0,
    openSends: {},
    finishedSendNumber: 0,
    cancelledSendNumber: 0,
    queueUrls: [],
    columns: [],
    isNotified: false,
    samples: [],
  };
}
