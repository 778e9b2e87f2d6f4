// Runs a scenario against the local server, and records what the handlers and the library's users can observe.
import { idempotent, memoryStore, PermanentError, RetryAfter, startBatchWorker } from "../../../src/index.js";
import { lambdaHandler } from "../../../src/lambda/index.js";
import { runTrigger } from "../../support/lambda-trigger.js";
import { getActualDepth, waitForAbort } from "../../support/test-environment.js";
import { FAULTS } from "./scenario.js";

const BACKOFF = { baseSeconds: 1, capSeconds: 4 };
const LARGE_PADDING = ".".repeat(400);

export class Simulation {
  violations = [];
  /** Every error event and log line. */
  log = [];
  /** The reported lost leases and unconfirmed deletes, each of which can cause one duplicate. */
  reportedDuplicateCount = 0;
  /** The jobs that started from an earlier checkpoint than they had saved. */
  lostCheckpoints = [];
  forcedStopCount = 0;
  queues = [];

  constructor(scenario, environment) {
    Object.assign(this, environment, { scenario });
    this.jobs = scenario.jobs.map((job, index) => {
      // All jobs of a group are sent to the same queue.
      const queueIndex = "abcd".indexOf(job.group) % scenario.fifoFlags.length;
      const isFifo = scenario.fifoFlags[queueIndex];
      const runAtMs = isFifo || !job.runAtSeconds ? undefined : this.clock.epochMs() + job.runAtSeconds * 1000;
      const counts = { callCount: 0, attemptCount: 0, failureCount: 0, completionCount: 0, successCount: 0 };
      const segmentCount = isFifo ? 0 : job.segmentCount;
      return {
        ...job,
        ...counts,
        segmentCount,
        savedCheckpoint: 0,
        highestCheckpoint: 0,
        name: `${job.group}${index}`,
        queueIndex,
        isFifo,
        runAtMs,
      };
    });
    this.largeBodies = createMemoryBodies(scenario.faults === "none");
    this.store = memoryStore({ clock: this.clock });
  }

  /** Finds the job of a message body or of a pointer. */
  findJob(text) {
    const name = /^[a-d]\d+/.exec(text)?.[0] ?? this.largeBodies.names.get(JSON.parse(text)[1].s3Key);
    return this.jobs.find((job) => job.name === name);
  }

  async seedQueues() {
    const { fifoFlags, visibilitySeconds, maxReceives } = this.scenario;
    for (const [index, isFifo] of fifoFlags.entries()) {
      const [name, deadLetter] = ["jobs", "dead"].map((prefix) => `${prefix}${index}${isFifo ? ".fifo" : ""}`);
      const settings = { name, visibilitySeconds, deadLetter, maxReceives, largeBodies: this.largeBodies };
      const queue = await this.seedQueue([], settings);
      this.queues.push(queue);
      const jobs = this.jobs.filter(({ queueIndex }) => queueIndex === index);
      const each = (body) => {
        const { group, runAtMs } = this.findJob(body);
        return { groupId: group, runAt: isFifo ? undefined : runAtMs && new Date(runAtMs) };
      };
      await queue.sendAll(
        jobs.map(({ name, isLarge }) => (isLarge ? name + LARGE_PADDING : name)),
        { each },
      );
    }
  }

