import { types } from "node:util";
import { type LogFields, type LogWriter, STDERR_LOG } from "./log.js";
import { getErrorMessage } from "./text.js";

/** Calls an observer `callback`. If it throws or rejects, the error is logged with `fields` and not propagated. */
export function invokeSafely(
  name: string,
  callback: () => unknown,
  log: LogWriter = STDERR_LOG,
  fields?: LogFields,
): void {
  const logError = (err: unknown): void =>
    log.write("error", `${name} threw: ${getErrorMessage(err)}`, { ...fields, err });
  try {
    const result = callback();
    if (types.isPromise(result)) result.catch(logError);
  } catch (error) {
    logError(error);
  }
}

/** Throws if `value` is a promise, which would otherwise be treated as an empty object. */
export function assertNotPromise<T>(value: T, errorMessage: string): T {
  if (!types.isPromise(value)) return value;
  // It may have no other handler, and an unhandled rejection would terminate the process.
  value.catch(() => {});
  throw new TypeError(errorMessage);
}
