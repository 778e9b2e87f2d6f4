import { getSystemErrorMap } from "node:util";
import { type Hint, hasCode, SqsError } from "../client/errors.js";
import { FatalError } from "../job/errors.js";
import { DataDirError } from "../local/disk/data-dir-error.js";
import { TrackerError } from "../tracker/errors.js";
import { formatOptionError, isOptionError } from "../util/options.js";
import { redactError } from "../util/redact.js";
import { getErrorMessage, logWarning } from "../util/text.js";

/** An expected failure, printed without a stack trace. Exit code 1. */
export class CommandError extends Error {}

/** Invalid command-line arguments. Exit code 2. */
export class UsageError extends Error {}

/** Reports that `action` failed, with the system's description of `cause` but without Node's code, syscall and path. */
export function createSystemError(action: string, cause: unknown, remediation?: string): CommandError {
  const { errno = 0 } = cause as NodeJS.ErrnoException;
  const description = getSystemErrorMap().get(errno)?.[1] ?? getErrorMessage(cause);
  return new CommandError(`Cannot ${action}: ${description}.${remediation ? ` ${remediation}` : ""}`, { cause });
}

const HINTS: Record<Hint, string> = {
  setRegion: "Add --region, set AWS_REGION or the profile's region, or specify the queue by its URL or ARN.",
  tryJsonProtocol: "Check the endpoint, or add --protocol json.",
  tryQueryProtocol: "Check the endpoint, or add --protocol query.",
  readAsText: "If the body is plain text, add --format text.",
  setLargeBodies: "Add --large-bodies with the name of its bucket.",
  setTracker: "Set --tracker to the tracker that sent it.",
  nameDestination: "Specify the destination queue with --to.",
};

/** Display names of the options whose flag is not the option name in kebab case. */
const FLAG_NAMES: Record<string, string> = {
  region: "--region (or AWS_REGION)",
  endpoint: "--endpoint-url (or AWS_ENDPOINT_URL)",
  "AWS_MAX_ATTEMPTS (or max_attempts)": "AWS_MAX_ATTEMPTS (or the profile's max_attempts)",
  groupId: "the group ID",
  deduplicationId: "the deduplication ID",
  name: "the job set's name",
  key: "a key",
  "onComplete.body": "--on-complete-body",
  allowHosts: "--allow-host",
  queues: "--queue",
};

/** Formats a library error with flag names instead of option names. Not for errors that a handler threw. */
export function formatError(error: unknown): string {
  if (hasCode(error, "ClientError")) return formatError(error.cause);
  if (isOptionError(error)) return formatOptionError(error, getFlagName);
  return error instanceof SqsError && error.hint ? `${error.baseMessage} ${HINTS[error.hint]}` : getErrorMessage(error);
}

/** Prints `error` and returns the exit code. Only an unexpected error is printed with its stack trace. */
export function reportError(error: unknown): 1 | 2 {
  if (hasCode(error, "ClientError") && isOptionError(error.cause)) return reportError(error.cause);
  const isUsageError = error instanceof UsageError || error instanceof RangeError || isOptionError(error);
  if (
    isUsageError ||
    [CommandError, SqsError, FatalError, DataDirError, TrackerError].some((type) => error instanceof type)
  )
    logWarning(formatError(error));
  else console.error(redactError(error));
  return isUsageError ? 2 : 1;
}

export function getFlagName(option: string): string {
  return FLAG_NAMES[option] ?? `--${option.replace(/\.|(?=[A-Z])/g, "-").toLowerCase()}`;
}

/** Converts a `listen` failure on `port` to a `CommandError`. Other errors are returned unchanged. */
export function toListenError(cause: NodeJS.ErrnoException, port: number | undefined): Error {
  if (cause.syscall !== "listen") return cause;
  return createSystemError(`listen on port ${port}`, cause, "Choose another with --port.");
}
