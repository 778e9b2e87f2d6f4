import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { command } from "../../src/index.js";
import { FatalError, JobAborted, PermanentError } from "../../src/job/errors.js";
import { Cancellation } from "../../src/job/job.js";
import {
  captureOutput,
  createTempDirectory,
  createTestJob,
  getFixturePath,
  isRunning,
  startHost,
  waitForExit,
  waitForPids,
} from "./support.js";

const createShellArgv = (script, ...args) => ["sh", "-c", script, "sh", ...args];
const captureFailure = (argv, job = createTestJob("")) => command(argv)(job).catch((error) => error);
const toStringAttributes = (values) =>
  Object.fromEntries(Object.entries(values).map(([name, StringValue]) => [name, { DataType: "String", StringValue }]));

async function readChildEnvironment(job) {
  const stdout = captureOutput("stdout");
  await command([process.execPath, "-p", "JSON.stringify(process.env)"])(job);
  return JSON.parse(stdout());
}

test("a job ends where something has replaced `write` with a function that takes no callback, as Jest does", async () => {
  const { write } = process.stdout;
  const chunks = [];
  process.stdout.write = (chunk) => chunks.push(`${chunk}`);
  onTestFinished(() => void Object.assign(process.stdout, { write }));
  await command(["echo", "hi"])(createTestJob(""));
  expect(chunks).toEqual(["hi\n"]);
});

describe("input", () => {
  test("the body arrives on standard input, byte for byte", async () => {
    const text = `{ "id": 9007199254740993 }\r\n${"é🎬".repeat(100_000)}`;
    const stdout = captureOutput("stdout");
    await command(["cat"])(createTestJob(text));
    expect(stdout() === text).toBe(true);
  });

  test("a command need not read its input", async () => {
    await expect(command(["true"])(createTestJob("x".repeat(1_000_000)))).resolves.toBeUndefined();
  });

  test("no shell reads the arguments", async () => {
    const stdout = captureOutput("stdout");
    await command(["echo", "$HOME; `id` *"])(createTestJob(""));
    expect(stdout()).toBe("$HOME; `id` *\n");
  });

  test("the job's fields are in the environment", async () => {
    const rawAttributes = {
      ...toStringAttributes({ "trace-id": "$(id)\nPATH=/nowhere", PATH: "/nowhere" }),
      size: { DataType: "Number", StringValue: "9007199254740993" },
      seal: { DataType: "Binary", BinaryValue: "AAH/" },
    };
    const env = await readChildEnvironment(
      createTestJob("", { receiveCount: 3, isLastAttempt: false, groupId: "g 1", rawAttributes }),
    );
    expect(env).toMatchObject({
      PATH: process.env.PATH,
      SQS_CREW_ID: "message-1",
      SQS_CREW_QUEUE: "videos",
      SQS_CREW_ATTEMPT: "3",
      SQS_CREW_LAST_ATTEMPT: "false",
      SQS_CREW_GROUP_ID: "g 1",
      SQS_CREW_ATTR_TRACE_ID: "$(id)\nPATH=/nowhere",
      SQS_CREW_ATTR_PATH: "/nowhere",
      SQS_CREW_ATTR_SIZE: "9007199254740993",
      SQS_CREW_ATTR_SEAL: "AAH/",
    });
  });

  test("unknown, colliding and inherited job variables are unset", async () => {
    vi.stubEnv("SQS_CREW_GROUP_ID", "stale");
    vi.stubEnv("SQS_CREW_ATTR_OLD", "stale");
    const collidingAttributes = { "user-id": "1", "user.id": "2", USER_ID: "3" };
    const env = await readChildEnvironment(
      createTestJob("", { rawAttributes: toStringAttributes(collidingAttributes) }),
    );
    expect(Object.keys(env).filter((name) => /^SQS_CREW_(ATTR_|GROUP|LAST)/.test(name))).toEqual([]);
    expect(JSON.parse(env.SQS_CREW_ATTRIBUTES)).toEqual(collidingAttributes);
  });

  test.each([["gzip -t"], [[]], [[""]], [["gzip", 9]], [["gzip", "a\0b"]], [undefined]])("rejects argv %j", (argv) => {
    expect(() => command(argv)).toThrow(/array of strings/);
  });

  test("an invalid option is rejected", () => {
    expect(() => command(["true"], { stdout: "pipe" })).toThrow(/stdout must be one of/);
    expect(() => command(["true"], { shell: true })).toThrow(/Unknown command option 'shell'/);
    expect(() => command(["true"], { killAfterSeconds: -1 })).toThrow(/killAfterSeconds/);
  });
});

