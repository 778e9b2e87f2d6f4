import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { test as baseTest } from "vitest";
import { startLocalSqs } from "../../src/local/index.js";
import { runInHost } from "./command-host-pool.js";

export const CLI_PATH = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

/** With one of these arguments, the program loads user code or listens on a port. */
const NEEDS_OWN_PROCESS = ["--handler", "--health-port", "local", "ui"];

/** `open(serverOptions)` creates a local server and a temporary directory, and runs the built CLI against both. */
export const test = baseTest.extend({
  // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's dependencies from this pattern
  open: async ({}, use) => {
    const cleanups = [];
    await use((options) => createFixture(options, cleanups));
    for (const cleanup of cleanups.reverse()) await cleanup();
  },
});

async function createFixture(options, cleanups) {
  const server = await startLocalSqs({ ledger: true, ...options });
  const directory = await mkdtemp(join(tmpdir(), "sqs-crew-cli-"));
  cleanups.push(() => rm(directory, { recursive: true, force: true }), server.close);

  /** If `args` is a string, it is split at spaces. */
  const createCommand = (args, { env, cwd = directory, input } = {}) => ({
    args: typeof args === "string" ? args.split(" ") : args,
    env: { ...process.env, AWS_ENDPOINT_URL: server.endpoint, ...env },
    cwd,
    input,
  });
  const start = (...parameters) => {
    const { args, env, cwd } = createCommand(...parameters);
    const child = spawn(process.execPath, [CLI_PATH, ...args], { cwd, env });
    cleanups.push(() => child.kill("SIGKILL"));
    return captureProcess(child);
  };
  return {
    server,
    sqs: server.sqs,
    directory,
    start,
    /** Unlike the global `onTestFinished`, it works in concurrent tests. */
    addCleanup: (cleanup) => cleanups.push(cleanup),
    run(args, options = {}) {
      const command = createCommand(args, options);
      const isHosted = command.args[0] === "iam-policy" || !command.args.some((arg) => NEEDS_OWN_PROCESS.includes(arg));
      // Node reads its own variables only at startup.
      if (isHosted && !Object.keys(options.env ?? {}).some((name) => name.startsWith("NODE_")))
        return runInHost(CLI_PATH, command, (cleanup) => cleanups.push(cleanup));
      const { child, ended } = start(args, options);
      child.stdin.end(options.input);
      return ended;
    },
    write: (name, content) => writeFile(join(directory, name), content),
    read: (name) => readFile(join(directory, name), "utf8"),
    bodies: (event) => server.ledger.filter((entry) => entry.event === event).map(({ body }) => body),
  };
}

export function captureProcess(child) {
  const output = { stdout: "", stderr: "" };
  child.stdin.on("error", () => {});
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  const ended = once(child, "close").then(([code]) => ({ code, ...output }));
  const rejectOnExit = async (pattern) => {
    throw new Error(`The process exited without printing ${pattern}: ${JSON.stringify(await ended)}`);
  };
  return {
    child,
    ended,
    /** Resolves to the match once the output of stream `name` matches `pattern`. */
    async waitForOutput(name, pattern) {
      while (!pattern.test(output[name])) await Promise.race([once(child[name], "data"), rejectOnExit(pattern)]);
      return pattern.exec(output[name]);
    },
  };
}

export const parseJsonLines = (text) =>
  text
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

export const createRange = (count) => Array.from({ length: count }, (_, index) => index);

/** Returns an `allow` policy that allows everything, and a promise for request number `targetCount` of `action`. */
export function watchRequests(action, targetCount) {
  const requests = new EventEmitter();
  let requestCount = 0;
  const allow = (requestedAction) => {
    if (requestedAction === action && ++requestCount === targetCount) requests.emit("reached");
    return true;
  };
  return { allow, reached: once(requests, "reached") };
}

export async function openWithJobs(open, bodies, settings) {
  const fixture = await open();
  const queue = await fixture.sqs.createQueue("videos", { format: "text", ...settings });
  await queue.sendAll(bodies);
  return { ...fixture, queue };
}
