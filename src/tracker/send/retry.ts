// Sends jobs again from their records.

import { Queue } from "../../queue/queue.js";
import { formatCount } from "../../util/format.js";
import { takePages } from "../../util/iterables.js";
import { TrackerError } from "../errors.js";
import { getSentMessage, MAX_STORED_BYTES } from "../job-input.js";
import { isRetryable, type JobInput, type JobRecord, type SetRecord } from "../records.js";
import type { Repository } from "../repository.js";
import { DEFAULT_PAGE_SIZE } from "../stores/store.js";
import { JobSetSend } from "./job-set-send.js";

type Pages = Iterable<JobRecord[]> | AsyncIterable<JobRecord[]>;

/** Without `keys`, it streams the failed and missing jobs. */
export async function retryJobs(
  repository: Repository,
  set: SetRecord,
  keys: Iterable<string> | undefined,
): Promise<{ sent: number; unknownKeys: string[] }> {
  const namedJobs: JobRecord[] = [];
  const unknownKeys: string[] = [];
  for await (const page of takePages(keys ?? [], DEFAULT_PAGE_SIZE)) {
    for (const [index, job] of (await repository.getJobs(set.id, page)).entries()) {
      if (!job) unknownKeys.push(page[index] as string);
      else if (isRetryable(job.status)) namedJobs.push(job);
    }
  }
  namedJobs.sort((a, b) => a.index - b.index);
  const listPages = (): Pages =>
    keys ? [namedJobs] : repository.listJobs(set.id, { statuses: ["failed", "missing"] });
  return { sent: await sendByQueue(repository, set, listPages), unknownKeys };
}

/** Makes one pass over the jobs for each queue. Most sets have one. */
async function sendByQueue(repository: Repository, set: SetRecord, listPages: () => Pages): Promise<number> {
  // Each pass adds the queues that it finds.
  const queueUrls = new Set(set.queueUrls.slice(0, 1));
  const unstored = { count: 0, firstKey: "" };
  async function* selectJobs(queueUrl: string): AsyncGenerator<JobRecord> {
    for await (const page of listPages()) {
      for (const job of page) {
        if (job.queueUrl !== queueUrl) queueUrls.add(job.queueUrl);
        else if (getSentMessage(job).text !== undefined) yield job;
        else if (unstored.count++ === 0) unstored.firstKey = job.key;
      }
    }
  }
  let sentCount = 0;
  for (const queueUrl of queueUrls) sentCount += await sendJobs(repository, set, queueUrl, selectJobs(queueUrl));
  if (unstored.count === 0) return sentCount;
  const subject = `${formatCount(unstored.count, "input")} above ${MAX_STORED_BYTES} bytes, such as ${JSON.stringify(unstored.firstKey)}`;
  throw new TrackerError(
    "NotRetryable",
    `Sent ${formatCount(sentCount, "job")} again. The tracker has not stored ${subject}: send the set again from its source.`,
  );
}

async function sendJobs(
  repository: Repository,
  set: SetRecord,
  queueUrl: string,
  jobs: AsyncGenerator<JobRecord>,
): Promise<number> {
  // A send of nothing would still reopen the set.
  const first = await jobs.next();
  if (first.done) return 0;
  // The send calls its callbacks for a body before it reads the next body.
  let job = first.value;
  async function* readBodies(): AsyncGenerator<string> {
    yield getSentMessage(job).text as string;
    for await (job of jobs) yield getSentMessage(job).text as string;
  }
  const each = () => ({ groupId: getSentMessage(job).groupId, attributes: getSentMessage(job).attributes });
  const getKnownInput = (): JobInput => {
    const { bodyHash, text, groupId, attributes, shortFields, isText, message } = job;
    return { bodyHash, text, groupId, attributes, shortFields, isText, message };
  };
  const queue = new Queue<string>(repository.getQueueClient(queueUrl), { format: "text" });
  const internal = { isRetry: true, columns: [], getKnownInput };
  const send = new JobSetSend(repository, set.key, queue, { key: () => job.key, each }, internal);
  return (await send.run(readBodies())).sent;
}