  async runHosts() {
    this.local.setFaults(FAULTS[this.scenario.faults]);
    const runners = { worker: this.#runWorker, batch: this.#runWorker, lambda: this.#runLambda, scan: this.#runScans };
    const runHost = async (runs) => {
      for (const run of runs) {
        const sqs = this.connect();
        await runners[run.kind].call(this, sqs, run);
        await sqs.close();
      }
    };
    await Promise.all(this.scenario.hosts.map(runHost));
  }

  /** Works the queues until they are empty, or for two hours. */
  async drainQueues() {
    const sqs = this.connect();
    const run = { kind: this.scenario.finalKind, concurrency: 5, throwsForBatch: true };
    const workers = this.#startWorkers(sqs, run);
    const isEmpty = (queue) => Object.values(getActualDepth(queue)).every((count) => count === 0);
    while (!this.queues.every(isEmpty) && this.clock.monotonicMs() < 7_200_000) await this.clock.advanceSeconds(10);
    this.local.setFaults({});
    // Wait for injected duplicates to be redelivered, and for abandoned handlers to return.
    await this.clock.advanceSeconds(150);
    while (!this.queues.every(isEmpty) && this.clock.monotonicMs() < 9_000_000) await this.clock.advanceSeconds(10);
    await Promise.all(workers.map((worker) => this.#stopWorker(worker)));
    await sqs.close();
  }

  #getBodyOptions() {
    const { schemaSeconds } = this.scenario;
    const validate = (value) => this.clock.advanceSeconds(schemaSeconds).then(() => ({ value }));
    const schema = schemaSeconds && { "~standard": { version: 1, vendor: "test", validate } };
    return { format: "text", schema, largeBodies: this.largeBodies };
  }

  /** Returns the handler of one job. */
  #createHandler() {
    const { clock, store } = this;
    const handleJob = async (message) => {
      const job = this.findJob(message.body);
      if (message.body !== job.name + (job.isLarge ? LARGE_PADDING : ""))
        this.violations.push(`${job.name} has a wrong body`);
      if (clock.epochMs() < job.runAtMs) this.violations.push(`${job.name} started before its runAt`);
      const result = job.script[job.attemptCount++] ?? job.result;
      const firstIndex = message.checkpoint ?? 0;
      if (firstIndex > job.highestCheckpoint) this.violations.push(`${job.name} has a checkpoint that it never saved`);
      // An abandoned batch handler can still start its later jobs, with their old checkpoints.
      if (firstIndex < job.savedCheckpoint && !message.stopping.aborted) this.lostCheckpoints.push(job.name);
      const stepSeconds = job.seconds / (job.segmentCount + 1);
      for (let index = firstIndex; index <= job.segmentCount; index++) {
        let cancelTimer = null;
        const timer = new Promise((resolve) => (cancelTimer = clock.after(stepSeconds * 1000, resolve)));
        await (job.readsSignal ? Promise.race([timer, waitForAbort(message)]) : timer);
        cancelTimer();
        if (job.readsSignal && message.signal.aborted) return;
        // An attempt that is scripted to end early does so after one segment.
        if (index === job.segmentCount || (index > firstIndex && result !== "succeed")) break;
        await this.#saveCheckpoint(job, message, index + 1);
      }
      if (result === "postpone") throw new RetryAfter(1);
      if (result !== "succeed") job.failureCount++;
      if (result !== "succeed") throw result === "throw" ? new Error("failed") : new PermanentError("poison");
      job.completionCount++;
      job.firstCompletionIndex ??= this.local.ledger.length;
    };
    return this.scenario.isIdempotent ? idempotent(handleJob, { store, key: ({ body }) => body, clock }) : handleJob;
  }

  async #saveCheckpoint(job, message, value) {
    const error = await message.saveCheckpoint(value).catch((thrown) => thrown);
    job.highestCheckpoint = Math.max(job.highestCheckpoint, value);
    // After an abort the call may or may not have kept the value, since the handler may have been abandoned.
    if (!error || error.message === "The worker is stopping.")
      job.savedCheckpoint = Math.max(job.savedCheckpoint, value);
    if (error) throw error;
  }

