import type { Job } from "../../job/job.js";
import { getAttributeText } from "../../message/attributes.js";

const ATTRIBUTE_PREFIX = "SQS_CREW_ATTR_";

/** Copies `process.env`. If this worker is itself a job's command, that job's attributes are omitted. */
export function readInheritedEnvironment(): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith(ATTRIBUTE_PREFIX)));
}

/** Returns `inherited` with the fields of `job` in `SQS_CREW_*` variables. An undefined value is not set. */
export function createEnvironment(job: Job, inherited: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const attributes = Object.entries(job.rawAttributes).map(([name, raw]) => [name, getAttributeText(raw)] as const);
  const env: NodeJS.ProcessEnv = {
    ...inherited,
    SQS_CREW_ID: job.id,
    SQS_CREW_QUEUE: job.queue,
    SQS_CREW_ATTEMPT: String(job.receiveCount),
    SQS_CREW_LAST_ATTEMPT: job.isLastAttempt?.toString(),
    SQS_CREW_CHECKPOINT:
      typeof job.checkpoint === "string" && !job.checkpoint.includes("\0")
        ? job.checkpoint
        : JSON.stringify(job.checkpoint),
    SQS_CREW_JOB_SET: job.jobSet?.name,
    SQS_CREW_KEY: job.jobSet?.key,
    SQS_CREW_GROUP_ID: job.groupId,
    // Omits `text`, which may exceed the size limit of the environment.
    SQS_CREW_ENVELOPE: job.envelope && JSON.stringify({ ...job.envelope, text: undefined }),
    SQS_CREW_ATTRIBUTES: JSON.stringify(Object.fromEntries(attributes)),
  };
  for (const [name, text] of attributes) {
    const variable = ATTRIBUTE_PREFIX + name.replace(/\W/g, "_").toUpperCase();
    // If two names such as "user-id" and "user.id" map to one variable, it is not set.
    env[variable] = variable in env ? undefined : text;
  }
  return env;
}
