import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, existsSync, openSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect } from "vitest";
import { getFixturePath, waitUntil } from "../handlers/support.js";
import { CLI_PATH, createRange, parseJsonLines, test } from "./support.js";

const CLI_COMMAND = '"$NODE" "$PROGRAM"';
/** More than the pipes and the 4 MiB that a worker may buffer. */
const OVERFLOW_BYTES = 5e6;
const HANDLER_FLAGS = {
  command: '-- "$NODE" "$PRINTS" as-command',
  isolated: '--isolate --handler "$PRINTS"',
  "in-process": '--handler "$PRINTS"',
};

const createLines = (bytes) =>
  createRange(bytes / 1000)
    .map((line) => `${String(line).padEnd(999, ".")}\n`)
    .join("");

/** Runs a shell script beside a queue of `jobs`. Its standard output is a real pipe, unread until `read` is called. */
async function startShell(open, jobs, script) {
  const environment = await open();
  const queue = await environment.sqs.createQueue("videos");
  await queue.sendAll(jobs);
  const pipe = join(environment.directory, "pipe");
  execFileSync("mkfifo", [pipe]);
  let readEnd = openSync(pipe, constants.O_RDONLY | constants.O_NONBLOCK);
  const writeEnd = openSync(pipe, "w");
  const paths = { NODE: process.execPath, PROGRAM: CLI_PATH, PRINTS: getFixturePath("prints.js"), SHELL: "/bin/sh" };
  const child = spawn("sh", ["-c", script], {
    cwd: environment.directory,
    env: { ...process.env, ...paths, AWS_ENDPOINT_URL: environment.server.endpoint },
    stdio: ["pipe", writeEnd, "pipe"],
  });
  closeSync(writeEnd);
  const takeReadEnd = () => {
    const fd = readEnd;
    readEnd = undefined;
    return fd;
  };
  const closePipe = () => void (readEnd && closeSync(takeReadEnd()));
  environment.addCleanup(() => child.kill("SIGKILL"));
  environment.addCleanup(closePipe);
  let stderr = "";
  child.stderr.on("data", (chunk) => {
    stderr += chunk;
  });
  const countLedgerEntries = (event) => environment.bodies(event).length;
  return {
    child,
    queue,
    countLedgerEntries,
    closePipe,
    stderr: () => stderr,
    exitCode: once(child, "close").then(([code]) => code),
    read: () => text(new Socket({ fd: takeReadEnd(), writable: false })),
    hasPrinted: () => existsSync(join(environment.directory, "printed")),
    waitForLedger: (event, times) => waitUntil(() => expect(countLedgerEntries(event)).toBeGreaterThanOrEqual(times)),
  };
}

