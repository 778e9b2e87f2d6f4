// Records what a flush or a redrive does to tracked jobs, which no worker would see until later, or at all.

import { createNotSentError } from "../message/encode.js";
import type { JobSetReference } from "../message/state.js";
import type { MessageMove } from "../queue/scan/scan-tracker.js";
import { editInput } from "./job-input.js";
import { markMissing, reviveJob } from "./job-transitions.js";
import type { JobRecord } from "./records.js";
import type { Repository } from "./repository.js";

export async function recordFlush(repository: Repository, reference: JobSetReference): Promise<void> {
  if (reference.trackerId !== repository.settings.trackerId) return;
  await repository.updateJob(reference.setId, reference.key, (job) =>
    job.generation === reference.generation && job.status === "pending"
      ? markMissing(job, "Its message was flushed.")
      : undefined,
  );
}

/**
 * A redriven job is pending again at once, so that a wait which follows the redrive does not end early. It rejects an
 * edit of a message that a worker would discard. Resolves to false if it would discard an unedited one.
 */
export async function recordMove(
  repository: Repository,
  reference: JobSetReference,
  move: MessageMove,
): Promise<boolean> {
  const { trackerId, setId, name, key, generation } = reference;
  const { queueUrl, text } = move;
  if (trackerId !== repository.settings.trackerId) return true;
  const nowMs = repository.clock.epochMs();
  const canRun = (job: JobRecord): boolean =>
    job.generation === generation && ["pending", "failed", "missing"].includes(job.status);
  const moved = await repository.updateJob(setId, key, (job) => {
    if (!canRun(job)) return undefined;
    const edited = text === undefined ? job : editInput(job, text);
    if (!queueUrl) return edited;
    return { ...reviveJob(edited, "pending", nowMs), queueUrl, releasedAt: nowMs, dueAt: Math.max(job.dueAt, nowMs) };
  });
  if (!moved) return true;
  if (canRun(moved) && queueUrl) await repository.reopenForRevival(reference, queueUrl);
  if (canRun(moved) || text === undefined) return canRun(moved);
  const state = moved.generation === generation ? `has the status ${moved.status}` : "has been sent again";
  throw createNotSentError(
    `the key ${JSON.stringify(key)} of the job set ${JSON.stringify(name)} ${state}, so the edit would not run`,
  );
}
