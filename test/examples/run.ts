import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { waitUntil } from "../handlers/support.js";

/** Starts an example with the command in its header comment. Takes the test context, to support concurrent tests. */
export function startExample({ onTestFinished }, name, { args = [], env = {} } = {}) {
  const script = fileURLToPath(new URL(`../../examples/${name}.ts`, import.meta.url));
  const loader = readFileSync(script, "utf8").includes("node --import tsx") ? ["--import", "tsx"] : [];
  const child = spawn(process.execPath, [...loader, script, ...args], { env: { ...process.env, ...env } });
  onTestFinished(() => void child.kill("SIGKILL"));
  const output = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].setEncoding("utf8").on("data", (text) => {
      output[stream] += text;
    });
  }
  const ended = once(child, "close").then(([code]) => ({ code, ...output }));
  return {
    ended,
    /** Resolves to the first match. */
    waitForOutput: (pattern) =>
      waitUntil(() => output.stdout.match(pattern) ?? expect.unreachable(JSON.stringify(output))),
    signal(signalName) {
      child.kill(signalName);
      return ended;
    },
  };
}

/** Expects exit code 0, and resolves to the lines of stdout. */
export async function runExample(...args) {
  const { code, stdout, stderr } = await startExample(...args).ended;
  expect(code, stderr).toBe(0);
  return stdout.trimEnd().split("\n");
}
