// Detects other work on a shared machine. Requires Linux.
import { readFileSync } from "node:fs";
import { cpus } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { getMonotonicMs } from "./clock.js";

/** In cores. The kernel's accounting is coarse, so an idle machine does not measure 0. */
const MAX_IDLE_LOAD = 0.15;
const SAMPLE_MS = 200;
const MS_PER_TICK = 10;

/** Returns a function that reports whether only this process, its children and `pids` have used the CPU since this call. */
export function startIdleCheck(pids = []) {
  const getOtherCpuMs = () =>
    ["self", ...pids].reduce((remainingMs, pid) => remainingMs - readProcessCpuMs(pid), getMachineCpuMs());
  const [startMs, initialCpuMs] = [getMonotonicMs(), getOtherCpuMs()];
  return () => getOtherCpuMs() - initialCpuMs < (getMonotonicMs() - startMs) * MAX_IDLE_LOAD;
}

export async function waitUntilMachineIsIdle() {
  for (;;) {
    const wasIdle = startIdleCheck();
    await sleep(SAMPLE_MS);
    if (wasIdle()) return;
  }
}

function getMachineCpuMs() {
  return cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys, 0);
}

/** Includes the children that have exited. */
function readProcessCpuMs(pid) {
  const tickCounts = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11, 15);
  return tickCounts.reduce((sum, tickCount) => sum + tickCount * MS_PER_TICK, 0);
}
