import { shareAcrossCopies } from "../util/errors.js";
import { getErrorMessage } from "../util/text.js";

export type TrackerErrorCode = "StoreError" | "JobSetNotFound" | "SendUnfinished" | "NotRetryable";

export class TrackerError extends Error {
  override readonly name = "TrackerError";

  constructor(
    readonly code: TrackerErrorCode,
    message: string,
  ) {
    super(message);
  }
}

shareAcrossCopies(TrackerError, "TrackerError");

/** Keeps only the first line of `cause`, because the later lines of AWS's signature errors quote the session token. */
export function createStoreError(url: string, cause: unknown, remediation?: string): TrackerError {
  const reason = getErrorMessage(cause).split("\n")[0]?.replace(/\.$/, "");
  return new TrackerError(
    "StoreError",
    `Cannot use the tracker ${url}: ${reason}.${remediation ? ` ${remediation}` : ""}`,
  );
}
