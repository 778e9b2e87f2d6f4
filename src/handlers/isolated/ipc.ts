// The IPC messages between a worker and the process of an isolated handler.

import { ERROR_CLASSES } from "../../job/errors.js";
import type { Job, JobControl, WaitState } from "../../job/job.js";
import type { JobProgress } from "../../job/progress.js";
import type { SerializedResult } from "../../job/result.js";
import { isError } from "../../util/errors.js";
import type { LogLevel } from "../../util/log.js";
import { getErrorMessage } from "../../util/text.js";

export interface RunMessage {
  sqsCrew: "run";
  job: Omit<Job, JobControl>;
  detectsStalls: boolean;
}

export type ParentMessage =
  | RunMessage
  | { sqsCrew: "abort" | "stopping"; reason: SerializedError }
  | { sqsCrew: "saved"; requestId: number; error: SerializedError | undefined }
  | { sqsCrew: "quit" };

export interface JobResult {
  sqsCrew: "report";
  error: SerializedError | undefined;
  result: SerializedResult;
  rssBytes: number;
}

/** The `sqsCrew` field distinguishes these from messages that the handler passes to `process.send`. */
export type ChildMessage =
  | { sqsCrew: "loaded" }
  | { sqsCrew: "alive"; progress: JobProgress | undefined }
  | { sqsCrew: "wait"; waitState: WaitState | undefined }
  | { sqsCrew: "checkpoint"; requestId: number; text: string }
  | { sqsCrew: "log"; level: LogLevel; text: string; error: SerializedError | undefined }
  | JobResult;

const MAX_CAUSES = 5;

/** Cloning an error would lose its class and its fields, or fail on one of them. */
export interface SerializedError {
  className: string | undefined;
  message: string;
  fields: Record<string, unknown>;
  cause: SerializedError | undefined;
}

export function serializeError(thrown: unknown, depth = 0): SerializedError {
  const message = getErrorMessage(thrown);
  if (!isError(thrown)) return { className: undefined, message, fields: {}, cause: undefined };
  const { name, stack, cause } = thrown;
  const errorClass = Object.entries(ERROR_CLASSES).find(([, type]) => thrown instanceof type);
  const fields = Object.entries({ ...thrown, name, stack }).filter(([, value]) =>
    ["string", "number", "boolean"].includes(typeof value),
  );
  const serializedCause = cause !== undefined && depth < MAX_CAUSES ? serializeError(cause, depth + 1) : undefined;
  return { className: errorClass?.[0], message, fields: Object.fromEntries(fields), cause: serializedCause };
}

export function deserializeError({ className, message, fields, cause }: SerializedError): Error {
  const error = new Error(message, cause && { cause: deserializeError(cause) });
  if (className) Object.setPrototypeOf(error, ERROR_CLASSES[className as keyof typeof ERROR_CLASSES].prototype);
  return Object.assign(error, fields);
}
