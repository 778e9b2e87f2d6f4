import { isDate } from "node:util/types";
import { describeQueue, type QueueDescription } from "../../client/description.js";
import type { QueueClient } from "../../client/queue-client.js";
import type { MessageFields } from "../../message/message.js";
import { sleep } from "../../util/clock.js";
import { createOptionError } from "../../util/options.js";
import type { SendRecorder } from "../send/send-recorder.js";

const PROBE_INTERVAL_MS = 50;
/** The maximum age of a `Date` header that the server cached. */
const STALE_DATE_MS = 20;
const PRECISION_MS = 150;
/** If 1 s of probes does not reach `PRECISION_MS`, the tolerance is two round trips, up to this limit. */
const HIGH_LATENCY_PRECISION_MS = 1000;
const PROBES_PER_SECOND = 1000 / PROBE_INTERVAL_MS;
const REFINE_TIMEOUT_MS = 30_000;

/**
 * Maps a local cutoff time to SQS's clock, which timestamps the messages and may have any offset from the
 * local clock. The `Date` header has a resolution of 1 s, so each response gives a lower and an upper bound, and two
 * responses on either side of a second boundary give tight ones.
 */
export class ServerTimeCutoff {
  /** The number of messages skipped because the bounds were too far apart. */
  ambiguousCount = 0;
  /** In monotonic time: the earlier of the call and `sentBefore`. */
  readonly #cutoffMs: number;
  #earliestMs = Number.NEGATIVE_INFINITY;
  #latestMs = Number.POSITIVE_INFINITY;
  #minRoundTripMs = Number.POSITIVE_INFINITY;
  #responseCount = 0;
  #refinement: Promise<void> | undefined;

  constructor(
    private readonly queueClient: QueueClient,
    private readonly laterSends: SendRecorder | undefined,
    sentBefore: Date | undefined,
    private readonly signal: AbortSignal,
  ) {
    if (sentBefore !== undefined && (!isDate(sentBefore) || Number.isNaN(sentBefore.getTime())))
      throw createOptionError({ option: "sentBefore", rule: "must be a valid Date", value: sentBefore }, TypeError);
    const { clock } = queueClient.client;
    const ageMs = sentBefore ? clock.epochMs() - sentBefore.getTime() : 0;
    this.#cutoffMs = Math.min(laterSends?.startMs ?? Number.POSITIVE_INFINITY, clock.monotonicMs() - ageMs);
  }

  /** Describes the queue, and tightens the bounds with the response's `Date` header. */
  async probe(): Promise<QueueDescription> {
    const { clock } = this.queueClient.client;
    const sentAtMs = clock.monotonicMs();
    const onServerTime = (epochMs: number): void => {
      const nowMs = clock.monotonicMs();
      this.#responseCount++;
      this.#minRoundTripMs = Math.min(this.#minRoundTripMs, nowMs - sentAtMs);
      this.#earliestMs = Math.max(this.#earliestMs, epochMs - (nowMs - this.#cutoffMs));
      this.#latestMs = Math.min(this.#latestMs, epochMs + 1000 + STALE_DATE_MS - (sentAtMs - this.#cutoffMs));
    };
    return describeQueue(this.queueClient, { onServerTime, signal: this.signal });
  }

  /** Whether `sentAt` precedes the cutoff. An invalid date, from a missing SentTimestamp, does. */
  async isBefore({ id, sentAt }: MessageFields): Promise<boolean> {
    const sentAtMs = sentAt.getTime();
    const isNearCutoff = sentAtMs >= Math.floor(this.#earliestMs) && sentAtMs <= this.#latestMs;
    if (isNearCutoff && (await this.laterSends?.hasSent(id))) return false;
    if (sentAtMs > this.#earliestMs && sentAtMs <= this.#latestMs) {
      this.#refinement ??= this.#refineBounds();
      await this.#refinement;
    }
    if (!(sentAtMs > this.#earliestMs)) return true;
    if (sentAtMs > this.#latestMs) return false;
    // If the bounds are imprecise, skip the message: it may have been sent after the cutoff.
    if (!this.#isPrecise) this.ambiguousCount++;
    return this.#isPrecise;
  }

  get #isPrecise(): boolean {
    const latencyToleranceMs =
      this.#responseCount > PROBES_PER_SECOND ? Math.min(2 * this.#minRoundTripMs, HIGH_LATENCY_PRECISION_MS) : 0;
    return this.#latestMs - this.#earliestMs <= Math.max(PRECISION_MS, latencyToleranceMs);
  }

  async #refineBounds(): Promise<void> {
    const { clock } = this.queueClient.client;
    const deadlineMs = clock.monotonicMs() + REFINE_TIMEOUT_MS;
    let pendingCount = 0;
    while (!this.#isPrecise && !this.signal.aborted && clock.monotonicMs() < deadlineMs) {
      // Probes overlap, so that latency does not widen their interval. A failed probe leaves the bounds unchanged.
      if (pendingCount < PROBES_PER_SECOND) {
        pendingCount++;
        void this.probe()
          .catch(() => {})
          .then(() => pendingCount--);
      }
      await sleep(clock, PROBE_INTERVAL_MS, this.signal);
    }
  }
}
