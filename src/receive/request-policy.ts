import { isMissingStub } from "../client/error-codes.js";
import type { SqsError } from "../client/errors.js";
import { computeBackoffMs } from "../client/retry.js";
import type { Notifier } from "../util/notifier.js";

export type LeaseRequestKind = "delete" | "changeVisibility";
export type RequestKind = "receive" | LeaseRequestKind;

/** The retry policy of a poller and its leases. A worker retries indefinitely, and a flush does not. */
export interface RequestPolicy {
  /** Notified whenever a poll or a lease ends. */
  readonly changes: Notifier;
  shouldRetry(error: SqsError, attemptCount: number): boolean;
  recordResult?(kind: RequestKind, error: SqsError | undefined): void;
}

const RETRY_BASE_MS = 100;
export const RETRY_CAP_MS = 20_000;
const INVALID_RECEIPT_CODES = ["ReceiptHandleIsInvalid", "InvalidParameterValueException", "MessageNotInflight"];

export function computeRetryDelayMs(error: SqsError, attemptCount: number, capMs = RETRY_CAP_MS): number {
  return computeBackoffMs(error, attemptCount, RETRY_BASE_MS, capMs);
}

/** Whether every later request with the same receipt handle would also fail. */
export function isTerminalError({ code }: SqsError): boolean {
  return INVALID_RECEIPT_CODES.includes(code) || code === "ClientClosed" || isMissingStub(code);
}
