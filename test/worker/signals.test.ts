import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { describe, expect } from "vitest";
import { sendSignal } from "../../src/handlers/processes/reaper.js";
import { test } from "../cli/support.js";
import { isRunning, waitForExit, waitForPids, waitUntil } from "../handlers/support.js";

const ROOT_DIRECTORY = fileURLToPath(new URL("../..", import.meta.url));

/** Source of a handler that runs until the file "done" exists. */
const HANDLER_SOURCE = `import { existsSync, writeFileSync } from "node:fs";
  import { setTimeout } from "node:timers/promises";
  export default async ({ signal }) => {
    writeFileSync("pid", process.pid + "\\n");
    while (!existsSync("done")) await setTimeout(20, 0, { signal });
  };`;
const WORKER_SOURCE = `import { Sqs, startWorker } from "${ROOT_DIRECTORY}dist/index.js";
  import handler from "./handler.mjs";
  await startWorker(new Sqs().queue("jobs"), handler, { visibilitySeconds: 3 }).stopOnSignals().done;`;

/** Runs `command` in a project with this package and `startScript`, and waits until the first of two jobs starts. */
async function spawnWorkerWithJob(open, command, startScript = "") {
  const { sqs, server, directory, write, bodies, addCleanup } = await open();
  await (await sqs.createQueue("jobs")).sendAll([1, 2]);
  await write("handler.mjs", HANDLER_SOURCE);
  await write("worker.mjs", WORKER_SOURCE);
  await write("package.json", JSON.stringify({ scripts: { start: startScript, outer: "npm start" } }));
  mkdirSync(join(directory, "node_modules/.bin"), { recursive: true });
  symlinkSync(join(ROOT_DIRECTORY, "node_modules/.bin/tsx"), join(directory, "node_modules/.bin/tsx"));
  await write("crew.mjs", `#!/usr/bin/env node\nimport "${ROOT_DIRECTORY}dist/cli/main.js";`);
  chmodSync(join(directory, "crew.mjs"), 0o755);
  symlinkSync("../../crew.mjs", join(directory, "node_modules/.bin/sqs-crew"));
  const npmEnv = { npm_config_offline: "true", npm_config_update_notifier: "false" };
  const inheritedEntries = Object.entries(process.env).filter(([name]) => !/^npm_/i.test(name));
  const env = { ...Object.fromEntries(inheritedEntries), ...npmEnv, AWS_ENDPOINT_URL: server.endpoint };
  const child = spawn("sh", ["-c", command], { cwd: directory, env, detached: true, stdio: "ignore" });
  const exitPromise = once(child, "exit");
  addCleanup(() => void sendSignal(-child.pid, "SIGKILL"));
  const [pid] = await waitForPids(join(directory, "pid"));
  addCleanup(() => void (isRunning(pid) && process.kill(pid, "SIGKILL")));
  const countEvents = (event) => bodies(event).length;
  /** Finishes the job after two more heartbeats, by which time the worker has checked its parent process. */
  const finishJob = async () => {
    await exitPromise;
    const expectedHeartbeatCount = countEvents("visibilityChanged") + 2;
    await waitUntil(() => expect(countEvents("visibilityChanged")).toBeGreaterThanOrEqual(expectedHeartbeatCount));
    await write("done", "");
  };
  return { child, pid, countEvents, finishJob };
}

describe.runIf(process.platform === "linux").concurrent("a worker whose parent process exits", () => {
  const npxCommand = "exec npx sqs-crew work jobs --visibility-seconds 3 --handler handler.mjs";

  test.for([
    ["npx", npxCommand, "", "SIGTERM"],
    ["npm start", "exec npm start", "node worker.mjs", "SIGTERM"],
    ["npm start, which is killed and leaves its shell", "exec npm start", "node worker.mjs; true", "SIGKILL"],
    ["one script that runs another, through tsx", "exec npm run outer", "tsx worker.mjs", "SIGTERM"],
  ])("finishes its job and stops under %s", async ([, command, startScript, signal], { open }) => {
    const { child, pid, countEvents, finishJob } = await spawnWorkerWithJob(open, command, startScript);
    child.kill(signal);
    await finishJob();
    await waitForExit([pid]);
    expect(countEvents("received")).toBe(1);
    expect(countEvents("deleted")).toBe(1);
  });

  test("counts a signal sent to the whole process group once", async ({ open }) => {
    const { child, pid, countEvents, finishJob } = await spawnWorkerWithJob(
      open,
      "exec npm start",
      "node worker.mjs; true",
    );
    process.kill(-child.pid, "SIGTERM");
    await finishJob();
    await waitForExit([pid]);
    expect(countEvents("received")).toBe(1);
    expect(countEvents("deleted")).toBe(1);
  });

  const WAIT_FOR_JOB_COMMAND = "until [ -e pid ]; do sleep 0.1; done";
  test.for([
    ["without npm", `node worker.mjs & ${WAIT_FOR_JOB_COMMAND}`, ""],
    ["when npm runs in the background", `nohup npm start & ${WAIT_FOR_JOB_COMMAND}`, "node worker.mjs"],
    ["when a script runs it with nohup", "exec npm start", `nohup node worker.mjs & ${WAIT_FOR_JOB_COMMAND}`],
    ["when a script daemonizes it", "exec npm start", `setsid node worker.mjs & ${WAIT_FOR_JOB_COMMAND}`],
  ])("keeps running %s", async ([, command, startScript], { open }) => {
    const { countEvents, finishJob } = await spawnWorkerWithJob(open, command, startScript);
    await finishJob();
    await waitUntil(() => expect(countEvents("deleted")).toBe(2));
  });
});

test("11 workers stop on one signal, with no warning and no leaked listener", async ({ open }) => {
  const { sqs, server } = await open();
  await sqs.createQueue("jobs");
  const program = `import { Sqs, startWorker } from "${ROOT_DIRECTORY}dist/index.js";
    const queue = new Sqs().queue("jobs");
    const workers = Array.from({ length: 12 }, () => startWorker(queue, () => {}).stopOnSignals({ graceSeconds: 0 }));
    await workers.pop().stop({ graceSeconds: 0 });
    process.kill(process.pid, "SIGTERM");
    const results = await Promise.all(workers.map((worker) => worker.done));
    console.log(results.filter(({ reason }) => reason === "signal").length + " " + process.listenerCount("SIGTERM"));`;
  const env = { ...process.env, AWS_ENDPOINT_URL: server.endpoint };
  const output = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", program], { env });
  expect(output).toEqual({ stdout: "11 0\n", stderr: "" });
});
