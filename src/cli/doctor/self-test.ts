import { randomBytes } from "node:crypto";
import { addAbortListener } from "node:events";
import { hasCode } from "../../client/errors.js";
import { PermanentError, RetryAfter } from "../../job/errors.js";
import type { Handler } from "../../job/job.js";
import { getDefaultDeadLetterName } from "../../queue/create.js";
import type { Queue } from "../../queue/queue.js";
import type { Sqs } from "../../queue/sqs.js";
import { sleep, systemClock } from "../../util/clock.js";
import { startWorker } from "../../worker/worker.js";
import { formatError } from "../errors.js";
import type { Finding } from "./finding.js";

const VISIBILITY_SECONDS = 2;
const MAX_RECEIVES = 4;
const STEP_TIMEOUT_SECONDS = 60;
const REASON = "The self-test failed this job on purpose";

interface Fixture {
  queue: Queue<string>;
  deadLetterQueue: Queue<string>;
  signal: AbortSignal;
}

/** Each step throws unless it has observed its feature, and resolves to what it observed. */
const STEPS: Record<string, (fixture: Fixture) => Promise<string>> = {
  async send({ queue, signal }) {
    const { id } = await queue.send("é\t<job>", { attributes: { count: 1 } });
    await runWorker(queue, signal, 1, (job) =>
      verify(job.id === id && job.body === "é\t<job>" && job.attributes.count === 1, "the job arrived changed"),
    );
    return "A job arrived unchanged, and was deleted.";
  },

  async heartbeat({ queue, signal }) {
    await queue.send("heartbeat");
    await runWorker(queue, signal, 1, async (job) => {
      await sleep(systemClock, VISIBILITY_SECONDS * 2500, job.signal);
      verify(job.receiveCount === 1, "the job was delivered again while it ran");
    });
    return "A job outlasted its visibility timeout, and ran once.";
  },

  async retry({ queue, signal }) {
    await queue.send("retry");
    await runWorker(queue, signal, 1, ({ receiveCount }) => receiveCount === 1 && Promise.reject(new Error(REASON)));
    return "A job failed once, and succeeded on its retry.";
  },

  async requeue({ queue, signal }) {
    const { id } = await queue.send("requeue");
    await runWorker(queue, signal, 1, (job) => {
      if (job.receiveCount <= MAX_RECEIVES) throw new RetryAfter(0);
      verify(job.id === id && job.messageId !== id, "the requeued job did not keep its id");
    });
    return "A job was postponed more often than the redrive policy allows receives, and succeeded.";
  },

  async "dead letter"({ queue, deadLetterQueue, signal }) {
    await queue.send("dead letter");
    await runWorker(queue, signal, 0, () => Promise.reject(new PermanentError(REASON)));
    const [message] = await deadLetterQueue.peek({ max: 1, signal });
    verify(message?.deadLetter?.reason === REASON, "the dead-letter queue has no job with the reason");
    return "A job was moved to the dead-letter queue with its reason.";
  },

  async redrive({ deadLetterQueue, signal }) {
    const { moved } = await deadLetterQueue.redrive({ max: 1, signal });
    verify(moved === 1, `${moved} messages were moved, and not 1`);
    return "The dead letter was moved back.";
  },

  async flush({ queue, signal }) {
    const { deleted } = await queue.flush({ max: 1, signal });
    verify(deleted === 1, `${deleted} messages were deleted, and not 1`);
    return "The redriven job was deleted.";
  },
};

/** Runs the steps on two temporary queues, until one fails or `signal` fires. It always tries to delete the queues. */
export async function runSelfTest(sqs: Sqs, signal: AbortSignal, report: (finding: Finding) => void): Promise<void> {
  const name = `sqs-crew-self-test-${randomBytes(6).toString("hex")}`;
  const deadLetterName = getDefaultDeadLetterName(name);
  let check = "create";
  try {
    const settings = { deadLetter: true, maxReceives: MAX_RECEIVES, visibilitySeconds: VISIBILITY_SECONDS };
    const queue = await sqs.createQueue<string>(name, { ...settings, format: "text" });
    report({ level: "ok", check, message: `Created ${name} and its dead-letter queue.` });
    for (const [stepName, runStep] of Object.entries(STEPS)) {
      check = stepName;
      signal.throwIfAborted();
      const message = await runStep({ queue, deadLetterQueue: sqs.queue(deadLetterName, { format: "text" }), signal });
      report({ level: "ok", check, message });
    }
  } catch (error) {
    report({ level: "error", check, message: signal.aborted ? "Interrupted." : formatError(error) });
  }
  for (const queueName of [name, deadLetterName]) {
    await sqs.deleteQueue(queueName).then(
      () => report({ level: "ok", check: "clean-up", message: `Deleted ${queueName}.` }),
      (error) =>
        hasCode(error, "QueueDoesNotExist") ||
        report({
          level: "error",
          check: "clean-up",
          message: formatError(error),
          fix: `Delete ${queueName}, if it exists.`,
        }),
    );
  }
}

/** Works `queue` until its one job has succeeded or is dead-lettered. It throws on any error but the intended ones. */
async function runWorker(
  queue: Queue<string>,
  signal: AbortSignal,
  successCount: 0 | 1,
  handler: Handler<string>,
): Promise<void> {
  const options = {
    concurrency: 2,
    idleWaitSeconds: 1,
    backoff: () => 1,
    stopAfter: { seconds: STEP_TIMEOUT_SECONDS },
  };
  const worker = startWorker(queue, handler, options);
  let firstError: unknown;
  const fail = (error: unknown): void => {
    firstError ??= error;
    void worker.stop({ graceSeconds: 0 });
  };
  worker
    .on("succeeded", () => worker.stop())
    .on("deadLettered", () => worker.stop())
    .on("failed", ({ error, outcome }) => outcome === "postponed" || (error as Error).message === REASON || fail(error))
    .on("interrupted", ({ error }) => fail(error))
    .on("leaseLost", ({ error }) => fail(error))
    .on("error", fail);
  const abortListener = addAbortListener(signal, () => fail(signal.reason));
  const { succeeded, deadLettered, undeleted } = await worker.done.finally(() => abortListener[Symbol.dispose]());
  if (firstError) throw firstError;
  verify(
    succeeded === successCount && succeeded + deadLettered === 1 && undeleted === 0,
    `the job did not end as expected within ${STEP_TIMEOUT_SECONDS} s`,
  );
}

function verify(condition: boolean, failure: string): void {
  if (!condition) throw new Error(`Failed: ${failure}.`);
}
