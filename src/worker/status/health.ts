import type { JobExecution } from "../../job/job-execution.js";
import { sumBy } from "../../util/collections.js";
import { formatCount } from "../../util/format.js";
import { hasDeleteBackpressure, type WorkerSnapshot } from "../capacity/capacity-planner.js";
import { CIRCUIT_OPEN_MESSAGE } from "../capacity/circuit-breaker.js";
import type { Phase } from "../shutdown/lifecycle.js";

export interface Health {
  /** False when the worker can poll no queue, cannot start its jobs, has every slot stuck, or has stopped. */
  ok: boolean;
  // biome-ignore format: one list
  status: "starting" | "working" | "idle" | "slowed" | "paused" | "stopping" | "stopped" | "cannotPoll" | "cannotRun" | "stuck";
  /** The cause, for "slowed", "stopping", "cannotPoll", "cannotRun" and "stuck". */
  reason?: string;
  /** Jobs whose handlers still run 10 s after their abort. */
  stuckJobs: number;
}

export function computeHealth<T>(
  phase: Phase,
  worker: WorkerSnapshot,
  executions: JobExecution<T>[],
  pollSeconds: number,
  trackerOutage: string | undefined,
): Health {
  const { queues } = worker;
  const attempts = executions.flatMap(({ attempts }) => attempts);
  const stuckExecutions = executions.filter(({ isStuck }) => isStuck);
  const stuckJobs = sumBy(stuckExecutions, ({ attempts }) => attempts.length);
  const createHealth = (ok: boolean, status: Health["status"], reason?: string): Health =>
    reason ? { ok, status, reason, stuckJobs } : { ok, status, stuckJobs };
  if (phase === "stopped") return createHealth(false, phase);
  if (phase === "stopping")
    return createHealth(true, phase, `Waiting for ${formatPendingWork(attempts.length, pollSeconds)}.`);
  if (stuckExecutions.length >= worker.concurrency)
    return createHealth(false, "stuck", "Every slot holds a job that was aborted and has not ended.");
  if (phase === "paused") return createHealth(true, phase);
  const outages = queues.flatMap(
    (queue) => queue.receiveOutage ?? ((hasDeleteBackpressure(worker, queue) && queue.deleteOutage) || []),
  );
  // A restart for one queue's outage would interrupt the jobs of the others.
  if (outages[0]) return createHealth(outages.length < queues.length, "cannotPoll", outages[0].message);
  const dependencyOutage = trackerOutage ?? attempts.find(({ waitState }) => waitState?.outage)?.waitState?.outage;
  if (dependencyOutage) return createHealth(false, "cannotRun", dependencyOutage);
  const failures = queues.flatMap((queue) => (queue.circuitRetryAtMs !== undefined && queue.lastFailure) || []);
  const decodeFailures = failures.filter((failure) => failure.kind === "invalid");
  if (decodeFailures[0])
    return createHealth(decodeFailures.length < queues.length, "cannotRun", decodeFailures[0].error.message);
  // Still ok, because a restarted worker would fail more jobs at full speed.
  if (failures.length > 0) return createHealth(true, "slowed", CIRCUIT_OPEN_MESSAGE);
  if (!queues.some(({ isReady }) => isReady)) return createHealth(true, "starting");
  return createHealth(true, attempts.length > 0 ? "working" : "idle");
}

/** Describes what a stop is waiting for. */
export function formatPendingWork(runningCount: number, pollSeconds: number): string {
  const parts = [
    runningCount > 0 && formatCount(runningCount, "running job"),
    pollSeconds > 0 && `an open poll (up to ${pollSeconds} s)`,
  ];
  return parts.filter(Boolean).join(" and ") || "the last requests";
}
