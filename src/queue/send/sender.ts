import { randomUUID } from "node:crypto";
import type { SendEntry, SendResult } from "../../client/api.js";
import { computeAttributesMd5, computeBodyMd5, MISSING_DIGEST_ADVICE } from "../../client/checksums.js";
import { SqsError, toSqsError } from "../../client/errors.js";
import type { QueueClient } from "../../client/queue-client.js";
import { finalizeEntries, needsFinalization } from "../../message/finalize.js";
import { getContentDeduplicationId } from "../../message/large-bodies.js";

type Outcomes = readonly (SendResult | SqsError)[];

const TOO_LONG_CODES = ["BatchRequestTooLong", "Http413"];

/** Sends one batch of entries. The outcome of each is a message ID or an error. */
export class Sender {
  constructor(
    readonly queueClient: QueueClient,
    /** After an abort, no request is started or retried. One in flight completes, so that its outcome is known. */
    private readonly signal?: AbortSignal,
  ) {}

  /** Never rejects. */
  send(entries: readonly SendEntry[]): Promise<(string | SqsError)[]> {
    const outcomes = this.#sendBatch(entries);
    for (const listener of this.queueClient.client.sendListeners) listener(this.queueClient.name, outcomes);
    return outcomes;
  }

  async #sendBatch(entries: readonly SendEntry[]): Promise<(string | SqsError)[]> {
    if (entries.some(needsFinalization)) await finalizeEntries(entries, this.queueClient);
    const outcomes = await (this.queueClient.isFifo ? this.#sendInOrder(entries) : this.#callBatch(entries));
    if (outcomes.every(isTooLong)) return this.#sendInHalves(entries, outcomes);
    return outcomes.map((outcome, index) =>
      outcome instanceof SqsError ? outcome : this.#verifyChecksums(entries[index] as SendEntry, outcome),
    );
  }

  /** A compatible server or a proxy may have a lower request size limit than SQS. */
  async #sendInHalves(entries: readonly SendEntry[], batchErrors: readonly SqsError[]): Promise<(string | SqsError)[]> {
    if (entries.length <= 1) return batchErrors.map(toEntryTooLongError);
    const outcomes = new Map<SendEntry, string | SqsError>();
    const middle = Math.ceil(entries.length / 2);
    for (const half of [entries.slice(0, middle), entries.slice(middle)]) {
      const failed = this.queueClient.isFifo ? entries.filter((entry) => outcomes.get(entry) instanceof SqsError) : [];
      const sendable = half.filter((entry) => !failed.some((other) => other.MessageGroupId === entry.MessageGroupId));
      const results = sendable.length > 0 ? await this.#sendBatch(sendable) : [];
      for (const entry of half) outcomes.set(entry, results[sendable.indexOf(entry)] ?? createBlockedError());
    }
    return entries.map((entry, index) => {
      const outcome = outcomes.get(entry) as string | SqsError;
      // An attempt before the batch was rejected may have succeeded.
      if (outcome instanceof SqsError && batchErrors[index]?.maybeApplied) outcome.maybeApplied = true;
      return outcome;
    });
  }

  async #sendInOrder(entries: readonly SendEntry[]): Promise<Outcomes> {
    try {
      await this.#ensureDeduplicationIds(entries);
    } catch (error) {
      return entries.map(() => toSqsError(error));
    }
    const isSameGroup = (a: number, b: number): boolean => entries[a]?.MessageGroupId === entries[b]?.MessageGroupId;
    const hasLaterSuccess = (index: number, outcomes: Outcomes): boolean =>
      outcomes.some(
        (outcome, otherIndex) => otherIndex > index && isSameGroup(otherIndex, index) && !(outcome instanceof SqsError),
      );
    const isFinalFailure = (index: number, outcomes: Outcomes): boolean =>
      outcomes[index] instanceof SqsError && (!outcomes[index].retryable || hasLaterSuccess(index, outcomes));
    // Do not retry an entry if that would reorder its FIFO group.
    const mayResend = (index: number, outcomes: Outcomes): boolean =>
      !outcomes.some(
        (_, otherIndex) =>
          otherIndex <= index && isSameGroup(otherIndex, index) && isFinalFailure(otherIndex, outcomes),
      );
    const outcomes = await this.#callBatch(entries, mayResend);
    return outcomes.map((outcome, index) =>
      outcome instanceof SqsError && hasLaterSuccess(index, outcomes) ? createOrderBrokenError(outcome) : outcome,
    );
  }

  #callBatch(
    entries: readonly SendEntry[],
    canRetry?: (index: number, outcomes: Outcomes) => boolean,
  ): Outcomes | Promise<Outcomes> {
    if (!this.signal?.aborted) return this.queueClient.callBatch("SendMessageBatch", entries, canRetry, this.signal);
    return entries.map(() => new SqsError("Not sent: the send was aborted.", { code: "Aborted" }));
  }

  async #ensureDeduplicationIds(entries: readonly SendEntry[]): Promise<void> {
    const entriesWithoutId = entries.filter((entry) => entry.MessageDeduplicationId === undefined);
    if (entriesWithoutId.length === 0) return;
    // If the attribute is unreadable, a random ID can cause a duplicate, but never a lost message.
    const isContentBased = (await this.queueClient.getAttribute("ContentBasedDeduplication")) === "true";
    for (const entry of entriesWithoutId)
      entry.MessageDeduplicationId = isContentBased ? getContentDeduplicationId(entry) : randomUUID();
  }

  #verifyChecksums(entry: SendEntry, result: SendResult): string | SqsError {
    const isIntact =
      !this.queueClient.client.checksums ||
      (computeBodyMd5(entry.MessageBody) === result.MD5OfMessageBody &&
        (!entry.MessageAttributes || computeAttributesMd5(entry.MessageAttributes) === result.MD5OfMessageAttributes));
    if (isIntact) return result.MessageId;
    // No retry: SQS has stored the message, and a second copy would not replace it.
    const problem = result.MD5OfMessageBody
      ? `SQS accepted message ${result.MessageId}, but its MD5 digest does not match the message sent.`
      : `The response has no MD5 digest for message ${result.MessageId}. ${MISSING_DIGEST_ADVICE}`;
    return new SqsError(problem, { code: "ChecksumMismatch", status: 200, attempts: 1, maybeApplied: true });
  }
}

function isTooLong(outcome: SendResult | SqsError): outcome is SqsError {
  return outcome instanceof SqsError && TOO_LONG_CODES.includes(outcome.code);
}

/** Mimics SQS's error for an entry over the queue's size limit, so that only this message fails. */
function toEntryTooLongError(cause: SqsError): SqsError {
  const { requestId, attempts, maybeApplied } = cause;
  const details = { code: "InvalidParameterValueException", status: 200, requestId, attempts, maybeApplied, cause };
  return new SqsError(`The message exceeds this server's size limit. ${cause.message}`, details);
}

function createBlockedError(): SqsError {
  return new SqsError("Not sent: an earlier message of the same FIFO group failed.", { code: "NotSent" });
}

function createOrderBrokenError(cause: SqsError): SqsError {
  const { status, attempts, maybeApplied } = cause;
  return new SqsError(
    `SQS rejected this message but accepted later ones of its FIFO group, so a retry would be out of order. ${cause.message}`,
    { code: "OrderBroken", status, attempts, maybeApplied, cause },
  );
}
