import { parseAddress } from "../../client/address.js";
import { DEFAULT_QUIET_SECONDS } from "../../queue/stats/drained.js";
import { checkCompletion, createCompletionError } from "../completion.js";
import { MissingJobDetector } from "../missing-job-detector.js";
import type { LeaseRecord, SetRecord } from "../records.js";
import type { Repository } from "../repository.js";
import { LEASES, SETS } from "../stores/store.js";

export const SWEEP_INTERVAL_MS = 3000;
const LEASE_MS = 3 * SWEEP_INTERVAL_MS;
const SETS_PER_SWEEP = 100;
const EXPIRY_INTERVAL_MS = 3_600_000;

/**
 * Completes the open sets that no finishing job will: those whose last worker was killed, and those with missing jobs.
 * One worker of each queue holds its lease and sweeps, so the cost does not grow with the fleet.
 */
export class Sweeper {
  readonly #detector: MissingJobDetector;
  readonly #leases = new Map<string, LeaseRecord | undefined>();
  /** The index of the last set that was swept, while more remain. */
  #afterIndex: number | undefined;
  #expiryAtMs: number;

  constructor(
    private readonly repository: Repository,
    private readonly workerId: string,
    private readonly queueNames: readonly string[],
    private readonly closeSignal: AbortSignal,
    private readonly onError: (error: Error) => void,
  ) {
    this.#detector = new MissingJobDetector(repository, DEFAULT_QUIET_SECONDS * 1000);
    this.#expiryAtMs = repository.clock.epochMs() + EXPIRY_INTERVAL_MS;
  }

  async sweep(): Promise<void> {
    const { store, clock } = this.repository;
    await Promise.all(this.queueNames.map((queueName) => this.#renewLease(queueName)));
    const isLeased = (queueName: string): boolean => this.#leases.get(queueName)?.owner === this.workerId;
    if (!this.queueNames.some(isLeased)) return;
    for (const set of await this.#fetchNextSets()) {
      const queueUrls = set.onComplete ? [...set.queueUrls, set.onComplete.queueUrl] : set.queueUrls;
      if (this.closeSignal.aborted || !queueUrls.some((queueUrl) => isLeased(parseAddress(queueUrl).name))) continue;
      await checkCompletion(this.repository, set)
        .then((latest) => this.#detector.markMissingJobs(latest))
        .catch((cause) => this.onError(createCompletionError(set.key, cause)));
    }
    if (clock.epochMs() < this.#expiryAtMs) return;
    this.#expiryAtMs = clock.epochMs() + EXPIRY_INTERVAL_MS;
    await store.deleteExpired(clock.epochMs());
  }

  async #renewLease(key: string): Promise<void> {
    const nowMs = this.repository.clock.epochMs();
    const owner = this.workerId;
    const isDue = (lease: LeaseRecord | undefined): boolean =>
      !lease || lease.expiresAt - nowMs <= (lease.owner === owner ? LEASE_MS / 2 : 0);
    if (!isDue(this.#leases.get(key))) return;
    const next = { key, status: "held", index: 0, owner, expiresAt: nowMs + LEASE_MS };
    this.#leases.set(
      key,
      await this.repository.store.update<LeaseRecord>(LEASES, key, (lease) => (isDue(lease) ? next : undefined)),
    );
  }

  async #fetchNextSets(): Promise<SetRecord[]> {
    const query = { statuses: ["open"], afterIndex: this.#afterIndex, pageSize: SETS_PER_SWEEP };
    this.#afterIndex = undefined;
    for await (const page of this.repository.store.list<SetRecord>(SETS, query)) {
      if (page.length === SETS_PER_SWEEP) this.#afterIndex = page.at(-1)?.index;
      return page;
    }
    return [];
  }
}
