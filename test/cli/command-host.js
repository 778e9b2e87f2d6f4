// Runs commands of the built program. The first IPC message is the program as a function body, and each later one is a
// command. Each call evaluates the program's modules again, so no state carries over, but they are compiled only once.
import { createHook } from "node:async_hooks";
import { Console } from "node:console";
import { subscribe } from "node:diagnostics_channel";
import { on } from "node:events";
import { createRequire } from "node:module";
import { Readable, Writable } from "node:stream";
import { setImmediate } from "node:timers/promises";

const AsyncFunction = (async () => {}).constructor;
const requireDependency = createRequire(import.meta.url);
const exitProcess = process.exit;
const getUptimeMs = performance.now.bind(performance);
/** Each ends a socket, timer or child process of the running command, as the exit of its process would. */
const cleanups = [];

subscribe("net.client.socket", ({ socket }) => cleanups.push(() => socket.destroy()));
subscribe("child_process", ({ process: child }) => cleanups.push(() => child.stdin?.destroy()));
createHook({
  init(_id, type, _triggerId, timer) {
    if (type === "Timeout") cleanups.push(() => timer.hasRef() && clearTimeout(timer));
  },
}).enable();
process.on("disconnect", () => exitProcess());
const messages = on(process, "message");
const runProgram = new AsyncFunction("requireDependency", (await messages.next()).value[0]);

for await (const [command] of messages) {
  const idleResourceCount = process.getActiveResourcesInfo().length;
  const idleListeners = new Set(getListeners().map(([, listener]) => listener));
  const result = await runCommand(command);
  for (const cleanup of cleanups.splice(0)) cleanup();
  await setImmediate();
  await setImmediate();
  // Anything else that is pending must not run during the next command.
  const isReusable = process.getActiveResourcesInfo().length <= idleResourceCount;
  for (const [name, listener] of getListeners()) if (!idleListeners.has(listener)) process.off(name, listener);
  process.send({ result, isReusable });
}

function getListeners() {
  return process.eventNames().flatMap((name) => process.listeners(name).map((listener) => [name, listener]));
}

async function runCommand({ args, cwd, env, input }) {
  process.chdir(cwd);
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, env);
  process.argv = [process.execPath, "sqs-crew", ...args];
  process.exitCode = undefined;
  // The cutoff of `flush` is the start of its process.
  const startMs = getUptimeMs();
  performance.now = () => getUptimeMs() - startMs;

  const output = { stdout: "", stderr: "" };
  const createOutputStream = (name) =>
    new Writable({
      write(chunk, _encoding, done) {
        output[name] += chunk;
        done();
      },
    });
  const [stdout, stderr] = Object.keys(output).map(createOutputStream);
  const stdin = Readable.from(input === undefined ? [] : [Buffer.from(input)]);
  for (const [name, value] of Object.entries({ stdin, stdout, stderr }))
    Object.defineProperty(process, name, { value, configurable: true });
  globalThis.console = new Console(stdout, stderr);

  const { promise, resolve } = Promise.withResolvers();
  process.exit = (code = process.exitCode ?? 0) => resolve({ code, ...output });
  await Promise.race([promise, runProgram(requireDependency)]);
  return promise;
}
