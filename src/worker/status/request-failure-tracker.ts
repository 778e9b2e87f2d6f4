import { isMissingStub } from "../../client/error-codes.js";
import { isAccessDenied, type SqsError } from "../../client/errors.js";
import type { RequestKind, RequestPolicy } from "../../receive/request-policy.js";
import type { Notifier } from "../../util/notifier.js";
import { createThrottle } from "../../util/throttle.js";
import type { Lifecycle } from "../shutdown/lifecycle.js";

/** A single failed request is normal, so only this many consecutive failures are an outage. */
const OUTAGE_FAILURE_COUNT = 3;
const REPORT_INTERVAL_MS = 5000;

interface RequestHistory {
  hasSucceeded: boolean;
  consecutiveFailureCount: number;
  lastError?: SqsError | undefined;
  reportError(error: SqsError): void;
}

/** Classifies a consumer's request errors as transient, as an outage, or as a configuration error that stops the worker. */
export class RequestFailureTracker implements RequestPolicy {
  readonly changes: Notifier;
  readonly #histories: Record<RequestKind, RequestHistory>;

  constructor(
    private readonly lifecycle: Lifecycle,
    onError: (error: SqsError) => void,
  ) {
    const createHistory = (): RequestHistory => {
      const reportError = createThrottle(lifecycle.clock, REPORT_INTERVAL_MS, onError);
      return { hasSucceeded: false, consecutiveFailureCount: 0, reportError };
    };
    this.changes = lifecycle.changes;
    this.#histories = { receive: createHistory(), delete: createHistory(), changeVisibility: createHistory() };
  }

  /** Returns the latest error, if requests of this `kind` keep failing. */
  getOutage(kind: RequestKind): SqsError | undefined {
    const { lastError, consecutiveFailureCount } = this.#histories[kind];
    return consecutiveFailureCount >= OUTAGE_FAILURE_COUNT || !lastError?.retryable ? lastError : undefined;
  }

  /** Not retrying would run a job twice, or stop the polling. */
  shouldRetry(): boolean {
    return true;
  }

  recordResult(kind: RequestKind, error: SqsError | undefined): void {
    if (error?.code === "Aborted" || this.lifecycle.phase === "stopped") return;
    const history = this.#histories[kind];
    history.lastError = error;
    history.consecutiveFailureCount = error ? history.consecutiveFailureCount + 1 : 0;
    history.hasSucceeded ||= !error;
    if (!error) return;
    // Without the permission to delete or to change visibility, a worker would run the same jobs repeatedly.
    const isMisconfigured = kind === "receive" ? !error.retryable : isMissingStub(error.code) || isAccessDenied(error);
    if (error.code === "ClientClosed" || (!history.hasSucceeded && isMisconfigured)) this.lifecycle.fail(error);
    else if (this.getOutage(kind)) history.reportError(error);
  }
}
