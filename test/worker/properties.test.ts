// Checks the guarantees against the server's ledger, in random combinations of workers, batches, Lambda and scans.
// For a longer run: PROPERTY_SEED=1 PROPERTY_RUNS=2000 npx vitest run --project main test/worker/properties.test.ts
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import * as fc from "fast-check";
import { expect, test, vi } from "vitest";
import { createTestEnvironment, getActualDepth, IS_REALISTIC } from "../support/test-environment.js";
import { scenarioArbitrary } from "./model/scenario.js";
import { Simulation } from "./model/simulation.js";

// Each server gets different scenarios.
const seed = Number(process.env.PROPERTY_SEED ?? (IS_REALISTIC ? 2028 : 2027));
const numRuns = Number(process.env.PROPERTY_RUNS ?? 40);
const timeout = 120_000 + numRuns * 2000;

test("the guarantees hold in random scenarios", { timeout }, async () => {
  // The time limit ends the shrinking, so that a failure is reported with its smallest scenario so far.
  const options = { seed, numRuns, plugins: [fc.interruptAfterTimeLimit(timeout - 30_000, { failOnInterrupt: true })] };
  await fc.assert(fc.asyncProperty(scenarioArbitrary, runScenario), options);
});

async function runScenario(scenario) {
  const cleanups = [];
  const sockets = new Set();
  const recordSocket = ({ socket }) => sockets.add(socket);
  try {
    const { latencyMs } = scenario;
    const serverOptions = { latencyMs: IS_REALISTIC ? [latencyMs, latencyMs + 30] : latencyMs, seed: scenario.seed };
    const environment = await createTestEnvironment(serverOptions, {}, (cleanup) => cleanups.push(cleanup));
    const simulation = new Simulation(scenario, environment);
    vi.spyOn(console, "error").mockImplementation((line) => simulation.log.push(line));
    await simulation.seedQueues();
    subscribe("undici:client:connected", recordSocket);

    await simulation.runHosts();
    await expectNoLeakedLeases(simulation);
    const drainIndex = simulation.local.ledger.length;
    await simulation.drainQueues();

    expect(simulation.violations).toEqual([]);
    expectNoLostJobs(simulation);
    expectOnlyFailuresDeadLettered(simulation);
    expectHalfOfAttempts(simulation, drainIndex);
    expectNoAvoidableDuplicates(simulation);
    expectNoLostCheckpoints(simulation);
    expect(simulation.clock.getPendingTimerCount(), "leaked timers").toBe(0);
    expect([...sockets].filter((socket) => !socket.destroyed).length, "leaked sockets").toBe(0);
  } finally {
    unsubscribe("undici:client:connected", recordSocket);
    for (const cleanup of cleanups.reverse()) await cleanup();
  }
}

const isLossy = ({ faults }) => faults === "lossy" || faults === "severe";
const isDeadLetter = ({ event, queue }) => event === "deadLettered" || (event === "sent" && queue.startsWith("dead"));
const hasLambda = ({ hosts }) => hosts.flat().some(({ kind }) => kind === "lambda");

async function expectNoLeakedLeases({ scenario, forcedStopCount, clock, queues }) {
  // A function that is about to time out leaves its running job invisible.
  if (scenario.faults !== "none" || forcedStopCount > 0 || hasLambda(scenario)) return;
  // Retry delays expire within 4 s, and a leaked lease lasts longer.
  await clock.advanceSeconds(4.1);
  for (const queue of queues) expect(getActualDepth(queue).inFlight, "leaked leases").toBe(0);
}

/** At every moment a job has completed or has a message in some queue, and in the end none is left in a source queue. */
function expectNoLostJobs(simulation) {
  const messageIds = new Map(simulation.jobs.map((job) => [job, new Set()]));
  for (const [index, { event, id, body }] of simulation.local.ledger.entries()) {
    const job = simulation.findJob(body);
    if (event === "sent") messageIds.get(job).add(id);
    if (event === "deleted" || event === "expired") messageIds.get(job).delete(id);
    const isAccountedFor = messageIds.get(job).size > 0 || job.firstCompletionIndex <= index;
    if (!isAccountedFor) expect.fail(`the last message of ${job.name} was removed before the job completed`);
  }
  for (const queue of simulation.queues)
    expect(getActualDepth(queue), "jobs that never ended").toEqual({ visible: 0, inFlight: 0, delayed: 0 });
}

