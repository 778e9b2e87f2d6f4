import type { AsyncHandler } from "../../job/job.js";
import { createLazyFunction } from "../../util/lazy.js";
import { assertKnownKeys, validateEnum } from "../../util/options.js";
import { resolveKillAfterMs } from "../processes/options.js";

export interface CommandOptions {
  /** The destination of the command's standard output: the worker's (the default), its standard error, or none. */
  stdout?: "inherit" | "stderr" | "ignore";
  /** The time between SIGTERM and SIGKILL when a job is aborted. Default: 3. */
  killAfterSeconds?: number;
}

/**
 * Runs a program for each job, without a shell: the body on its standard input, the rest in `SQS_CREW_*` variables.
 * Exit 0 is success, exit 65 a permanent failure, and anything else is retried.
 * A line such as "0.4 second pass" on its file descriptor 3 reports progress, and "checkpoint=TEXT" saves a checkpoint.
 */
export function command<T>(argv: readonly string[], options: CommandOptions = {}): AsyncHandler<T> {
  return createCommand(argv, options, false);
}

/** @internal With `hasFixedEnvironment`, `process.env` is read for the first job only. */
export function createCommand<T>(
  argv: readonly string[],
  options: CommandOptions,
  hasFixedEnvironment: boolean,
): AsyncHandler<T> {
  const [program, ...args] = Array.isArray(argv) ? argv : [];
  if (!program || !argv.every((argument) => typeof argument === "string" && !argument.includes("\0"))) {
    throw new TypeError('command takes a program and its arguments as an array of strings, such as ["gzip", "-t"]');
  }
  assertKnownKeys("command option", options, ["stdout", "killAfterSeconds"]);
  const stdout = validateEnum("stdout", options.stdout ?? "inherit", ["inherit", "stderr", "ignore"]);
  const settings = { program, args, stdout, killAfterMs: resolveKillAfterMs(options), hasFixedEnvironment };
  return createLazyFunction(async () => (await import("./command.js")).createCommandHandler(settings));
}
