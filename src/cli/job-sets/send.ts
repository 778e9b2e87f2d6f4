// `send --job-set`.

import { existsSync } from "node:fs";
import type { Queue } from "../../queue/queue.js";
import { SendAllError } from "../../queue/send/send-all.js";
import type { Sqs } from "../../queue/sqs.js";
import type { JobSet } from "../../tracker/job-set.js";
import type { DecisionCounts } from "../../tracker/send/enqueue-decision.js";
import type { JobSetSendResult } from "../../tracker/send/job-set-send.js";
import { hashBody, validateName } from "../../tracker/send/keys.js";
import type { SendPreview } from "../../tracker/send/send-preview.js";
import { parseTrackerUrl } from "../../tracker/url.js";
import { formatCount } from "../../util/format.js";
import { isJson } from "../../util/json.js";
import { getErrorMessage } from "../../util/text.js";
import { CommandError, formatError, UsageError } from "../errors.js";
import { ParseError } from "../jobs/entry.js";
import type { ValidatedJob } from "../jobs/job-validator.js";
import { sendSpool } from "../jobs/send-spool.js";
import type { Spool } from "../jobs/spool.js";
import { printAboveProgress } from "../terminal/progress.js";
import { formatCounts } from "./format.js";
import { KeyIndex } from "./key-index.js";
import { openFlagTracker, type TrackerFlags } from "./tracker.js";

export interface JobSetFlags extends TrackerFlags {
  jobSet: string;
  keyField?: string;
  onComplete?: string;
  onCompleteBody?: string;
  runAt?: Date;
  dryRun?: boolean;
}

interface KeyedJob extends ValidatedJob {
  key: string;
  bodyHash: string;
}

/** Checks the keys of a file's jobs while it is read, and then sends it as a job set. */
export class JobSetSender {
  readonly #keyIndex = new KeyIndex();

  private constructor(
    private readonly sqs: Sqs,
    private readonly flags: JobSetFlags,
    private readonly jobSet: JobSet,
    private readonly preview: SendPreview,
  ) {}

  static async open(sqs: Sqs, flags: JobSetFlags): Promise<JobSetSender> {
    const name = validateName("jobSet", flags.jobSet);
    if (flags.onCompleteBody !== undefined && !isJson(flags.onCompleteBody))
      throw new UsageError("--on-complete-body must be JSON.");
    // A dry run creates no file, and an empty tracker gives the same result.
    const trackerFlags =
      flags.dryRun && isMissingFile(flags.tracker) ? { ...flags, tracker: "sqlite::memory:" } : flags;
    const jobSet = (await openFlagTracker(trackerFlags, { sqs })).getJobSet(name);
    return new JobSetSender(sqs, flags, jobSet, await jobSet.createPreview(getKeySource(flags), printWaitNotice));
  }

  /** Resolves to `jobs` without duplicates. Rejects if a key is invalid, or has another body in the file or in the set. */
  async validate(jobs: readonly ValidatedJob[]): Promise<ValidatedJob[]> {
    const uniqueJobs = jobs.map(toKeyedJob).filter((job) => this.#keyIndex.add(job));
    this.preview.counts.skipped.duplicate += jobs.length - uniqueJobs.length;
    const conflict = await this.preview.add(uniqueJobs);
    if (conflict) throw new ParseError(conflict.input.line, conflict.message);
    return uniqueJobs;
  }

  /** What a send of the validated jobs would do. */
  get expectedCounts(): DecisionCounts {
    return this.preview.counts;
  }

  /** `spool` has the results of `validate`. */
  async send(spool: Spool, queue: Queue<string>, columns: string[] | undefined): Promise<JobSetSendResult> {
    const {
      jobSet: name,
      onComplete: completionQueue,
      onCompleteBody = JSON.stringify({ jobSet: name }),
      runAt,
    } = this.flags;
    const onComplete = completionQueue
      ? { queue: this.sqs.queue(completionQueue, { format: "text" }), body: onCompleteBody }
      : undefined;
    const internal = { hasJsonText: true, keySource: getKeySource(this.flags), columns, onWait: printWaitNotice };
    this.#keyIndex.close();
    try {
      const result = await sendSpool(spool, runAt, (bodies, options, getJob) => {
        const key = (): string => (getJob() as KeyedJob).key;
        const getKnownInput = () => ({ bodyHash: (getJob() as KeyedJob).bodyHash });
        return this.jobSet.sendWith(queue, bodies, { ...options, key, onComplete }, { ...internal, getKnownInput });
      });
      return { ...result, skipped: { ...result.skipped, duplicate: this.expectedCounts.skipped.duplicate } };
    } catch (error) {
      if (!(error instanceof SendAllError)) throw error;
      const summary = `Sent ${formatCount(error.sent, "job")}. Run the same command again to send the rest.`;
      throw new CommandError(`${formatError(error.cause)} ${summary}`, { cause: error });
    }
  }

  formatResult({ enqueued, skipped }: DecisionCounts): string {
    const [sendVerb, skipVerb] = this.flags.dryRun ? ["would send", "would skip"] : ["sent", "skipped"];
    return `Job set ${this.flags.jobSet}: ${sendVerb} ${formatCounts(enqueued) || "none"}; ${skipVerb} ${formatCounts(skipped) || "none"}.`;
  }
}

function toKeyedJob({ line, text, options, key }: ValidatedJob): KeyedJob {
  const bodyHash = hashBody(text);
  try {
    return { line, text, options, key: validateName("the key", key ?? bodyHash), bodyHash };
  } catch (error) {
    throw new ParseError(line, getErrorMessage(error));
  }
}

function getKeySource({ keyField }: JobSetFlags): string {
  return keyField === undefined ? "hash" : `field ${JSON.stringify(keyField)}`;
}

function isMissingFile(trackerUrl: string | undefined): boolean {
  const parsed = trackerUrl ? parseTrackerUrl(trackerUrl) : undefined;
  return parsed?.scheme === "sqlite" && !existsSync(parsed.location);
}

function printWaitNotice(seconds: number): void {
  printAboveProgress(
    `The job set's queue looks empty, but SQS's counts lag. Waiting up to ${seconds} s to learn whether the pending jobs are gone.`,
  );
}
