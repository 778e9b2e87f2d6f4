import { shareAcrossCopies } from "../util/errors.js";
import { getErrorMessage } from "../util/text.js";

/** Remediation texts that name an option. The CLI has an equivalent of each that names its flag. */
const HINTS = {
  setRegion: "Set the region option, AWS_REGION or the profile's region, or pass the queue's URL or ARN.",
  tryJsonProtocol: 'Check the endpoint, or set protocol to "json".',
  tryQueryProtocol: 'Check the endpoint, or set protocol to "query".',
  readAsText: 'If the body is plain text, set format: "text".',
  setLargeBodies: "Set the queue option largeBodies.",
  setTracker: "Set the option tracker to the tracker that sent it.",
  nameDestination: "Specify the destination queue.",
};

export type Hint = keyof typeof HINTS;

export interface SqsErrorDetails {
  hint?: Hint | undefined;
  code: string;
  status?: number;
  requestId?: string;
  attempts?: number;
  retryable?: boolean;
  retryAfterMs?: number;
  maybeApplied?: boolean;
  cause?: unknown;
}

/** A request to SQS, or one entry of a batch, failed. It contains no credentials and no message body. */
export class SqsError extends Error {
  override readonly name = "SqsError";
  /** The JSON protocol's error code (in either protocol), a network error code, or a code of this library. */
  readonly code: string;
  /** 200 if SQS accepted the batch request but rejected this entry. Undefined if there was no response. */
  readonly status: number | undefined;
  readonly requestId: string | undefined;
  /** Whether a retry of the request might succeed. */
  readonly retryable: boolean;
  /** @internal The delay from the server's Retry-After header. */
  readonly retryAfterMs: number | undefined;
  /** @internal The message without its hint. */
  declare readonly baseMessage: string;
  /** Identifies the remediation at the end of the message, if it concerns an option. */
  readonly hint: Hint | undefined;
  attempts: number;
  /** Whether SQS may have applied the request despite the error, as when the response was lost. */
  maybeApplied: boolean;

  constructor(baseMessage: string, details: SqsErrorDetails) {
    const message = details.hint ? `${baseMessage} ${HINTS[details.hint]}` : baseMessage;
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    Object.defineProperty(this, "baseMessage", { value: baseMessage });
    this.hint = details.hint;
    this.code = details.code;
    this.status = details.status;
    this.requestId = details.requestId;
    this.retryable = details.retryable ?? false;
    this.retryAfterMs = details.retryAfterMs;
    this.attempts = details.attempts ?? 0;
    this.maybeApplied = details.maybeApplied ?? false;
  }
}

shareAcrossCopies(SqsError, "SqsError");

export function createClosedError(): SqsError {
  return new SqsError("This client has been closed.", { code: "ClientClosed" });
}

export function hasCode(error: unknown, code: string): error is SqsError {
  return error instanceof SqsError && error.code === code;
}

export function isAccessDenied(error: unknown): error is SqsError {
  return hasCode(error, "AccessDeniedException");
}

/** Wraps other errors, such as an invalid setting detected on first use, so that they fail the request normally. */
export function toSqsError(thrown: unknown): SqsError {
  if (thrown instanceof SqsError) return thrown;
  return new SqsError(getErrorMessage(thrown), { code: "ClientError", cause: thrown });
}
