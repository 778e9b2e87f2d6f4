import type { RawMessage } from "../../client/api.js";
import { SqsError, toSqsError } from "../../client/errors.js";
import type { QueueClient } from "../../client/queue-client.js";
import type { CopyOptions } from "../../message/copy.js";
import { createNotSentError } from "../../message/encode.js";
import { hasChecksumMismatch, type Message } from "../../message/message.js";
import { formatFifoRunAtError, getRunAtMs } from "../../message/run-at.js";
import { parseState } from "../../message/state.js";
import { assertKnownKeys, createOptionError } from "../../util/options.js";
import { MAX_FAILURES } from "../send/send-all.js";
import { createSendPipeline, type SendPipeline } from "../send/send-pipeline.js";
import type { SendRecorder } from "../send/send-recorder.js";
import type { ScanResult } from "./coverage.js";
import { applyEdit, type Edit } from "./edit.js";
import { groupByOrder, type ScannedMessage } from "./message-selector.js";
import type { ScanPlan, ScanSource } from "./scan.js";
import { type ScanTracker, validateTracker } from "./scan-tracker.js";
import { createSelection } from "./selection.js";
import { type RemovalOptions, SnapshotScan } from "./snapshot-scan.js";

export interface BaseRedriveOptions<T = unknown, Sent = T> extends RemovalOptions<T> {
  /** Maps a message, with its body as sent, to the new body, or undefined for no change. If it throws, the message stays. */
  edit?: Edit<Sent> | undefined;
  onProgress?: ((progress: { moved: number; seen: number }) => void) | undefined;
}

export interface RedriveResult extends ScanResult {
  /** With `dryRun`, the number that would have been moved. */
  moved: number;
  /** The selected messages that could not be moved. They stay in the queue. */
  failed: { id: string; error: SqsError }[];
}

const OPTION_KEYS = [
  "to",
  "filter",
  "max",
  "force",
  "sentBefore",
  "edit",
  "dryRun",
  "tracker",
  "onProgress",
  "signal",
] as const;

/** Copies each message before deleting it, so that a crash at any point loses none. */
export class Redrive<T, Sent> {
  readonly #queueClient: QueueClient;
  readonly #destination: SendPipeline | undefined;
  readonly #snapshotScan: SnapshotScan<T>;
  readonly #dryRun: boolean;
  readonly #tracker: ScanTracker | undefined;
  readonly #applyEdit: ((scanned: ScannedMessage<T>) => Promise<RawMessage>) | undefined;
  readonly #sourcePipelines = new Map<string, SendPipeline>();
  readonly #errorsById = new Map<string, SqsError>();
  /** Whether `edit` replaces messages in their own queue. */
  #isInPlace = false;

