// Ensures that no child process group outlives this process, however it ends.
import { type ChildProcess, spawn } from "node:child_process";
import type { Socket } from "node:net";

// A killed process runs no exit hook, but its pipes are closed. This program waits for that, and kills the groups.
const PROGRAM = `
process.title = "sqs-crew reaper";
const targets = new Set();
require("node:readline").createInterface({ input: process.stdin })
  .on("line", (line) => {
    const [verb, target] = line.split(" ");
    verb === "watch" ? targets.add(target) : targets.delete(target);
  })
  .on("close", () => {
    for (const target of targets) try { process.kill(Number(target), "SIGKILL"); } catch {}
  });
`;

const targets = new Set<number>();
let reaper: ChildProcess | undefined;

process.on("exit", () => {
  for (const target of targets) sendSignal(target, "SIGKILL");
});

/** Returns whether a process received the signal. */
export function sendSignal(target: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(target, signal);
  } catch {
    return false;
  }
}

/** `target` is the first argument of `process.kill`. Returns the function that unregisters it. */
export function registerForCleanup(target: number): () => void {
  targets.add(target);
  reaper?.stdin?.write(`watch ${target}\n`);
  return () => {
    targets.delete(target);
    reaper?.stdin?.write(`forget ${target}\n`);
  };
}

/** Call it before spawning a child, which would otherwise be unprotected while the reaper starts. */
export function ensureReaper(): void {
  if (reaper) return;
  // If it fails or is killed, the next spawn starts another.
  const onReaperExit = (): void => {
    reaper = undefined;
  };
  try {
    const env = { ...process.env, NODE_OPTIONS: "" };
    reaper = spawn(process.execPath, ["-e", PROGRAM], { detached: true, env, stdio: ["pipe", "ignore", "ignore"] });
  } catch {
    return;
  }
  reaper.on("error", onReaperExit).on("exit", onReaperExit).unref();
  // Bun's pipes have no `unref`.
  (reaper.stdin as Socket | undefined)?.on("error", () => {}).unref?.();
  for (const target of targets) reaper.stdin?.write(`watch ${target}\n`);
}
