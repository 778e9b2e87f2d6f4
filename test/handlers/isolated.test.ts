import { readFileSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { pathToFileURL } from "node:url";
import { deserialize } from "node:v8";
import { describe, expect, test } from "vitest";
// The pool's processes run a compiled file.
import { FatalError, isolated, JobAborted, PermanentError, RetryAfter } from "../../dist/index.js";
import { Cancellation } from "../../src/job/job.js";
import {
  captureOutput,
  createTempDirectory,
  createTestJob,
  getFixturePath,
  isRunning,
  startHost,
  startNode,
  waitForExit,
  waitForPids,
  waitUntil,
} from "./support.js";

const actions = pathToFileURL(getFixturePath("acts.js"));
const handler = isolated(actions);
const captureFailure = (body) => handler(createTestJob(body)).catch((error) => error);

async function getHandlerPid(targetHandler, body = { action: "nothing" }) {
  const pidFile = join(createTempDirectory(), "pids");
  await targetHandler(createTestJob({ ...body, pidFile }));
  return (await waitForPids(pidFile))[0];
}

function writeModule(source, name = "handler.mjs") {
  const file = join(createTempDirectory(), name);
  writeFileSync(file, source);
  return file;
}

describe("serialization", () => {
  test("the child receives every field of the job", async () => {
    const body = {
      action: "record",
      to: join(createTempDirectory(), "job"),
      at: new Date(5),
      id: 2n ** 63n,
      tags: new Set("ab"),
    };
    const job = createTestJob(body, {
      attributes: { seal: new Uint8Array([0, 255]), n: 7 },
      groupId: "g",
      isLastAttempt: true,
    });
    await handler(job);
    const { signal: _signal, progress: _progress, saveCheckpoint: _save, stopping: _stopping, ...sent } = job;
    expect(deserialize(readFileSync(body.to))).toEqual({ ...Object.fromEntries(Object.entries(sent)), aborted: false });
  });

  test("a body that cannot be copied fails alone", async () => {
    expect((await captureFailure({ action: "nothing", method() {} })).message).toMatch(
      /cannot be copied to another process/,
    );
    await handler(createTestJob({ action: "nothing" }));
  });

  test.each([
    ["permanent", PermanentError, { message: "no such video" }],
    ["subclass", PermanentError, { name: "BadVideo" }],
    ["retry", RetryAfter, { seconds: 90 }],
    ["fatal", FatalError, { message: "no disk" }],
    ["plain", Error, { name: "RangeError", code: "E_LONG", cause: { message: "root" }, stack: /acts\.js/ }],
    ["text", Error, { message: "just text" }],
  ])("a thrown error keeps its class and fields: %s", async (name, type, { stack = /./, ...fields }) => {
    const error = await captureFailure({ action: "throw", error: name });
    expect(error.constructor).toBe(type);
    expect(error).toMatchObject(fields);
    expect(error.stack).toMatch(stack);
  });

  test("all output is forwarded, and the handler's own messages and result are ignored", async () => {
    const host = startHost({ module: actions, body: { action: "sendIpcAndOutput" } });
    expect(Buffer.concat(await host.child.stdout.toArray())).toHaveLength(1_000_001);
    expect(await host.ended).toBe(0);
  });
});

describe("the pool", () => {
  test("a process is reused, also after a failure", async () => {
    const first = await getHandlerPid(handler);
    await captureFailure({ action: "throw", error: "plain" });
    expect(await getHandlerPid(handler)).toBe(first);
    expect(first).not.toBe(process.pid);
  });

  test("every job starts at once, however many are blocked", async () => {
    const directory = createTempDirectory();
    const gate = join(directory, "gate");
    const pidFiles = ["a", "b", "c", "d", "e"].map((name) => join(directory, name));
    const runs = pidFiles.map((pidFile) => handler(createTestJob({ action: "blockUntil", gate, pidFile })));
    const pids = await Promise.all(pidFiles.map(waitForPids));
    writeFileSync(gate, "");
    await Promise.all(runs);
    expect(new Set(pids.flat()).size).toBe(5);
  });

  test.each([
    ["exit", /exited with code 0/],
    ["segfault", /killed by SIGSEGV/],
    ["throwLater", /exited with code 1: .*from a callback/s],
  ])("a crash fails only one job: %s", async (action, pattern) => {
    captureOutput("stderr");
    const error = await captureFailure({ action });
    expect(error.constructor).toBe(Error);
    expect(error.message).toMatch(pattern);
    await handler(createTestJob({ action: "nothing" }));
  });

  test("running out of memory is the job's failure", async () => {
    const host = startHost({ module: actions, body: { action: "exhaustHeap" } }, "--max-old-space-size=24");
    expect(await host.ended).toBe(1);
    expect(host.stderr()).toMatch(/Error: The process of .*acts\.js was killed by SIG/);
  });

  test("a process that leaks is replaced", async () => {
    const leakingHandler = isolated(actions, { recycleAboveMb: 140 });
    const first = await getHandlerPid(leakingHandler);
    expect(await getHandlerPid(leakingHandler, { action: "leak" })).toBe(first);
    await waitForExit([first]);
    expect(await getHandlerPid(leakingHandler)).not.toBe(first);
  });

  test("a process that exited while idle fails no job", async () => {
    const first = await getHandlerPid(handler);
    process.kill(first, "SIGKILL");
    await waitUntil(() => expect(() => process.kill(first, 0)).toThrow());
    expect(await getHandlerPid(handler)).not.toBe(first);
  });
});

describe("abort", () => {
  const reason = new JobAborted("Timeout", "too slow");

  async function abortAfterStart(body, options) {
    const pidFile = join(createTempDirectory(), "pids");
    const cancellation = new Cancellation();
    const outcome = isolated(
      actions,
      options,
    )(createTestJob({ ...body, pidFile }, { cancellation })).catch((error) => error);
    const pids = await waitForPids(pidFile);
    cancellation.abort(reason);
    expect(await outcome).toBe(reason);
    return pids;
  }

  test("the handler's signal fires, and its return does not count as a success", async () => {
    const to = join(createTempDirectory(), "reason");
    const pids = await abortAfterStart({ action: "waitForSignal", to }, { killAfterSeconds: 600 });
    expect(readFileSync(to, "utf8")).toBe("JobAborted Timeout");
    expect(pids.filter(isRunning)).toEqual([]);
  });

  test("a blocked handler is killed with its child processes", async () => {
    const pids = await abortAfterStart({ action: "block", withChild: true }, { killAfterSeconds: 0.05 });
    expect(pids.length).toBe(2);
    expect(isRunning(pids[0])).toBe(false);
    await waitForExit(pids);
  });
});

describe("the module", () => {
  test.each([
    ["export default (", /Cannot load .*handler\.mjs/],
    ["import 'no-such-package'", /Cannot load .*no-such-package/],
    ["export const handler = () => {}", /has no function as its default export/],
    ["process.exit(2)", /Cannot load .*exited with code 2/],
  ])("%s is fatal", async (source, pattern) => {
    const error = await isolated(writeModule(source))(createTestJob("")).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(FatalError);
    expect(error.message).toMatch(pattern);
  });

  test("it may be compiled CommonJS, named by a relative path", async () => {
    const file = writeModule("exports.default = () => { throw new Error('ran'); };", "a #1.cjs");
    await expect(isolated(relative(".", file))(createTestJob(""))).rejects.toThrow(/^ran$/);
  });

  test.each([
    ["that Node can run", "", []],
    ["with an enum, under the worker's loader", "enum Size { Small }", ["--import", "tsx"]],
  ])("it may be TypeScript %s", async (_, prelude, flags) => {
    const source = `${prelude}\nexport default (job: { id: string }): void => console.error(job.id);`;
    const host = startHost({ module: writeModule(source, "handler.mts") }, ...flags);
    expect(await host.ended).toBe(0);
    expect(host.stderr()).toContain("message-1");
  });

  test.each([
    ["a.mts", "\nenum Size { Small }", /enum .*a\.mts:2\)\. Node only strips types, .*--import tsx/],
    ["a.mts", "@sealed class Video {}", /needs more than its types stripped, .*--import tsx/],
    ["a.mts", 'import { PipelineOptions } from "node:stream";', /a\.mts:1\)\. If that is a type, use "import type"\.$/],
    ["a.mts", 'import "./helper.js";', /helper\.js.*by its real name/],
    ["a.cts", 'import "node:fs";', /set "type": "module" in package\.json\.$/],
    ["a.cjs", "export default () => {};", /set "type": "module" in package\.json\.$/],
    ["a.mts", "let size = ;", /Expression expected \(\S+a\.mts:1\)$/],
    ["a.mts", 'import "not-installed";', /'not-installed' imported from \S+$/],
    ["a.mts", 'throw new Error("No settings");', /: No settings$/],
  ])("where %s fails on %j, the error has its location and remediation", async (name, source, pattern) => {
    const error = await isolated(writeModule(source, name))(createTestJob("")).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(FatalError);
    expect(error.message).toMatch(pattern);
  });

  test("a worker that was started with -e does not pass its own code on", async () => {
    const program = `import { isolated } from "./dist/index.js"; import { createPlainJob } from "./test/handlers/fixtures/job.js";
      await isolated(${JSON.stringify(actions)})(createPlainJob({ action: "nothing" }));`;
    expect(await startNode("--input-type", "module", "-e", program).ended).toBe(0);
  });

  test("rejects a function as moduleUrl", () => {
    expect(() => isolated(() => {})).toThrow(/URL or path of a module/);
  });
});

test("it runs a job of a batch, whose fail function cannot be copied", async () => {
  await expect(handler({ ...createTestJob({ action: "nothing" }), fail() {} })).resolves.toBeUndefined();
});