  constructor(
    from: ScanSource<T>,
    options: BaseRedriveOptions<T, Sent> & { to?: ScanSource<unknown> | undefined },
    laterSends: SendRecorder,
  ) {
    const { to, edit, dryRun = false, signal, onProgress } = assertKnownKeys("redrive option", options, OPTION_KEYS);
    if (to && !to.queueClient) throw new TypeError("to must be a Queue, from sqs.queue(name)");
    if (edit && from.codec.envelope) {
      const rule = "cannot be combined with envelope: open the queue without envelope to edit the whole message";
      throw createOptionError({ option: "edit", rule }, TypeError);
    }
    if (edit !== undefined && typeof edit !== "function")
      throw new TypeError(`edit must be a function, got ${typeof edit}`);
    this.#queueClient = from.queueClient;
    this.#dryRun = dryRun;
    this.#tracker = validateTracker(options.tracker);
    this.#applyEdit = edit && ((scanned) => applyEdit(scanned, edit, from.codec.format, (to ?? from).codec.decoder));
    const plan: ScanPlan<T> = {
      selection: createSelection(options),
      shouldDelete: !dryRun,
      signal,
      onProgress: (moved, seen) => onProgress?.({ moved, seen }),
      visit: (selected) => this.#copyAll(selected),
      copies: {
        getUnconfirmedIds: () => [...this.#errorsById].flatMap(([id, error]) => (error.maybeApplied ? id : [])),
      },
    };
    this.#snapshotScan = new SnapshotScan(from, plan, laterSends, options.sentBefore);
    this.#destination = to && createSendPipeline(to.queueClient, this.#snapshotScan.scan.stopSignal);
  }

  async run(): Promise<RedriveResult> {
    this.#isInPlace = (await this.#destination?.queueClient.isSameQueue(this.#queueClient)) ?? false;
    if (this.#isInPlace && !this.#applyEdit)
      throw new RangeError(`Cannot redrive ${this.#queueClient.name} into itself: to must be another queue`);
    const { completedCount, ...coverage } = await this.#snapshotScan.run("Moved");
    return { moved: completedCount, failed: [...this.#errorsById].map(([id, error]) => ({ id, error })), ...coverage };
  }

  async #copyAll(selected: ScannedMessage<T>[]): Promise<ScannedMessage<T>[]> {
    const reason = "an earlier message of its FIFO group is still in the queue. Move or delete that first.";
    // In place, the copy goes to the end of its group, so it overtakes no message.
    const { blocked = [], movable = [] } = Object.groupBy(selected, ({ isBlocked }) =>
      isBlocked && !this.#isInPlace ? "blocked" : "movable",
    );
    for (const { message } of blocked) this.#errorsById.set(message.id, createOrderError(reason));
    const groups = groupByOrder(movable, this.#queueClient.isFifo);
    const copied = await Promise.all(groups.map((group) => this.#copyInOrder(group)));
    return copied.flat();
  }

  /** Sequential, because within a batch SQS could reject one message of a FIFO group and accept the next. */
  async #copyInOrder(group: ScannedMessage<T>[]): Promise<ScannedMessage<T>[]> {
    for (const [index, scanned] of group.entries()) {
      const { raw, message } = scanned;
      try {
        if (hasChecksumMismatch(message)) throw message.error;
        const pipeline = this.#destination ?? this.#getSourcePipeline(message);
        const runAtMs = pipeline.queueClient.isFifo ? getRunAtMs(message.rawAttributes) : 0;
        if (runAtMs > this.#queueClient.client.clock.epochMs())
          throw createNotSentError(new RangeError(formatFifoRunAtError(runAtMs)));
        const copy = this.#applyEdit ? await this.#applyEdit(scanned) : raw;
        if (this.#dryRun) continue;
        await this.#recordMove(raw, copy, pipeline);
        await pipeline.sendCopy(copy, this.#isInPlace ? getInPlaceOptions(message) : {});
      } catch (thrown) {
        const error = toSqsError(thrown);
        if (error.code === "Aborted" && !error.maybeApplied) return group.slice(0, index);
        const blockedError = createOrderError(`${message.id}, earlier in the same FIFO group, failed.`);
        this.#errorsById.set(message.id, error);
        for (const blocked of group.slice(index + 1)) this.#errorsById.set(blocked.message.id, blockedError);
        // With a single destination, a request-level error would recur for every message.
        const isRequestError = this.#destination && error.attempts > 0 && error.status !== 200;
        // Not thrown: the originals of the messages already copied must still be deleted.
        const { scan } = this.#snapshotScan;
        if (!scan.stopSignal.aborted && (isRequestError || this.#errorsById.size >= MAX_FAILURES)) scan.stop({ error });
        return group.slice(0, index);
      }
    }
    return group;
  }

  async #recordMove(raw: RawMessage, copy: RawMessage, { queueClient }: SendPipeline): Promise<void> {
    const reference = parseState(raw)?.jobSet;
    if (!this.#tracker || !reference) return;
    const queueUrl = this.#isInPlace ? undefined : (await queueClient.resolveTarget()).queueUrl;
    await this.#tracker.recordMove(reference, { queueUrl, text: copy === raw ? undefined : copy.Body });
  }

  #getSourcePipeline({ deadLetter }: Message<T>): SendPipeline {
    const source = deadLetter?.source;
    const problem = "The message has no source queue attribute.";
    if (!source) throw new SqsError(problem, { code: "SourceUnknown", hint: "nameDestination" });
    return this.#sourcePipelines.getOrInsertComputed(source, () =>
      createSendPipeline(this.#queueClient.resolveRelatedQueue(source), this.#snapshotScan.scan.stopSignal),
    );
  }
}

/** A dead letter that stays in its queue must keep its source, for a later redrive. */
function getInPlaceOptions({ deadLetter }: Message): CopyOptions {
  const { source, reason = "Edited in the dead-letter queue" } = deadLetter ?? {};
  return { metadata: source === undefined ? undefined : { source, reason } };
}

function createOrderError(reason: string): SqsError {
  return new SqsError(`Not moved: ${reason}`, { code: "NotSent" });
}
