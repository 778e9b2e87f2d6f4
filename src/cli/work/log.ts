import { hasCode } from "../../client/errors.js";
import { formatFailureSummary } from "../../job/failure.js";
import { formatStart, formatSuccess } from "../../job/job-log.js";
import type { Message } from "../../message/message.js";
import { formatCount, formatDuration, formatNumber, formatTimeOfDay } from "../../util/format.js";
import { getErrorMessage } from "../../util/text.js";
import type { StopResult, Worker } from "../../worker/worker.js";
import { formatError } from "../errors.js";
import { Footer } from "../terminal/footer.js";
import { limitExitWait, printStderr, printStdout } from "../terminal/output.js";
import { canRedraw } from "../terminal/progress.js";
import { formatJobBars } from "./job-bars.js";

export interface LogFlags {
  json?: boolean;
  quiet?: boolean;
}

/** The maximum number of characters that may be waiting to be written. */
const MAX_PENDING_LENGTH = 2 ** 20;
const EXIT_WAIT_MS = 2000;

const STOP_REASONS: Record<StopResult["reason"], string> = {
  stop: "because its output could not be written",
  signal: "on a signal",
  ec2Notice: "on an EC2 notice",
  error: "on an error",
  jobs: "at --stop-after-jobs",
  seconds: "at --stop-after-seconds",
  idleSeconds: "at --stop-after-idle-seconds",
  empty: "at --stop-after-empty",
  memoryMb: "at --stop-after-memory-mb",
};

/** Logs one line per worker event: as text on standard error, or as JSON on standard output. */
export class WorkLog {
  readonly #startMs = performance.now();
  #pendingLength = 0;
  #droppedCount = 0;
  #footer: Footer | undefined;

  /** If `queueCount` is above 1, each job's line starts with its queue name. */
  constructor(
    private readonly flags: LogFlags,
    private readonly queueCount = 1,
  ) {
    limitExitWait(EXIT_WAIT_MS);
  }

  /** Above `MAX_PENDING_LENGTH`, lines are dropped and counted until the pending output has drained. */
  write(event: string, message: string, fields?: object): void {
    if (this.#droppedCount > 0 || this.#pendingLength > MAX_PENDING_LENGTH) this.#droppedCount++;
    else this.#print(event, message, fields);
  }

  subscribe(worker: Worker): void {
    if (!this.flags.json && canRedraw()) {
      this.#footer = new Footer((size) => formatJobBars(worker.jobs(), Date.now(), size, this.queueCount > 1));
    }
    if (!this.flags.quiet) {
      worker.on("started", ({ job }) => this.#writeJob(job, "started", formatStart(job)));
      worker.on("discarded", ({ job, reason, summary }) => this.#writeJob(job, "discarded", summary, { reason }));
      worker.on("succeeded", ({ job, durationMs }) => {
        this.#writeJob(job, "succeeded", formatSuccess(job, durationMs), { durationMs: Math.round(durationMs) });
      });
    }
    worker
      .on("failed", (failure) => {
        const { job, error, durationMs, retryInSeconds } = failure;
        // Only a decoding error is rewritten with flag names. An error from the handler is logged verbatim.
        const reason =
          error === job.error || hasCode(error, "TrackerMismatch") ? formatError(error) : getErrorMessage(error);
        const fields = { durationMs: Math.round(durationMs), error: reason, retryInSeconds };
        this.#writeJob(job, "failed", formatFailureSummary(failure, reason), fields);
      })
      .on("deadLettered", ({ job, queue }) => {
        // In text mode, the "failed" line already names the dead-letter queue.
        if (!this.flags.json) return;
        this.#writeJob(job, "deadLettered", `job ${job.id} is in ${queue}`, { queue, sourceQueue: job.queue });
      })
      .on("interrupted", ({ job, summary }) => this.#writeJob(job, "interrupted", summary))
      .on("leaseLost", ({ job, error }) => this.#writeJob(job, "leaseLost", `job ${job.id}: ${error.message}`))
      .on("error", (error) => this.write("error", formatError(error)));
  }

  writeSummary(result: StopResult): void {
    const otherCounts = {
      "dead-lettered": result.deadLettered,
      postponed: result.postponed,
      released: result.released,
      "with a lost lease": result.leasesLost,
      "not deleted": result.undeleted,
      abandoned: result.abandoned,
    };
    const counts = [`${formatNumber(result.succeeded)} succeeded`, `${formatNumber(result.failed)} failed`];
    for (const [label, count] of Object.entries(otherCounts)) if (count) counts.push(`${formatNumber(count)} ${label}`);
    const duration = formatDuration(performance.now() - this.#startMs);
    this.#footer?.close();
    this.#reportDropped();
    this.#print("stopped", `Stopped ${STOP_REASONS[result.reason]} after ${duration}: ${counts.join(", ")}.`, result);
  }

  #writeJob(
    { id, queue, receiveCount, groupId, jobSet }: Message,
    event: string,
    message: string,
    fields?: object,
  ): void {
    const line = this.queueCount > 1 ? `${queue}: ${message}` : message;
    this.write(event, line, {
      id,
      queue,
      attempt: receiveCount,
      groupId,
      jobSet: jobSet?.name,
      key: jobSet?.key,
      ...fields,
    });
  }

  #print(event: string, message: string, fields?: object): void {
    const { json } = this.flags;
    const time = new Date();
    const line = json ? JSON.stringify({ time, event, ...fields, message }) : `${formatTimeOfDay(time)} ${message}`;
    const { length } = line;
    this.#pendingLength += length;
    (json ? printStdout : printStderr)(line, () => {
      this.#pendingLength -= length;
      if (this.#pendingLength === 0) this.#reportDropped();
    });
  }

  #reportDropped(): void {
    if (this.#droppedCount === 0) return;
    const fields = { lines: this.#droppedCount };
    this.#droppedCount = 0;
    this.#print("dropped", `Dropped ${formatCount(fields.lines, "line")} of this log: it is read too slowly.`, fields);
  }
}
