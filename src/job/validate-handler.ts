// A job succeeds when its handler returns, so a handler that returns before its work is done would lose messages.
import { promisify, types } from "node:util";
import { isError } from "../util/errors.js";
import { formatCount } from "../util/format.js";
import { FatalError } from "./errors.js";
import { getExecutionContext } from "./job.js";

const SECOND_PARAMETER_IS_CALLBACK = /^[^(]*\(\s*(\{[^}]*\}|\w+)\s*,\s*(done|callback|cb|next)\s*[,)]/;
const ASYNC_HINT = "Use an async function that returns when the work is done.";

/** Validates the `handler` argument of the public function named `caller`. */
export function validateHandlerArgument(caller: string, handler: (input: never) => unknown): void {
  if (typeof handler !== "function") throw new TypeError(`${caller} takes a handler function, got ${typeof handler}`);
  validateHandler(handler, "The handler");
}

/** Rejects a handler whose return does not signal completion. `name` identifies it in the error. */
export function validateHandler(handler: (input: never) => unknown, name: string): void {
  // Unlike `util.types`, the tag also works on a bound function.
  const kind = (handler as { [Symbol.toStringTag]?: string })[Symbol.toStringTag];
  if (kind?.endsWith("GeneratorFunction")) {
    throw new TypeError(`${name} is a generator function, whose code would never run. ${ASYNC_HINT}`);
  }
  // `promisify` keeps the length of the function that it wraps.
  if (handler.length < 2 || Reflect.get(handler, promisify.custom) === handler) return;
  const source = String(handler);
  // A third parameter is Lambda's callback, and a bound function hides the names of its parameters.
  const mayTakeCallback =
    handler.length > 2 || source.includes("[native code]") || SECOND_PARAMETER_IS_CALLBACK.test(source);
  if (kind === "AsyncFunction" && !mayTakeCallback) return;
  throw new TypeError(
    `${name} takes a second parameter, but gets only the job and no callback: its message is deleted when it ` +
      "returns. Wrap it in util.promisify if that parameter is a callback, and give the parameter a default if not.",
  );
}

/** Validates the handler's resolved value, because a wrapper can hide a generator function from `validateHandler`. */
export function validateHandlerResult(result: unknown): void {
  if (typeof result === "function") {
    throw new FatalError(
      "The handler returned a function, which would never be called. If it is a handler factory, pass its result.",
    );
  }
  if (typeof result !== "object") return;
  if (types.isGeneratorObject(result)) {
    throw new FatalError(`The handler returned a generator, whose code would never run. ${ASYNC_HINT}`);
  }
  if (hasBatchItemFailures(result)) {
    throw new FatalError(
      "The handler returned batchItemFailures, but a result cannot mark a job as failed. Throw instead.",
    );
  }
}

type JobIds = { readonly id: string; readonly messageId: string };

/** Rejects the return values with which other libraries mark failures, because those jobs would be deleted. */
export function validateBatchResult(result: unknown, jobs: readonly JobIds[], failedCount: number): void {
  const description = findInvalidBatchResult(
    types.isSet(result) && result.size > 0 ? [...result] : result,
    jobs,
    failedCount,
  );
  if (description) {
    throw new FatalError(
      `The batch handler returned ${description}, but a result cannot mark a job as failed. Await all the work, call job.fail(error) on each job that failed, and return nothing.`,
    );
  }
  validateHandlerResult(result);
}

/** Judges a list by its items and not by its length, because database drivers return arrays too. */
function findInvalidBatchResult(result: unknown, jobs: readonly JobIds[], failedCount: number): string | undefined {
  const successCount = jobs.length - failedCount;
  if (!Array.isArray(result)) {
    if (hasBatchItemFailures(result)) return "batchItemFailures";
    if (isError(result) && failedCount === 0) return "an error";
    return isJob(result) && successCount > 1 ? "one of its jobs" : undefined;
  }
  if (result.some(types.isPromise)) {
    void Promise.allSettled(result);
    return "promises that are not awaited";
  }
  const ids = new Set<unknown>(jobs.flatMap(({ id, messageId }) => [id, messageId]));
  const failureKinds: Record<string, (item: Record<string, unknown> | undefined) => boolean> = {
    rejections: (item) => item?.status === "rejected",
    errors: (item) => isError(item) || isError(item?.error),
    "job IDs": (item) => ids.has(item) || item?.itemIdentifier !== undefined,
  };
  for (const [kind, isFailure] of Object.entries(failureKinds))
    if (result.filter(isFailure).length > failedCount) return kind;
  // With sqs-consumer, a handler returns the messages to delete.
  const returnedCount = result.filter((item) => isJob(item) || ids.has(item?.MessageId)).length;
  // A driver's empty result is a subclass of Array, or has properties. The name also matches Jest's own Array.
  const isPlainEmpty = result.constructor.name === "Array" && Object.keys(result).length === 0;
  const isSubset = (returnedCount > 0 || isPlainEmpty) && returnedCount < successCount;
  return isSubset ? `a list of ${returnedCount} for ${formatCount(jobs.length, "job")}` : undefined;
}

function isJob(value: unknown): boolean {
  return getExecutionContext(value ?? {}) !== undefined;
}

function hasBatchItemFailures(result: unknown): boolean {
  // Only an own property is read, because a proxy can throw on an unknown one.
  if (!Object.hasOwn(result ?? {}, "batchItemFailures")) return false;
  return Boolean((result as { batchItemFailures?: unknown[] }).batchItemFailures?.length);
}