/** The exceptions are the documented ones: a log line says so, or the receives were used where no consumer saw them. */
function expectOnlyFailuresDeadLettered(simulation) {
  const { scenario, local, log, forcedStopCount } = simulation;
  const unseenReceiveCount =
    forcedStopCount + (isLossy(scenario) ? local.counts().faults : 0) + simulation.reportedDuplicateCount;
  if (unseenReceiveCount >= scenario.maxReceives / 2) return;
  const warnings = log.filter((line) => line.includes("never failed"));
  const healthyJobs = local.ledger
    .filter(isDeadLetter)
    .map(({ body }) => simulation.findJob(body))
    .filter((job) => job.failureCount === 0);
  for (const job of healthyJobs) {
    // Only a FIFO message cannot be requeued, unless the requeue itself fails.
    const isReported = warnings.length > 0 && (job.isFifo || scenario.faults !== "none");
    // No requeue resets the count of a FIFO message, so one unseen receive can be its last.
    const isExplained = isReported || (job.isFifo && unseenReceiveCount > 0);
    expect(isExplained, `${job.name} was dead-lettered without a failure`).toBe(true);
  }
}

/** The last worker is never stopped, so a FIFO job loses no more than half of its attempts to the jobs before it. */
function expectHalfOfAttempts(simulation, drainIndex) {
  const { scenario, local, reportedDuplicateCount } = simulation;
  if (isLossy(scenario) || reportedDuplicateCount > 0) return;
  const earlierReceives = local.ledger.slice(0, drainIndex).filter(({ event }) => event === "received");
  for (const { body } of local.ledger.filter(isDeadLetter)) {
    const job = simulation.findJob(body);
    if (!job.isFifo || job.result === "permanent") continue;
    const receiveCount = earlierReceives.filter((entry) => simulation.findJob(entry.body) === job).length;
    expect(job.callCount + receiveCount, `attempts of ${job.name}`).toBeGreaterThanOrEqual(scenario.maxReceives / 2);
  }
}

/** Each duplicate needs a cause: a lossy fault, or a lost lease or a failed delete that was reported. */
function expectNoAvoidableDuplicates({ scenario, jobs, local, log, reportedDuplicateCount }) {
  const loggedCount = log.filter((line) => /may run (again|twice)/.test(line)).length;
  // One lost response can affect a batch of 10 messages.
  const causeCount = reportedDuplicateCount + loggedCount + (isLossy(scenario) ? 10 * local.counts().faults : 0);
  const duplicateCount = jobs.reduce((sum, { successCount }) => sum + Math.max(0, successCount - 1), 0);
  expect(duplicateCount, "jobs that succeeded again").toBeLessThanOrEqual(causeCount);
  // An abandoned handler loses its claim, so only then can `idempotent` let a job complete twice.
  const mayAbandon =
    hasLambda(scenario) || scenario.hosts.flat().some(({ graceSeconds }) => graceSeconds !== undefined);
  if (scenario.isIdempotent && !mayAbandon)
    expect(
      jobs.filter(({ completionCount }) => completionCount > 1),
      "idempotent jobs that completed twice",
    ).toEqual([]);
}

/** Only a duplicate, a lost lease or a failed requeue can start from an earlier checkpoint. */
function expectNoLostCheckpoints({ scenario, lostCheckpoints, log, reportedDuplicateCount }) {
  if (
    isLossy(scenario) ||
    reportedDuplicateCount > 0 ||
    log.some((line) => /checkpoint is lost|may run twice/.test(line))
  )
    return;
  expect(lostCheckpoints, "jobs that lost a checkpoint").toEqual([]);
}
