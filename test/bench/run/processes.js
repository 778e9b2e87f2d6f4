import { fork, spawn } from "node:child_process";
import { once } from "node:events";
import { devNull } from "node:os";
import { fileURLToPath } from "node:url";

const RUN_TIMEOUT_MS = 180_000;
const children = new Set();
process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
});

/** Inherits only PATH, so that the caller's credentials, profile, proxy and endpoint cannot affect a run. */
export function createEnvironment(endpoint = "http://127.0.0.1:1", certificateFile = undefined) {
  return {
    PATH: process.env.PATH,
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_ACCESS_KEY_ID: "dummy",
    AWS_SECRET_ACCESS_KEY: "dummy",
    AWS_REGION: "us-east-1",
    AWS_ENDPOINT_URL: endpoint,
    AWS_CONFIG_FILE: devNull,
    AWS_SHARED_CREDENTIALS_FILE: devNull,
    NODE_EXTRA_CA_CERTS: certificateFile,
  };
}

function trackChild(child) {
  children.add(child);
  return child.on("exit", () => children.delete(child));
}

/** `request(name, argument)` calls a method of server/process.js over IPC. */
export function startServer() {
  const file = new URL("../server/process.js", import.meta.url);
  const child = trackChild(fork(file, { env: createEnvironment() }));
  const serverExited = once(child, "exit").then(() => Promise.reject(new Error(`Server process ${child.pid} exited`)));
  child.on("message", ({ id, result }) => child.emit(`response ${id}`, result));
  let lastId = 0;
  return {
    pid: child.pid,
    async request(name, argument) {
      const id = ++lastId;
      child.send({ id, name, argument });
      const [result] = await Promise.race([once(child, `response ${id}`), serverExited]);
      return result;
    },
    stop: () => child.kill("SIGKILL"),
  };
}

/** `exited` rejects unless the exit code is 0. */
export function startContender(trial, profileDirectory) {
  const file = fileURLToPath(new URL("./contender-process.js", import.meta.url));
  const profile = profileDirectory ? ["--cpu-prof", `--cpu-prof-dir=${profileDirectory}`] : [];
  const child = trackChild(
    spawn(process.execPath, [...profile, file, JSON.stringify(trial)], {
      env: createEnvironment(trial.endpoint, trial.certificateFile),
      stdio: ["ignore", "ignore", "pipe"],
      timeout: RUN_TIMEOUT_MS,
      killSignal: "SIGKILL",
    }),
  );
  let stderrTail = "";
  child.stderr.on("data", (chunk) => {
    stderrTail = (stderrTail + chunk).slice(-2000);
  });
  const exited = once(child, "close").then(([code, signal]) => {
    if (signal) throw new Error(`Contender was killed by ${signal} (timeout: ${RUN_TIMEOUT_MS} ms)\n${stderrTail}`);
    if (code !== 0) throw new Error(`Contender exited with code ${code}\n${stderrTail}`);
  });
  return { exited, stop: () => child.kill("SIGTERM") };
}
