import type { Readable } from "node:stream";
import { copyJob } from "../../job/copy.js";
import { FatalError, PermanentError } from "../../job/errors.js";
import { type AsyncHandler, getExecutionContext } from "../../job/job.js";
import { ProcessTree } from "../processes/process-tree.js";
import { createEnvironment, readInheritedEnvironment } from "./environment.js";
import { readReportLines } from "./report-lines.js";

/** EX_DATAERR of sysexits.h: the input was wrong. */
const PERMANENT_EXIT_CODE = 65;
const REPORT_FD = 3;

/** The spawn errors that every job would get. */
const FATAL_SPAWN_ERRORS: Record<string, string> = {
  ENOENT: "it was not found, or the interpreter on its #! line was not",
  ENOTDIR: "a part of its path is not a directory",
  ELOOP: "its path has a symbolic link loop",
  ENAMETOOLONG: "its name is too long",
  EACCES: "it is not executable",
  EPERM: "running it is not permitted",
  ENOEXEC: "it is not a program for this machine",
};

const STDOUT_TARGETS = { inherit: "stdout", stderr: "stderr", ignore: undefined } as const;

interface CommandSettings {
  readonly program: string;
  readonly args: readonly string[];
  readonly stdout: "inherit" | "stderr" | "ignore";
  readonly killAfterMs: number;
  /** Nothing changes `process.env` after the first job, so it is read once. */
  readonly hasFixedEnvironment: boolean;
}

/** Runs the program once for each job, and converts its exit into the job's outcome. */
export function createCommandHandler(settings: CommandSettings): AsyncHandler {
  const { program, args, stdout, killAfterMs, hasFixedEnvironment } = settings;
  const fixedEnvironment = hasFixedEnvironment ? readInheritedEnvironment() : undefined;
  return async (job) => {
    job.signal.throwIfAborted();
    const context = getExecutionContext(job);
    const tree = await ProcessTree.start(program, args, {
      env: createEnvironment(job, fixedEnvironment ?? readInheritedEnvironment()),
      // Ignored output still resets the stall timer.
      stdio: ["pipe", stdout === "ignore" && !context?.detectsStalls ? "ignore" : "pipe", "pipe", "pipe"],
      stdoutTo: STDOUT_TARGETS[stdout],
      killAfterMs,
    }).catch((error) => {
      throw createSpawnError(program, error);
    });
    const { child } = tree;
    const reportPipe = child.stdio[REPORT_FD] as Readable;
    const checkpointController = new AbortController();
    const getResult = readReportLines(reportPipe, job, (error) => checkpointController.abort(error));
    const signal = AbortSignal.any([job.signal, checkpointController.signal]);
    for (const pipe of [child.stdout, child.stderr, reportPipe]) pipe?.on("data", () => context?.recordActivity());
    child.stdin?.end(job.text);
    await tree
      .runJob(tree.waitForPipeEnd(reportPipe), copyJob(job, { signal }, context))
      .finally(() => reportPipe.destroy());

    const { exitCode } = child;
    if (exitCode === 0) return getResult();
    const ErrorClass = exitCode === PERMANENT_EXIT_CODE ? PermanentError : Error;
    throw new ErrorClass(`${program} ${tree.formatExit()}`);
  };
}

// Omits the original error, because it lists the arguments, which may contain secrets.
function createSpawnError(program: string, { code = "unknown error" }: NodeJS.ErrnoException): Error {
  const prefix = `Cannot start ${program} (${code})`;
  if (code in FATAL_SPAWN_ERRORS) return new FatalError(`${prefix}: ${FATAL_SPAWN_ERRORS[code]}`);
  if (code === "E2BIG") return new Error(`${prefix}: the job's attributes are too large for the environment`);
  return new Error(prefix);
}
