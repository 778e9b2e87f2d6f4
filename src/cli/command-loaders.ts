import type { Command } from "commander";

export type CommandLoader = () => Promise<{ default: Command }>;

/** Each command is loaded on demand. `iam-policy` is not listed, because it loads the others to parse their flags. */
export const COMMAND_LOADERS = new Map<string, CommandLoader>([
  ["send", () => import("./commands/send.js")],
  ["work", () => import("./commands/work.js")],
  ["wait", () => import("./commands/wait.js")],
  ["status", () => import("./commands/status.js")],
  ["report", () => import("./commands/report.js")],
  ["cancel", () => import("./commands/cancel.js")],
  ["retry", () => import("./commands/retry.js")],
  ["stats", () => import("./commands/stats.js")],
  ["peek", () => import("./commands/peek.js")],
  ["redrive", () => import("./commands/redrive.js")],
  ["flush", () => import("./commands/flush.js")],
  ["create-queue", () => import("./commands/create-queue.js")],
  ["update-queue", () => import("./commands/update-queue.js")],
  ["delete-queue", () => import("./commands/delete-queue.js")],
  ["create-tracker", () => import("./commands/create-tracker.js")],
  ["delete-job-set", () => import("./commands/delete-job-set.js")],
  ["list", () => import("./commands/list.js")],
  ["doctor", () => import("./commands/doctor.js")],
  ["local", () => import("./commands/local.js")],
  ["reset", () => import("./commands/reset.js")],
  ["ui", () => import("./commands/ui.js")],
]);
