import { SqsError } from "../../client/errors.js";
import { formatCount } from "../../util/format.js";
import { getErrorMessage } from "../../util/text.js";

export interface PartialResult {
  /** The number of messages that were deleted or moved. */
  readonly completedCount: number;
  /** The messages that a redrive copied and could not delete. Another redrive would send them again. */
  readonly undeletedIds: readonly string[];
  /** The messages that stay, although a send without a response may have copied them. */
  readonly unconfirmedIds: readonly string[];
}

/**
 * A flush or redrive ended early after it had removed or copied at least one message. If `cause` is an `SqsError`, this
 * has the same `code` and details. Otherwise `code` is "Aborted" for the signal's reason, or "CallbackFailed".
 */
export class PartialResultError extends SqsError implements PartialResult {
  readonly completedCount: number;
  readonly undeletedIds: readonly string[];
  readonly unconfirmedIds: readonly string[];

  constructor(result: PartialResult, summary: string, cause: unknown, signal?: AbortSignal) {
    const code = signal?.aborted && cause === signal.reason ? "Aborted" : "CallbackFailed";
    const [baseMessage, details] =
      cause instanceof SqsError ? [cause.baseMessage, cause] : [getErrorMessage(cause), { code }];
    super(`${baseMessage.replace(/\.?$/, ".")} ${summary}`, { ...details, cause });
    this.completedCount = result.completedCount;
    this.undeletedIds = result.undeletedIds;
    this.unconfirmedIds = result.unconfirmedIds;
  }

  /** Also matches errors from another copy of the package. `shareAcrossCopies` would break `instanceof SqsError`. */
  static override [Symbol.hasInstance](value: unknown): value is PartialResultError {
    return value instanceof SqsError && "completedCount" in value;
  }
}

/** Returns what a flush or redrive had done when it rejected with `error`, and the cause. */
export function unwrapPartialResult(error: unknown): PartialResult & { cause?: unknown } {
  if (error instanceof PartialResultError) return error;
  return { completedCount: 0, undeletedIds: [], unconfirmedIds: [], cause: error };
}

export function formatPartialResult(verb: "Deleted" | "Moved", result: PartialResult, queueName: string): string {
  const { completedCount, undeletedIds, unconfirmedIds } = result;
  const sentences = [`${verb} ${formatCount(completedCount, "message")}; any others stay in ${queueName}.`];
  if (undeletedIds.length > 0)
    sentences.push(
      `Copied but not deleted: ${formatCount(undeletedIds.length, "message")}, which another redrive would duplicate.`,
    );
  if (unconfirmedIds.length > 0)
    sentences.push(`Possibly copied, with no response from SQS: ${formatCount(unconfirmedIds.length, "message")}.`);
  return sentences.join(" ");
}