describe.runIf(process.platform === "linux").concurrent("the output of a job", () => {
  describe.each(Object.entries(HANDLER_FLAGS))("that is %s", (handlerKind, variant) => {
    const createWorkCommand = (flags = "") => `exec ${CLI_COMMAND} work videos ${flags} ${variant}`;

    test("waits for a slow reader under its lease, and arrives complete", async ({ open }) => {
      const run = await startShell(
        open,
        [{ bytes: OVERFLOW_BYTES }],
        createWorkCommand("--visibility-seconds 3 --stop-after-jobs 1"),
      );
      await run.waitForLedger("visibilityChanged", 3);
      // Backpressure cannot block an in-process handler.
      expect(run.hasPrinted()).toEqual(handlerKind === "in-process");
      expect(run.countLedgerEntries("deleted")).toBe(0);
      expect((await run.read()) === createLines(OVERFLOW_BYTES)).toBe(true);
      expect(await run.exitCode).toBe(0);
      expect(run.countLedgerEntries("received")).toBe(1);
      expect(run.countLedgerEntries("deleted")).toBe(1);
    });

    test("keeps its message until the last byte, so a closed pipe loses no job", async ({ open }) => {
      // Above the test pipe's capacity, but small enough for a child process to exit.
      const run = await startShell(open, [{ bytes: 80_000 }], createWorkCommand("--visibility-seconds 3"));
      await run.waitForLedger("visibilityChanged", 2);
      run.closePipe();
      expect(await run.exitCode).toBe(1);
      expect(run.countLedgerEntries("deleted")).toBe(0);
      expect(run.stderr()).toMatch(/Cannot write a job's output \(.*EPIPE/);
      expect((await run.queue.stats()).visible).toBe(1);
    });

    test.for([
      ["a full disk", `${createWorkCommand()} >/dev/full`, "log", /Cannot write a job's output \(ENOSPC/],
      ["a full disk for standard error", `${createWorkCommand("--json")} 2>/dev/full`, "error", /^$/],
      [
        "a disk that fills in mid-write",
        `ulimit -f 1; ${createWorkCommand()} >file`,
        "log",
        /Cannot write a job's output \(EFBIG/,
      ],
    ])("stops the worker on %s", async ([, script, to, pattern], { open }) => {
      const run = await startShell(open, Array(20).fill({ bytes: 1000, to }), script);
      expect(await run.exitCode).toBe(1);
      expect(run.countLedgerEntries("deleted")).toBe(0);
      expect(run.stderr()).toMatch(pattern);
      expect((await run.queue.stats()).visible).toBe(20);
    });

    test("does not delay a timeout when its reader is stuck", async ({ open }) => {
      const run = await startShell(
        open,
        [{ bytes: OVERFLOW_BYTES }],
        createWorkCommand("--timeout-seconds 2 --stop-after-jobs 1"),
      );
      expect(await run.exitCode).toBe(0);
      expect(run.countLedgerEntries("deleted")).toBe(0);
      expect(run.stderr()).toContain("exceeded timeoutSeconds");
    });

    test("does not delay a forced stop when its reader is stuck", async ({ open }) => {
      const run = await startShell(
        open,
        [{ bytes: OVERFLOW_BYTES }],
        createWorkCommand("--visibility-seconds 3 --grace-seconds 0"),
      );
      await run.waitForLedger("visibilityChanged", 1);
      run.child.kill("SIGTERM");
      expect(await run.exitCode).toBe(0);
      expect(run.countLedgerEntries("deleted")).toBe(0);
      expect(run.stderr()).toContain("1 released");
    });

    const hasScript = spawnSync("script", ["--version"]).status === 0;
    test.runIf(hasScript)("keeps its lease while a terminal is stalled", async ({ open }) => {
      const onTerminal = `exec script -qec '${createWorkCommand("--visibility-seconds 3 --stop-after-jobs 1")}' /dev/null`;
      const run = await startShell(open, [{ bytes: 1e6 }], onTerminal);
      await run.waitForLedger("visibilityChanged", 3);
      // The job's bar is drawn and erased between two pieces of its output.
      const bars = new RegExp("^7.*?^8|^D|^\\[\\d*[AJ]|\r".replaceAll("^", "\x1b"), "gs");
      expect((await run.read()).replace(bars, "").includes(createLines(1e6))).toBe(true);
      expect(await run.exitCode).toBe(0);
      expect(run.countLedgerEntries("received")).toBe(1);
      expect(run.countLedgerEntries("deleted")).toBe(1);
    });
  });
});

describe.runIf(process.platform === "linux").concurrent("a stalled reader", () => {
  const JOBS = 5000;
  const createSilentJobs = (jobCount) => Array(jobCount).fill({ bytes: 0 });
  const work = `exec ${CLI_COMMAND} work videos --concurrency 50 --handler "$PRINTS"`;

  test("of the log causes dropped lines, which are counted, and blocks no job", async ({ open }) => {
    const run = await startShell(open, createSilentJobs(JOBS), `${work} --json --grace-seconds 0`);
    await run.waitForLedger("deleted", JOBS);
    const log = run.read();
    run.child.kill("SIGTERM");
    const lines = parseJsonLines(await log);
    const getLinesByEvent = (name) => lines.filter(({ event }) => event === name);
    const [dropped] = getLinesByEvent("dropped");
    expect(getLinesByEvent("succeeded").length).toBeLessThan(JOBS);
    const writtenLines = ["started", "succeeded", "stopping"].flatMap(getLinesByEvent);
    expect(writtenLines.length + dropped.lines).toBe(2 * JOBS + 1);
    expect(lines.at(-1)).toMatchObject({ event: "stopped", succeeded: JOBS });
  });

  test("of the log does not keep a stopped worker alive", async ({ open }) => {
    const run = await startShell(open, createSilentJobs(2000), `${work} --stop-after-jobs 2000 2>&1`);
    expect(await run.exitCode).toBe(0);
    expect(run.countLedgerEntries("deleted")).toBe(2000);
  });

  test("of a result gets all of it", async ({ open }) => {
    // It stalls for longer than a worker would wait.
    const script = `${CLI_COMMAND} peek videos --max 10 --json | { read -r first; echo "$first"; sleep 3; cat; }`;
    const run = await startShell(open, Array(10).fill("x".repeat(100_000)), script);
    expect(parseJsonLines(await run.read()).map((message) => message.text.length)).toEqual(Array(10).fill(100_002));
  });
});