  /** Checks that each earlier job of a FIFO group has left its queue, unless it is one of `concurrentJobs`. */
  #checkOrder(job, concurrentJobs) {
    if (!job.isFifo) return;
    const removals = this.local.ledger.filter(({ event }) => event === "deleted" || event === "deadLettered");
    const removedJobs = removals.map(({ body }) => this.findJob(body));
    const predecessors = this.jobs.slice(0, this.jobs.indexOf(job)).filter(({ group }) => group === job.group);
    const overtaken = predecessors.find((other) => !removedJobs.includes(other) && !concurrentJobs.includes(other));
    if (overtaken) this.violations.push(`${job.name} started before ${overtaken.name} had left the queue`);
  }

  #startWorkers(sqs, { kind, concurrency, throwsForBatch, deadLetter, limits }) {
    const { isWeighted, receiveBatch } = this.scenario;
    const handleJob = this.#createHandler();
    const queues = this.queues.map(({ name }) => sqs.queue(name, this.#getBodyOptions()));
    const options = { concurrency, receiveBatch, deadLetter, backoff: BACKOFF, ...limits };
    const { concurrencyPerGroup, ...batchOptions } = options;
    const createCallHandler = () => {
      let runningCount = 0;
      return async (messages) => {
        if (++runningCount > concurrency) this.violations.push(`concurrency ${concurrency} was exceeded`);
        const jobs = messages.map(({ body }) => this.findJob(body));
        // A batch that throws is an attempt of each of its jobs.
        for (const job of jobs) job.callCount++;
        for (const [index, job] of jobs.entries()) this.#checkOrder(job, jobs.slice(0, index));
        try {
          for (const message of messages) await handleJob(message).catch(throwsForBatch ? undefined : message.fail);
        } finally {
          runningCount--;
        }
      };
    };
    const handleCall = createCallHandler();
    const weights = isWeighted ? queues.map((_, index) => index + 1) : undefined;
    const workers =
      kind === "batch"
        ? queues.map((queue) =>
            this.startTestWorker(queue, createCallHandler(), { ...batchOptions, size: 6 }, startBatchWorker),
          )
        : [this.startTestWorker(queues, (message) => handleCall([message]), { ...options, weights })];
    for (const worker of workers) {
      worker.on("succeeded", ({ job }) => this.findJob(job.body).successCount++);
      worker.on("interrupted", () => {});
      worker.on("error", ({ message }) => this.log.push(message));
    }
    return workers;
  }

  async #stopWorker(worker, graceSeconds) {
    const { running, waiting, leasesLost, undeleted } = await worker.stop({ graceSeconds });
    if (running + waiting > 0) this.violations.push("a stopped worker still has running or waiting jobs");
    this.reportedDuplicateCount += leasesLost + undeleted;
    worker.on("started", () => this.violations.push("a job started after the stop"));
  }

  async #runWorker(sqs, run) {
    const { reentrantCall, outageSeconds, pauseAfterSeconds, stopAfterSeconds, graceSeconds } = run;
    const { clock, local, scenario } = this;
    const workers = this.#startWorkers(sqs, run);
    if (reentrantCall) addReentrantListener(workers[0], reentrantCall);
    if (scenario.faults === "severe" && outageSeconds) {
      await clock.advanceSeconds(0.5);
      local.setFaults({ serverError: 0.6, drop: 0.4 });
      await clock.advanceSeconds(outageSeconds);
      local.setFaults(FAULTS.severe);
    }
    for (const operation of pauseAfterSeconds ? ["pause", "resume"] : []) {
      await clock.advanceSeconds(pauseAfterSeconds);
      for (const worker of workers) worker[operation]();
    }
    if (stopAfterSeconds) await clock.advanceSeconds(stopAfterSeconds);
    if (graceSeconds !== undefined) this.forcedStopCount++;
    await Promise.all(workers.map((worker) => this.#stopWorker(worker, graceSeconds)));
  }

  async #runLambda(sqs, { concurrency, reportBatchItemFailures, functionSeconds, pollCount }) {
    const handleJob = this.#createHandler();
    let startedJobs = [];
    const handler = async (message) => {
      const job = this.findJob(message.body);
      // Lambda deletes at the end of the call, so the earlier jobs of the same event are still in the queue.
      this.#checkOrder(job, startedJobs);
      startedJobs.push(job);
      await handleJob(message);
    };
    const options = { sqs, concurrency, reportBatchItemFailures, backoff: BACKOFF, ...this.#getBodyOptions() };
    const handleEvent = lambdaHandler(handler, options);
    for (let pollIndex = 0; pollIndex < pollCount; pollIndex++) {
      startedJobs = [];
      const queue = sqs.queue(this.queues[pollIndex % this.queues.length].name);
      await runTrigger(queue, handleEvent, functionSeconds).catch(ignoreSqsError);
    }
  }

  async #runScans(sqs, { operation, scanCount }) {
    const options = { force: true };
    const operations = {
      peek: (queue) => queue.peek({ ...options, max: 20 }),
      peekSummary: (queue) => queue.peekSummary(options),
      dryRun: (queue) => queue.flush({ ...options, dryRun: true }),
      filteredFlush: (queue) => queue.flush({ ...options, filter: () => false }),
    };
    for (let scanIndex = 0; scanIndex < scanCount; scanIndex++)
      for (const { name } of this.queues) await operations[operation](sqs.queue(name)).catch(ignoreSqsError);
  }
}

/** Injected faults can exhaust the retries of a call. */
function ignoreSqsError(error) {
  if (!error.retryable) throw error;
}

function addReentrantListener(worker, { event, operation, eventNumber }) {
  let eventCount = 0;
  worker.on(event, () => {
    if (++eventCount !== eventNumber) return;
    if (operation === "stop") return worker.stop();
    worker.pause();
    if (operation === "pauseAndResume") worker.resume();
  });
}

/** A store of large bodies without I/O, so that it works with the virtual clock. */
function createMemoryBodies(deleteAfterSuccess) {
  const [objects, names] = [new Map(), new Map()];
  let keyCount = 0;
  return {
    names,
    maxBytes: 10_000,
    maxMessageBytes: 300,
    deleteAfterSuccess,
    createLocation: () => ({ bucket: "bodies", key: `key${keyCount++}` }),
    async upload({ key }, text) {
      objects.set(key, text);
      names.set(key, text.replaceAll(".", ""));
    },
    download: async ({ key }) => objects.get(key) ?? { invalidReason: `${key} does not exist` },
    delete: async ({ key }) => void objects.delete(key),
  };
}
