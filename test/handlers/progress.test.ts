import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { command, idempotent, isolated, memoryStore } from "../../dist/index.js";
import { createSingleJobInvoker, JobAttempt } from "../../src/job/job-attempt.js";
import { JobExecution } from "../../src/job/job-execution.js";
import {
  captureOutput,
  createTempDirectory,
  getFixturePath,
  isRunning,
  waitForExit,
  waitForPids,
  waitUntil,
} from "./support.js";

const createShellHandler = (script, ...args) => command(["sh", "-c", script, ...args]);
const createReportingHandler = () => isolated(getFixturePath("reports.js"), { killAfterSeconds: 0.1 });

/** Runs one job with `stallSeconds: 60`, on a clock that only `advanceSeconds` moves. */
function startJob(handler, body = "") {
  let nowMs = 0;
  const timers = new Set();
  const clock = {
    monotonicMs: () => nowMs,
    after(ms, action) {
      const timer = { atMs: nowMs + ms, action };
      timers.add(timer);
      return () => timers.delete(timer);
    },
  };
  const reports = [];
  const onProgress = ({ fraction, note }) => reports.push([fraction, note]);
  const settings = {
    clock,
    stallSeconds: 60,
    jobStopSignal: new AbortController().signal,
    onProgress,
    onWait() {},
    onStuck() {},
  };
  const execution = new JobExecution(0, settings);
  const message = { id: "1", queue: "videos", text: body, body, rawAttributes: {} };
  const attempt = new JobAttempt(undefined, { kind: "ready", message }, false, execution);
  execution.attempts = [attempt];
  const recordActivity = vi.spyOn(attempt, "recordActivity");
  const pauseStallTimer = vi.spyOn(attempt, "pauseStallTimer");
  onTestFinished(() => execution.abort(new Error("The test has ended")));
  const advanceSeconds = (seconds) => {
    nowMs += seconds * 1000;
    for (const timer of [...timers]) if (timer.atMs <= nowMs && timers.delete(timer)) timer.action();
  };
  const outcome = createSingleJobInvoker(handler)([attempt]).then(([result]) => {
    execution.end();
    return execution.wasAbortObserved ? { kind: "aborted", error: execution.reason } : result;
  });
  return { attempt, execution, reports, recordActivity, pauseStallTimer, advanceSeconds, outcome };
}

const STALLED = { kind: "aborted", error: { code: "Stalled" } };

test("a million reports of an isolated handler arrive as a few, with the last among them", async () => {
  const { reports, outcome } = startJob(createReportingHandler(), "flood");
  expect(await outcome).toEqual({ kind: "succeeded" });
  expect(reports.at(-1)).toEqual([0.5, "last"]);
  expect(reports.length).toBeLessThan(1000);
});

test.each([
  ["blocks", [0.2, "encoding"]],
  ["idles", [1, undefined]],
])("the latest report arrives while an isolated handler %s, until it has stalled", async (body, latest) => {
  const { reports, advanceSeconds, outcome } = startJob(createReportingHandler(), body);
  await waitUntil(() => expect(reports.at(-1)).toEqual(latest));
  advanceSeconds(60);
  expect(await outcome).toMatchObject(STALLED);
});

test("an isolated job that has ended cannot report for the next", async () => {
  const handler = createReportingHandler();
  await startJob(handler, "storeJob").outcome;
  const { reports, outcome } = startJob(handler, "reportForPreviousJob");
  expect(await outcome).toEqual({ kind: "succeeded" });
  expect(reports).toEqual([]);
});

test("an isolated handler's wrong arguments fail its job", async () => {
  expect((await startJob(createReportingHandler(), "reportInvalid").outcome).error.message).toContain(
    "job.progress takes a number",
  );
});

test("progress passes from a command through isolated, idempotent and a copy that scales it", async () => {
  const inner = idempotent(createReportingHandler(), { store: memoryStore(), key: () => "key" });
  const handler = (job) => inner({ ...job, progress: (fraction, note) => job.progress(fraction / 2, note) });
  const { reports, outcome } = startJob(handler, "command");
  expect(await outcome).toEqual({ kind: "succeeded" });
  expect(reports).toEqual([[0.25, "inner"]]);
});

test("waiting for a claim inside an isolated handler is no stall", async () => {
  const { attempt, execution, advanceSeconds } = startJob(createReportingHandler(), "waits");
  await waitUntil(() => expect(attempt.waitState).toBeDefined());
  advanceSeconds(600);
  expect(execution.reason).toBe(undefined);
});

