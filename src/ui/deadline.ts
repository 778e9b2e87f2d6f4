import type { Clock } from "../util/clock.js";
import { formatDuration } from "../util/format.js";
import { HttpError } from "./errors.js";

/** The page polls again after a failure, so a read fails early and does not wait for the client's retries. */
export const READ_TIMEOUT_MS = 5000;

/** Rejects with a 504 if `read` is still pending after `timeoutMs`. */
export function withReadTimeout<T>(clock: Clock, read: Promise<T>, timeoutMs = READ_TIMEOUT_MS): Promise<T> {
  const { promise, reject } = Promise.withResolvers<never>();
  const message = `SQS did not respond successfully within ${formatDuration(timeoutMs)}.`;
  return Promise.race([read, promise]).finally(clock.after(timeoutMs, () => reject(new HttpError(504, message))));
}
