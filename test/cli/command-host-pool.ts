import { fork } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";

const idleHosts = [];
let functionBodyPromise = null;

/** Replaces the two features of a module that a function lacks: static imports and `import.meta`. */
const functionBodyPlugin = {
  name: "function-body",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^[^./]/ }, ({ path }) => ({ path, namespace: "dependency" }));
    onLoad({ filter: /./, namespace: "dependency" }, ({ path }) => ({
      contents: `module.exports = requireDependency(${JSON.stringify(path)});`,
    }));
    onLoad({ filter: /\.js$/, namespace: "file" }, async ({ path }) => ({
      contents: (await readFile(path, "utf8"))
        .replace(/^#!.*/, "")
        .replaceAll("import.meta.url", JSON.stringify(pathToFileURL(path))),
    }));
  },
};

/** Bundles the program at `path` as the body of an async function. */
async function buildFunctionBody(path) {
  const options = { bundle: true, format: "esm", platform: "node", write: false, logLevel: "error" };
  const { outputFiles } = await build({ ...options, entryPoints: [path], plugins: [functionBodyPlugin] });
  return `"use strict";${outputFiles[0].text}`;
}

function startHost(functionBody) {
  const options = { execArgv: [], stdio: ["ignore", "ignore", "pipe", "ipc"], serialization: "advanced" };
  const child = fork(new URL("command-host.js", import.meta.url), options);
  child.send(functionBody);
  const crashed = Promise.all([once(child, "exit"), text(child.stderr)]).then(([[code], stderr]) => ({
    result: { code, stdout: "", stderr },
  }));
  return { child, crashed };
}

/**
 * Runs the built program at `path` in a reused process, which costs a fraction of a new one. Resolves to its exit code
 * and output. The function that it passes to `registerCleanup` kills a command that is still running.
 */
export async function runInHost(path, command, registerCleanup) {
  functionBodyPromise ??= buildFunctionBody(path);
  const functionBody = await functionBodyPromise;
  const host = idleHosts.pop() ?? startHost(functionBody);
  let isIdle = false;
  registerCleanup(() => isIdle || host.child.kill("SIGKILL"));
  host.child.send(command);
  const { result, isReusable } = await Promise.race([
    once(host.child, "message").then(([message]) => message),
    host.crashed,
  ]);
  isIdle = isReusable;
  if (isIdle) idleHosts.push(host);
  else host.child.kill("SIGKILL");
  return result;
}