describe("outcome", () => {
  test("a failure has the exit code and the end of standard error, but no argument", async () => {
    const stderr = captureOutput("stderr");
    const error = await captureFailure(
      createShellArgv("yes é | head -n 100000 >&2; echo disk full >&2; exit 3", "--token=secret"),
    );
    expect(error.constructor).toBe(Error);
    expect(error.message).toMatch(/^sh exited with code 3: …[é\n]{100,1000}disk full$/);
    expect(stderr()).toHaveLength(200_010);
  });

  test("exit 65 is permanent", async () => {
    expect(await captureFailure(createShellArgv("exit 65"))).toEqual(new PermanentError("sh exited with code 65"));
  });

  test("termination by a signal is a failure", async () => {
    expect((await captureFailure(createShellArgv("kill -9 $$"))).message).toBe("sh was killed by SIGKILL");
  });

  test("a program that cannot be started is fatal", async () => {
    const directory = createTempDirectory();
    writeFileSync(join(directory, "plain"), "", { mode: 0o644 });
    const reasons = { missing: /not found/, plain: /not executable/, "plain/below": /not a directory/ };
    for (const [name, reason] of Object.entries(reasons)) {
      const error = await captureFailure([join(directory, name)]);
      expect(error).toBeInstanceOf(FatalError);
      expect(error.message).toMatch(reason);
    }
  });

  test("an environment that is too large fails that job alone", async () => {
    const error = await captureFailure(
      ["true"],
      createTestJob("", { rawAttributes: toStringAttributes({ huge: "x".repeat(1_000_000) }) }),
    );
    expect(error.constructor).toBe(Error);
    expect(error.message).toMatch(/attributes are too large/);
  });

  test("an orphaned process with open pipes is terminated", async () => {
    const pidFile = join(createTempDirectory(), "pids");
    await command(createShellArgv('sleep 600 & echo $! > "$1"', pidFile), { killAfterSeconds: 0.1 })(createTestJob(""));
    await waitForExit(await waitForPids(pidFile));
  });

  test("a daemon that left the group with the pipes open does not hang the job", async () => {
    const stdout = captureOutput("stdout");
    const script = `const daemon = child_process.spawn("sleep", ["100"], { detached: true, stdio: "inherit" });
      daemon.unref(); daemon.pid`;
    await command([process.execPath, "-p", script])(createTestJob(""));
    const pid = Number(stdout());
    onTestFinished(() => void process.kill(pid));
    expect(isRunning(pid)).toBe(true);
  });
});

describe("abort", () => {
  const reason = new JobAborted("Timeout", "too slow");

  async function abortAfterStart(script, options) {
    const pidFile = join(createTempDirectory(), "pids");
    const cancellation = new Cancellation();
    const outcome = command(
      createShellArgv(script, pidFile),
      options,
    )(createTestJob("", { cancellation })).catch((error) => error);
    const pids = await waitForPids(pidFile);
    cancellation.abort(reason);
    return { error: await outcome, pids };
  }

  test.each([0, 65])("it sends SIGTERM, and exit code %i is then ignored", async (code) => {
    const stdout = captureOutput("stdout");
    const script = `trap 'wait; echo tidied; exit ${code}' TERM; sh -c 'echo $PPID $$ > "$0"; exec sleep 600' "$1" & wait`;
    const { error, pids } = await abortAfterStart(script, { killAfterSeconds: 600 });
    expect(error).toBe(reason);
    expect(stdout()).toBe("tidied\n");
    expect(pids.filter(isRunning)).toEqual([]);
  });

  test("a tree that ignores SIGTERM is killed", async () => {
    const script = `trap '' TERM; sleep 600 & echo $$ $! > "$1"; wait`;
    const { error, pids } = await abortAfterStart(script, { killAfterSeconds: 0.05 });
    expect(error).toEqual(reason);
    expect(isRunning(pids[0])).toBe(false);
    await waitForExit(pids);
  });

  test("a grandchild that ignores SIGTERM is killed after its parent has exited", async () => {
    const script = `sh -c 'trap "" TERM; echo $$ > "$0"; exec sleep 600' "$1" & wait`;
    const { pids } = await abortAfterStart(script, { killAfterSeconds: 0.05 });
    await waitForExit(pids);
  });

  test("a job that is already aborted starts nothing", async () => {
    const cancellation = new Cancellation();
    cancellation.abort(reason);
    expect(await captureFailure(["no-such-program"], createTestJob("", { cancellation }))).toBe(reason);
  });
});

describe("output", () => {
  const createFloodCommand = (megabytes) => ["head", "-c", String(megabytes * 1e6), "/dev/zero"];

  test.each([
    ["inherit", "out\n", ""],
    ["stderr", "", "out\n"],
    ["ignore", "", ""],
  ])("stdout: %s", async (choice, ...expected) => {
    const streams = [captureOutput("stdout"), captureOutput("stderr")];
    await command(["echo", "out"], { stdout: choice })(createTestJob(""));
    expect(streams.map((read) => read())).toEqual(expected);
  });

  test("a fast reader receives all output", async () => {
    const host = startHost({ argv: createFloodCommand(50) });
    let bytes = 0;
    for await (const chunk of host.child.stdout) bytes += chunk.length;
    expect(await host.ended).toBe(0);
    expect(bytes).toEqual(50e6);
  });
});

describe.runIf(process.platform === "linux")("the host's standard streams", () => {
  const runHost = (shellPrefix, jobScript) =>
    spawnSync(
      "sh",
      ["-c", `${shellPrefix} "$0" "$1" "$2"`, process.execPath, getFixturePath("stream-host.js"), jobScript],
      {
        cwd: createTempDirectory(),
        encoding: "utf8",
      },
    );

  test.each(["", ">file"])("keep their listeners and write methods (%s)", (redirect) => {
    const { status, stderr } = runHost(redirect, "echo job");
    expect(stderr).toBe("unchanged: true, job: succeeded\n");
    expect(status).toBe(0);
  });

  test("still throw the host's own write error after a job's write has failed", () => {
    const { status, stderr } = runHost(">/dev/full", "echo job");
    expect(stderr).toMatch(/^unchanged: true, job: Cannot write a job's output \(ENOSPC.*Error: ENOSPC/s);
    expect(status).toBe(1);
  });

  test("fail the job on a partial write to a file", () => {
    expect(runHost("ulimit -f 1; >file", "head -c 1000 /dev/zero").stderr).toContain(
      "Cannot write a job's output (EFBIG",
    );
  });
});
