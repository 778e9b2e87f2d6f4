import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { generateBodies } from "../workload.js";
import { getMonotonicMs } from "./clock.js";
import { startIdleCheck, waitUntilMachineIsIdle } from "./machine-load.js";
import { startContender } from "./processes.js";
import { verifyTrial } from "./verify.js";

/** An idle sqs-crew worker's poll wait doubles from 1 s, and reaches its maximum after 31 s. */
const IDLE_BACKOFF_MS = 35_000;
/** Time for a worker to start and become idle before jobs are sent. */
const STARTUP_MS = 2500;
const MINUTE_MS = 60_000;

/**
 * Runs one contender once, on new queues. Resolves to its metrics, and rejects if verification fails.
 * With `whenIdle`, it resolves to undefined if other processes used the CPU meanwhile.
 */
export async function runTrial(server, { driver, tuning, load }, { tempDirectory, profileDirectory, whenIdle }) {
  const directory = mkdtempSync(join(tempDirectory, "run-"));
  try {
    const addresses = await server.request("setUpTrial", { load, tempDirectory });
    const jobFile = driver === "cli" ? writeJobFile(load, directory) : undefined;
    const usageFile = join(directory, "usage.json");
    const isWorker = load.task === "work";
    // Library workers do not know `load.count`. The CLI gets it as --stop-after-jobs.
    const isStoppedBySignal = isWorker && driver !== "cli";
    const trial = { driver, tuning, load, directory, jobFile, usageFile, isStoppedBySignal, ...addresses };

    if (whenIdle) await waitUntilMachineIsIdle();
    const wasIdle = whenIdle ? startIdleCheck([server.pid]) : () => true;
    const spawnMs = getMonotonicMs();
    const contender = startContender(trial, profileDirectory);
    const requestsPerMinute =
      isWorker && load.count === 0 ? await measureIdleRequestRate(server, contender) : undefined;
    const arrivalMs = load.arrival && (await sleep(STARTUP_MS).then(() => server.request("startArrivals")));
    if (isStoppedBySignal) {
      await Promise.race([server.request("waitUntilAllDeleted"), contender.exited]);
      contender.stop();
    }
    await contender.exited;
    const exitMs = getMonotonicMs();
    const isDisturbed = !wasIdle();

    const usage = JSON.parse(readFileSync(usageFile, "utf8"));
    const serverStats = await server.request("getStats");
    verifyTrial(load, serverStats, isStoppedBySignal ? usage.handlerStats : undefined);
    const wallMs = load.timesWholeProcess
      ? exitMs - spawnMs
      : (isWorker ? serverStats.lastDeleteMs : usage.endMs) - (arrivalMs ?? usage.startMs);
    if (requestsPerMinute !== undefined) return { requestsPerMinute, rssMb: usage.rssMb };
    if (isDisturbed) return undefined;
    return {
      wallMs,
      perSecond: (load.count / wallMs) * 1000,
      cpuMicroseconds: (usage.cpuMs / load.count) * 1000,
      rssMb: usage.rssMb,
      requestsPerJob: serverStats.requestCount / load.count,
      connectionCount: serverStats.connectionCount,
      fullHandshakeCount: serverStats.fullHandshakeCount,
      slotUtilization: load.durations && usage.handlerStats.busyMs / (load.concurrency * wallMs),
      extraReceiveRatio: load.workerCount && serverStats.receivedCount / load.count - 1,
      serverCpuRatio: serverStats.cpuMs / wallMs,
    };
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}

function writeJobFile(load, directory) {
  const file = join(directory, "jobs.jsonl");
  writeFileSync(file, Array.from(generateBodies(load), (body) => `${JSON.stringify(body)}\n`).join(""));
  return file;
}

async function measureIdleRequestRate(server, contender) {
  const countRequestsAfter = async (ms) => {
    await Promise.race([sleep(ms), contender.exited]);
    return (await server.request("getStats")).requestCount;
  };
  const initialRequestCount = await countRequestsAfter(IDLE_BACKOFF_MS);
  const requestCount = (await countRequestsAfter(MINUTE_MS)) - initialRequestCount;
  if (requestCount === 0) throw new Error(`The idle worker made 0 requests in ${MINUTE_MS} ms`);
  return requestCount;
}
