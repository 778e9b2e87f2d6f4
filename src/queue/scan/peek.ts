import { describeQueue } from "../../client/description.js";
import { isAccessDenied } from "../../client/errors.js";
import type { QueueClient } from "../../client/queue-client.js";
import type { Message } from "../../message/message.js";
import { estimateMessageBytes } from "../../receive/poller.js";
import { assertKnownKeys, validateInteger } from "../../util/options.js";
import type { Coverage, ScanResult } from "./coverage.js";
import { getReasonLabel } from "./reasons.js";
import { Scan, type ScanPlan, type ScanSource } from "./scan.js";
import { createSelection, type SelectionOptions } from "./selection.js";
import { SnapshotScan } from "./snapshot-scan.js";

export interface PeekOptions<T = unknown> extends SelectionOptions<T> {
  /** Up to 1,000. Default 10. */
  max?: number | undefined;
  /** On abort, the call resolves to the messages received so far. */
  signal?: AbortSignal | undefined;
}

export interface PeekEachOptions<T = unknown> extends SelectionOptions<T> {
  onProgress?: ((progress: { count: number; seen: number }) => void) | undefined;
  /** On abort, the call releases its messages and rejects. */
  signal?: AbortSignal | undefined;
}

export interface PeekResult extends ScanResult {
  /** The number of selected messages. */
  count: number;
}

export interface ReasonGroup {
  /** Selects this group when passed as `filter.reason`. */
  label: string;
  count: number;
  /** The id of one of its messages. */
  exampleId: string;
}

export interface PeekSummary extends PeekResult {
  /** Sorted by `count`, descending. */
  reasons: ReasonGroup[];
}

interface PeekSample<T> {
  messages: Message<T>[];
  isTooLarge: boolean;
  /** Set if a scan with a `filter` completed. */
  coverage: Coverage | undefined;
}

export const DEFAULT_PEEK_MAX = 10;
/** The result is held in memory, so `peek` stops at this size. */
export const MAX_PEEK_BYTES = 32 * 2 ** 20;

/** Leases each message until the scan ends, so that none is received twice, then releases all. */
export async function peekMessages<T>(source: ScanSource<T>, options: PeekOptions<T>): Promise<PeekSample<T>> {
  assertKnownKeys("peek option", options, ["filter", "max", "force", "signal"]);
  const { filter, max = DEFAULT_PEEK_MAX, force, signal } = options;
  const messagesById = new Map<string, Message<T>>();
  let bytes = 0;
  const plan: ScanPlan<T> = {
    selection: createSelection({ filter, force, max: validateInteger("max", max, 1, 1000) }),
    shouldDelete: false,
    signal,
    async visit(selected) {
      for (const { raw, message } of selected) {
        if (bytes >= MAX_PEEK_BYTES) break;
        messagesById.set(message.id, message);
        bytes += estimateMessageBytes(raw);
      }
      if (bytes >= MAX_PEEK_BYTES) scan.stop();
      return selected;
    },
  };
  // A filtered scan needs a cutoff, or a live producer could prolong it forever.
  const snapshotScan = filter && new SnapshotScan(source, plan);
  const scan: Scan<T> = snapshotScan?.scan ?? new Scan(source, plan);
  let coverage: Coverage | undefined;
  try {
    if (snapshotScan) coverage = await snapshotScan.run();
    else await scanWithoutCutoff(scan, source.queueClient);
  } catch (error) {
    if (!signal?.aborted || error !== signal.reason) throw error;
  }
  return { messages: [...messagesById.values()], isTooLarge: bytes >= MAX_PEEK_BYTES, coverage };
}

/** An unfiltered peek ends at `max`, and works without the sqs:GetQueueAttributes permission. */
async function scanWithoutCutoff<T>(scan: Scan<T>, queueClient: QueueClient): Promise<void> {
  scan.start(
    await describeQueue(queueClient).catch((error) => (isAccessDenied(error) ? undefined : Promise.reject(error))),
  );
  await scan.runPass().finally(() => scan.close());
}

export async function peekEach<T>(
  source: ScanSource<T>,
  visit: (message: Message<T>) => unknown,
  options: PeekEachOptions<T>,
): Promise<PeekResult> {
  const { onProgress, signal } = assertKnownKeys("peek option", options, [
    "filter",
    "max",
    "force",
    "onProgress",
    "signal",
  ]);
  if (typeof visit !== "function") throw new TypeError(`visit must be a function, got ${typeof visit}`);
  let lastVisit: Promise<unknown> = Promise.resolve();
  const { completedCount, ...coverage } = await new SnapshotScan(source, {
    selection: createSelection(options),
    shouldDelete: false,
    signal,
    onProgress: (count, seen) => onProgress?.({ count, seen }),
    async visit(selected) {
      for (const { message } of selected) lastVisit = lastVisit.then(() => signal?.aborted || visit(message));
      await lastVisit;
      return selected;
    },
  }).run();
  return { count: completedCount, ...coverage };
}

export async function peekSummary<T>(source: ScanSource<T>, options: PeekEachOptions<T>): Promise<PeekSummary> {
  const counter = new ReasonCounter();
  const visit = ({ id, deadLetter }: Message<T>): void => counter.add(getReasonLabel(deadLetter?.reason), id);
  const result = await peekEach(source, visit, options);
  return { ...result, reasons: counter.groups };
}

/** Counts messages by the label of their reason. */
export class ReasonCounter {
  readonly #groups = new Map<string, ReasonGroup>();

  add(label: string, id: string): void {
    this.#groups.getOrInsert(label, { label, count: 0, exampleId: id }).count++;
  }

  get groups(): ReasonGroup[] {
    return [...this.#groups.values()].sort((a, b) => b.count - a.count || (a.label < b.label ? -1 : 1));
  }
}