test.each([
  ["a fraction and a note", "echo '0.25 second  pass'", [[0.25, "second  pass"]]],
  ["bc's numbers, CRLF and empty lines", String.raw`printf ' .5\r\n\n1e-1\n'`, [[0.5], [0.1]]],
  ["a note alone", "echo 0.5; echo nearly there", [[0.5], [0.5, "nearly there"]]],
  ["a line in pieces, with no end", String.raw`printf '0.5 caf\303'; sleep 0.05; printf '\251'`, [[0.5, "café"]]],
  ["a count as a note", "echo 0.5; echo 2 of 9", [[0.5], [0.5, "2 of 9"]]],
  [
    "a line of 50 MB",
    String.raw`head -c 50000000 /dev/zero | tr '\0' x; echo; echo 1`,
    [[undefined, `${"x".repeat(199)}…`], [1]],
  ],
])("a command reports %s on descriptor 3", async (_case, script, expected) => {
  const { reports, outcome } = startJob(createShellHandler(`{ ${script}; } >&3`));
  expect(await outcome).toEqual({ kind: "succeeded" });
  expect(reports).toEqual(expected.map(([fraction, note]) => [fraction, note]));
});

test("a daemon that keeps descriptor 3 open does not keep the job", async () => {
  const pidFile = join(createTempDirectory(), "pid");
  const script = `const { pid } = require("child_process").spawn("sleep", ["60"], { detached: true, stdio: ["ignore", "ignore", "ignore", 3] });
    require("fs").writeFileSync(process.argv[1], pid + "\\n"); process.exit()`;
  const { outcome } = startJob(command([process.execPath, "-e", script, pidFile]));
  const [pid] = await waitForPids(pidFile);
  onTestFinished(() => void process.kill(pid));
  expect(await outcome).toEqual({ kind: "succeeded" });
  expect(isRunning(pid)).toBe(true);
});

test.each([
  ["standard output", "", {}],
  ["standard error", ">&2", {}],
  ["ignored standard output", "", { stdout: "ignore" }],
])(
  "a command's %s resets the stall timer, and it is killed when the output stops",
  async (_case, redirect, options) => {
    const printed = captureOutput("stdout");
    captureOutput("stderr");
    const pidFile = join(createTempDirectory(), "pids");
    const script = `trap 'printf . ${redirect}' USR1; sleep 60 & echo $$ $! > "$0"; wait; wait`;
    const { execution, recordActivity, advanceSeconds, outcome } = startJob(
      command(["sh", "-c", script, pidFile], options),
    );
    const pids = await waitForPids(pidFile);
    advanceSeconds(59);
    process.kill(pids[0], "SIGUSR1");
    await waitUntil(() => expect(recordActivity).toHaveBeenCalled());
    advanceSeconds(59);
    expect(execution.reason).toBe(undefined);
    advanceSeconds(1);
    expect(await outcome).toMatchObject(STALLED);
    await waitForExit(pids);
    expect(printed()).toBe(redirect || options.stdout ? "" : ".");
  },
);

/** Blocks writes to standard output until the returned function is called. */
function blockStdout() {
  let held = [];
  vi.spyOn(process.stdout, "write").mockImplementation((_chunk, done) => {
    if (held) held.push(done);
    else process.nextTick(done);
    return false;
  });
  return () => {
    for (const done of held.splice(0)) process.nextTick(done);
    held = undefined;
  };
}

test.each([
  ["a command that is blocked", () => createShellHandler("head -c 2000000 /dev/zero")],
  ["a command that has ended", () => createShellHandler("echo done")],
  ["an isolated handler", createReportingHandler],
])("%s has not stalled during output backpressure", async (_case, handler) => {
  const unblockStdout = blockStdout();
  const { pauseStallTimer, advanceSeconds, outcome } = startJob(handler(), "prints");
  await waitUntil(() => expect(pauseStallTimer).toHaveBeenCalled());
  advanceSeconds(600);
  unblockStdout();
  expect(await outcome).toEqual({ kind: "succeeded" });
});

test("a command that hangs after the backpressure has ended has stalled", async () => {
  const unblockStdout = blockStdout();
  const { execution, pauseStallTimer, advanceSeconds, outcome } = startJob(
    createShellHandler("head -c 2000000 /dev/zero; sleep 60"),
  );
  await waitUntil(() => expect(pauseStallTimer).toHaveBeenCalled());
  unblockStdout();
  await waitUntil(() => {
    advanceSeconds(60);
    expect(execution.reason).toBeDefined();
  });
  expect(await outcome).toMatchObject(STALLED);
});
