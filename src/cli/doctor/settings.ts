import type { QueueDescription } from "../../client/description.js";
import { MAX_RETENTION_SECONDS } from "../../client/limits.js";
import { formatRedrivePolicy } from "../../queue/dead-letters.js";
import { getDepth } from "../../queue/stats/queue-stats.js";
import { formatCount, formatDuration, formatNumber } from "../../util/format.js";
import type { DescribedQueue } from "../iam/grants.js";
import type { Finding } from "./finding.js";

/** With fewer receives, one crash or lost response can dead-letter a job that never ran. */
const MIN_RECEIVES = 3;
/** Without an estimate of the work, a shorter retention period does not survive an outage over a weekend. */
const MIN_RETENTION_SECONDS = 3 * 86_400;
const MAX_IN_FLIGHT = 120_000;

export interface WorkloadFlags {
  deadLetter?: string | true;
  maxReceives?: number;
  jobSeconds?: number;
  slots: number;
}

export function checkSettings(
  queue: DescribedQueue,
  deadLetterQueue: DescribedQueue | undefined,
  flags: WorkloadFlags,
): Finding[] {
  return [
    checkRedrivePolicy(queue, flags),
    checkRetention(queue, flags),
    ...(deadLetterQueue ? checkDeadLetterQueue(queue, deadLetterQueue) : []),
    checkInFlightCount(queue),
  ];
}

function checkRedrivePolicy({ redrivePolicy, queueClient: { name } }: DescribedQueue, flags: WorkloadFlags): Finding {
  const check = "redrive policy";
  const fix = `Run sqs-crew update-queue ${name} --dead-letter --max-receives 10.`;
  if (!redrivePolicy) {
    const level = flags.deadLetter === true ? "error" : "warning";
    return {
      level,
      check,
      message: `${name} has none, so a job that keeps crashing its worker is retried until SQS expires it.`,
      fix,
    };
  }
  const { maxReceives } = redrivePolicy;
  const policy = formatRedrivePolicy(name, redrivePolicy);
  if (maxReceives < MIN_RECEIVES) {
    const message = `${policy}, so a crash or a lost response can dead-letter a job that never ran.`;
    return {
      level: maxReceives === 1 ? "error" : "warning",
      check,
      message,
      fix: `${fix} To limit retries, use work --max-receives.`,
    };
  }
  if ((flags.maxReceives ?? 0) <= maxReceives) return { level: "ok", check, message: `${policy}.` };
  const message = `${policy}, so --max-receives ${flags.maxReceives} is never reached.`;
  return {
    level: "warning",
    check,
    message,
    fix: "Lower --max-receives, or raise the policy's maxReceiveCount above it.",
  };
}

function checkRetention(
  { retentionSeconds, stats, queueClient }: DescribedQueue,
  { jobSeconds, slots }: WorkloadFlags,
): Finding {
  const check = "retention";
  const retention = `SQS expires a message after ${formatDuration(retentionSeconds * 1000)}`;
  const fix = retentionSeconds < MAX_RETENTION_SECONDS ? formatRetentionFix(queueClient.name) : "Add workers.";
  const jobCount = Math.max(1, getDepth(stats));
  const workSeconds = Math.ceil(jobCount / slots) * (jobSeconds ?? 0);
  if (workSeconds >= retentionSeconds) {
    const work = `${formatCount(jobCount, "job")} in ${formatCount(slots, "slot")}`;
    return {
      level: "error",
      check,
      message: `${retention}, but ${work} can take ${formatDuration(workSeconds * 1000)}.`,
      fix,
    };
  }
  if (retentionSeconds >= MIN_RETENTION_SECONDS) return { level: "ok", check, message: `${retention}.` };
  return {
    level: "warning",
    check,
    message: `${retention}, so a backlog or an outage of that length loses jobs.`,
    fix,
  };
}

function checkDeadLetterQueue(queue: DescribedQueue, deadLetterQueue: DescribedQueue): Finding[] {
  const check = "dead-letter queue";
  const {
    retentionSeconds,
    kmsKeyId,
    queueClient: { name },
  } = deadLetterQueue;
  const retention = `${name} keeps messages for ${formatDuration(retentionSeconds * 1000)}`;
  const findings: Finding[] = [];
  if (retentionSeconds < queue.retentionSeconds) {
    const message = `${retention}, which is less than its source. A move by SQS keeps a message's age, so an old job can expire on arrival.`;
    findings.push({
      level: "error",
      check,
      message,
      fix: formatRetentionFix(name),
    });
  }
  if (queue.kmsKeyId && !kmsKeyId) {
    const message = `${name} has no KMS key, so the dead letters of a worker are not encrypted with the key of their source.`;
    findings.push({
      level: "warning",
      check,
      message,
      fix: `Run sqs-crew update-queue ${name} --kms-key-id ${queue.kmsKeyId}.`,
    });
  }
  return findings.length > 0 ? findings : [{ level: "ok", check, message: `${retention}.` }];
}

function formatRetentionFix(queueName: string): string {
  return `Run sqs-crew update-queue ${queueName} --retention-seconds ${MAX_RETENTION_SECONDS}, which is 14 days.`;
}

function checkInFlightCount({ stats: { inFlight } }: QueueDescription): Finding {
  const check = "messages in flight";
  const message = `${formatNumber(inFlight)}, of about ${formatNumber(MAX_IN_FLIGHT)} that SQS allows.`;
  if (inFlight < 0.8 * MAX_IN_FLIGHT) return { level: "ok", check, message };
  const fix = "Jobs that wait for a retry count too. Fix their cause, shorten the backoff, or use several queues.";
  return { level: "warning", check, message: `${message} At the limit, polls are empty and report no error.`, fix };
}
