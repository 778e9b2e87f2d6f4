import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, vi } from "vitest";

import { Cancellation, createJob } from "../../src/job/job.js";
import { createMessage } from "./fixtures/job.js";

/** A job as a worker would make it. */
export function createTestJob(body, { cancellation = new Cancellation(), isLastAttempt, ...fields } = {}) {
  return createJob({ ...createMessage(body), ...fields }, isLastAttempt, cancellation);
}

export const getFixturePath = (name) => fileURLToPath(new URL(`./fixtures/${name}`, import.meta.url));

export const waitUntil = (check) => vi.waitFor(check, { timeout: 30_000, interval: 10 });

export function createTempDirectory() {
  const directory = mkdtempSync(join(tmpdir(), "sqs-crew-"));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true, maxRetries: 5 }));
  return directory;
}

/** Keeps the output of children out of the test report, and returns a function that reads it. */
export function captureOutput(name) {
  const write = vi.spyOn(process[name], "write").mockImplementation((_chunk, done) => {
    if (typeof done === "function") process.nextTick(done);
    return true;
  });
  return () => Buffer.concat(write.mock.calls.map(([chunk]) => Buffer.from(chunk))).toString();
}

/** Waits for a line of process ids to appear in `file`. */
export function waitForPids(file) {
  return waitUntil(() => {
    const text = readFileSync(file, "utf8");
    expect(text).toMatch(/\n$/);
    return text.trim().split(" ").map(Number);
  });
}

/** A zombie has ended, although it can still be signalled. */
export function isRunning(pid) {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return /^\s*[^Z\s]/.test(spawnSync("ps", ["-o", "stat=", "-p", String(pid)]).stdout?.toString() ?? "");
  }
}

export const waitForExit = (pids) => waitUntil(() => expect(pids.filter(isRunning)).toEqual([]));

/** Starts Node in a process group of its own, as a shell at a terminal does. */
export function startNode(...args) {
  const child = spawn(process.execPath, args, { detached: true });
  onTestFinished(() => void child.kill("SIGKILL"));
  let stderr = "";
  child.stderr.on("data", (chunk) => {
    stderr += chunk;
  });
  return { child, stderr: () => stderr, ended: once(child, "close").then(([code, signal]) => signal ?? code) };
}

/** Runs one job in a program of its own. See fixtures/host.js for `hostOptions`. */
export const startHost = (hostOptions, ...nodeOptions) =>
  startNode(...nodeOptions, getFixturePath("host.js"), JSON.stringify(hostOptions));
