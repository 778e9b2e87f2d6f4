import { Command } from "commander";
import { hasCode, isAccessDenied, SqsError } from "../../client/errors.js";
import { resolveDeadLetterTarget } from "../../job/dead-letter-target.js";
import type { Sqs } from "../../queue/sqs.js";
import { validateInteger, validateNumber, validateRanges } from "../../util/options.js";
import { checkClock, checkPermissions } from "../doctor/access.js";
import { type Finding, reportFinding } from "../doctor/finding.js";
import { runSelfTest } from "../doctor/self-test.js";
import { checkSettings, type WorkloadFlags } from "../doctor/settings.js";
import { formatError, UsageError } from "../errors.js";
import { createSqs, formatExamples, parseNumber, QUEUE_HELP, type SharedFlags } from "../flags.js";
import { describeClient, grantForWorker } from "../iam/grants.js";
import { createInterruptSignal } from "../terminal/interrupt.js";

interface Flags extends SharedFlags, WorkloadFlags {
  selfTest?: boolean;
}

export default new Command("doctor")
  .summary("check a queue's settings and a worker's permissions")
  .description(
    "Check that a worker with these credentials can work the queue. It receives no message. The exit code is 1 on an error.",
  )
  .argument("[queue]", QUEUE_HELP)
  .option("--dead-letter [queue]", "as you pass it to work")
  .option("--max-receives <n>", "as you pass it to work", parseNumber)
  .option("--job-seconds <n>", "the time of one job, to compare the backlog with the retention period", parseNumber)
  .option("--slots <n>", "with --job-seconds, how many jobs the whole fleet runs at once", parseNumber, 1)
  .option("--self-test", "instead, try each feature on temporary queues")
  .addHelpText(...formatExamples("doctor videos --dead-letter --job-seconds 3600 --slots 40", "doctor --self-test"))
  .action(runDoctor);

async function runDoctor(address: string | undefined, flags: Flags): Promise<void> {
  if ((address === undefined) !== Boolean(flags.selfTest)) throw new UsageError("Pass either a queue or --self-test.");
  validateRanges(flags, {
    maxReceives: [validateInteger, 1, 1000],
    jobSeconds: [validateNumber, 0, 1e7],
    slots: [validateInteger, 1, 1e7],
  });
  const sqs = createSqs(flags);
  const report = (finding: Finding): void => reportFinding(flags, finding);
  if (address === undefined) return runSelfTest(sqs, createInterruptSignal(), report);
  for await (const finding of checkQueue(sqs, address, flags)) report(finding);
}

async function* checkQueue(sqs: Sqs, address: string, flags: Flags): AsyncGenerator<Finding> {
  const { queueClient } = sqs.queue(address);
  const deadLetterFlag = typeof flags.deadLetter === "string" ? ` --dead-letter ${flags.deadLetter}` : "";
  const policyFix = `Attach the policy that an administrator gets from: sqs-crew iam-policy work ${address}${deadLetterFlag}`;
  const queue = await describeClient(queueClient).catch(catchSqsError);
  if (queue instanceof SqsError) return yield explainRequestError(queue, policyFix);
  const { route } = await queueClient.resolveTarget();
  yield { level: "ok", check: "identity", message: "SQS accepted the credentials." };
  yield {
    level: "ok",
    check: "region",
    message: `${queueClient.name} is in account ${queue.account} and region ${queue.region}, at ${route.origin}.`,
  };
  yield await checkClock(queueClient);

  const target = await resolveDeadLetterTarget(queueClient, flags.deadLetter ?? true, queue.redrivePolicy);
  const targetQueue = target && (await describeClient(target).catch(catchSqsError));
  if (targetQueue instanceof SqsError) {
    // A worker needs no permission to describe the target of its redrive policy.
    const level = isAccessDenied(targetQueue) ? "unchecked" : "error";
    yield { level, check: "dead-letter queue", message: formatError(targetQueue) };
  }
  const deadLetterQueue = targetQueue instanceof SqsError ? undefined : targetQueue;
  const grants = grantForWorker(queue, deadLetterQueue);
  if (target && isAccessDenied(targetQueue))
    grants.push({ permission: "send", resource: (await target.resolveTarget()).queueUrl });
  yield* await checkPermissions(queueClient, grants, policyFix);
  yield* checkSettings(queue, deadLetterQueue, flags);
}

function explainRequestError(error: SqsError, policyFix: string): Finding {
  const message = formatError(error);
  const isConnectionError = error.status === undefined && error.attempts > 0 && error.retryable;
  if (isAccessDenied(error)) return { level: "error", check: "permissions", message, fix: policyFix };
  if (hasCode(error, "QueueDoesNotExist")) {
    const fix =
      "Check --region and --profile, or pass the queue's URL. SQS also gives this error if sqs:GetQueueUrl is denied.";
    return { level: "error", check: "region", message, fix };
  }
  return {
    level: "error",
    check: isConnectionError ? "connection" : "identity",
    message,
  };
}

function catchSqsError(error: unknown): SqsError {
  if (error instanceof SqsError) return error;
  throw error;
}
