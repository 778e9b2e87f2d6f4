import { isFifoName } from "../client/address.js";
import type { RawAttributes, RawMessage } from "../client/api.js";
import { computeAttributesMd5, computeBodyMd5, MISSING_DIGEST_ADVICE } from "../client/checksums.js";
import { SqsError } from "../client/errors.js";
import { mapValues } from "../util/collections.js";
import { getErrorMessage } from "../util/text.js";
import { decodeAttribute, normalizeAttribute } from "./attributes.js";
import { type BodyFormat, parseBody } from "./body.js";
import { isS3TestEvent, parseEnvelope } from "./envelope.js";
import type { LargeBodies } from "./large-bodies.js";
import { FORMAT_ATTRIBUTE, type Message, type MessageFields, REASON_ATTRIBUTE, SOURCE_ATTRIBUTE } from "./message.js";
import { type BodyLocation, findPointerAttribute, parsePointer, removePointerAttributes } from "./pointer.js";
import {
  computeMsUntilDue,
  formatFifoRunAtError,
  getRunAtMs,
  RUN_AT_ATTRIBUTE,
  TIME_FORMAT_DESCRIPTION,
} from "./run-at.js";
import { type CodecOptions, SchemaFailure } from "./schema.js";
import { getLatestCheckpoint, getReceiveCount, omitState, parseState, STATE_ATTRIBUTE } from "./state.js";

/** The body is still in S3. Only the caller knows when it has memory for it, so decoding does not download it. */
type ExternalMessage<T> = { kind: "external"; message: Message<T>; location: BodyLocation };

export type DecodedMessage<T> = { kind: "ready" | "invalid"; message: Message<T> } | ExternalMessage<T>;

/** A job that is not yet due, or a message that contains no job, such as S3's test event. */
export type NonRunnableMessage = { kind: "deferred"; dueAtMs: number } | { kind: "ignored" };

export interface ClassifyOptions {
  getServerEpochMs(): number;
  /** Aborts schema validation and other requests. */
  readonly closeSignal: AbortSignal;
  /** False if the source of the message supplies no MD5 digests. */
  readonly hasChecksums: boolean;
}

type MutableMessage<T> = { -readonly [Key in keyof MessageFields]: MessageFields[Key] } & {
  body: T | undefined;
  error: SqsError | undefined;
};
type MaybePromise<T> = T | Promise<T>;

const NO_ATTRIBUTES = Object.freeze({});

/** Decodes every received message: checksum, attributes, envelope, pointer, body, schema. No method throws or rejects. */
export class Decoder<T> {
  constructor(
    private readonly queueName: string,
    private readonly options: CodecOptions<T>,
    private readonly verifiesChecksums: boolean,
    private readonly getQueueUrl: () => string | undefined,
  ) {}

  /** Decodes `raw` for a caller that runs no job. With `downloadOptions`, it also downloads a body from S3. */
  async decode(raw: RawMessage, downloadOptions?: { signal: AbortSignal | undefined }): Promise<Message<T>> {
    const decoded = await this.#decodeBody(this.#decodeFields(raw, true), undefined);
    if (decoded.kind !== "external" || !downloadOptions) return decoded.message;
    return (await this.download(decoded, downloadOptions.signal)).message;
  }

  /** Decodes `raw` as a job. It returns a promise only if the queue has a schema. */
  classify(raw: RawMessage, options: ClassifyOptions): NonRunnableMessage | MaybePromise<DecodedMessage<T>> {
    const message = this.#decodeFields(raw, options.hasChecksums);
    const dueAtMs = message.error ? 0 : this.#getDueAtMs(raw);
    if (Number.isNaN(dueAtMs)) {
      // A job with an unparsable `runAt` might not be due, so it must not run.
      message.error = createInvalidError(`the attribute ${RUN_AT_ATTRIBUTE} must be ${TIME_FORMAT_DESCRIPTION}`);
    } else if (dueAtMs > 0 && computeMsUntilDue(raw, dueAtMs, options.getServerEpochMs()) > 0) {
      if (!isFifoName(this.queueName)) return { kind: "deferred", dueAtMs };
      message.error = createInvalidError(formatFifoRunAtError(dueAtMs));
    }
    if (this.options.envelope === "s3" && isS3TestEvent(raw.Body)) return { kind: "ignored" };
    return this.#decodeBody(message, options.closeSignal);
  }

  /** Returns the epoch time before which the job must not run: 0 if there is none, and NaN if its `runAt` is invalid. */
  #getDueAtMs(raw: RawMessage): number {
    const runAtMs = getRunAtMs(raw.MessageAttributes);
    return Math.max(runAtMs === 0 ? this.#getEnvelopeRunAtMs(raw.Body) : runAtMs, parseState(raw)?.dueAt ?? 0);
  }

  /** A copy of such a message would have a valid digest, and so would hide the corruption. */
  isCorrupt(raw: RawMessage): boolean {
    return this.verifiesChecksums && !hasValidChecksums(raw);
  }

  /** Resolves to a new message, so that `external` does not retain the body. */
  async download(external: ExternalMessage<T>, signal?: AbortSignal): Promise<DecodedMessage<T>> {
    const message: MutableMessage<T> = { ...external.message, body: undefined, error: undefined };
    try {
      const text = await (this.options.largeBodies as LargeBodies).download(external.location, signal);
      if (typeof text !== "string") return toInvalid(message, createInvalidError(text.invalidReason));
      message.text = text;
    } catch (cause) {
      return toInvalid(message, createRetryableError(cause));
    }
    // A handler may forward the attributes with another body, which is not a pointer.
    setAttributes(message, removePointerAttributes(message.rawAttributes));
    const decoded = await this.#decodeBody(message, signal);
    return decoded.kind === "external" ? this.download(decoded, signal) : decoded;
  }

  #getEnvelopeRunAtMs(text: string): number {
    const { envelope } = this.options;
    if (!envelope || !text.includes(RUN_AT_ATTRIBUTE)) return 0;
    try {
      return getRunAtMs(parseEnvelope(text, envelope).attributes);
    } catch {
      // `#decodeBody` reports the invalid envelope.
      return 0;
    }
  }

  #decodeFields(raw: RawMessage, hasChecksums: boolean): MutableMessage<T> {
    const message = readFields<T>(this.queueName, this.getQueueUrl(), raw);
    if (hasChecksums && this.isCorrupt(raw)) {
      const problem = raw.MD5OfBody
        ? "The message does not match its MD5 digest."
        : `The message has no MD5 digest. ${MISSING_DIGEST_ADVICE}`;
      message.error = new SqsError(problem, { code: "ChecksumMismatch" });
    }
    return message;
  }

  #decodeBody(message: MutableMessage<T>, signal: AbortSignal | undefined): MaybePromise<DecodedMessage<T>> {
    if (message.error) return toInvalid(message, message.error);
    const { format, schema, envelope } = this.options;
    try {
      const location = envelope || message.rawAttributes !== NO_ATTRIBUTES ? this.#unwrap(message) : undefined;
      if (location) return this.#toExternal(message, location);
      // `sqs-crew.format` describes the outer text, and not a body that was extracted from an event.
      const value = parseBody(message.text, envelope && envelope !== "sns" ? format : getBodyFormat(message, format));
      if (!schema) return toReady(message, value as T);
      return schema.validate(value, signal).then(
        (body) => toReady(message, body),
        (cause) => toInvalid(message, createDecodeError(cause)),
      );
    } catch (cause) {
      return toInvalid(message, createDecodeError(cause));
    }
  }

  /** Removes the envelope, and returns the body's S3 location, if any. A pointer can replace an envelope, or be inside SNS's. */
  #unwrap(message: MutableMessage<T>): BodyLocation | undefined {
    const { envelope: kind, largeBodies } = this.options;
    const findMarker = (): string | undefined =>
      largeBodies === false ? undefined : findPointerAttribute(message.rawAttributes);
    if (kind && !message.envelope && !(findMarker() && parsePointer(message.text))) {
      const { text, envelope, attributes } = parseEnvelope(message.text, kind);
      message.text = text;
      message.envelope = envelope;
      if (attributes) setAttributes(message, { ...omitState(attributes), ...message.rawAttributes });
      message.traceHeader ??= attributes?.AWSTraceHeader?.StringValue;
    }
    const marker = findMarker();
    const location = marker ? parsePointer(message.text) : undefined;
    // Otherwise the pointer itself would run as the job, and be deleted.
    if (marker && !location)
      throw new TypeError(`the attribute ${marker} marks a pointer to S3, but the body has no s3BucketName and s3Key`);
    return location;
  }

  #toExternal(message: MutableMessage<T>, location: BodyLocation): DecodedMessage<T> {
    message.largeBody = location;
    if (!this.options.largeBodies) {
      const details = { code: "InvalidMessage", hint: "setLargeBodies" } as const;
      return toInvalid(message, new SqsError("Invalid message: it only points to a body in S3.", details));
    }
    // For the callers that display the message without its body.
    message.error = new SqsError("The body is in S3, and was not downloaded.", { code: "NotDownloaded" });
    return { kind: "external", message: message as Message<T>, location };
  }
}

function toReady<T>(message: MutableMessage<T>, body: T): DecodedMessage<T> {
  message.body = body;
  return { kind: "ready", message: message as Message<T> };
}

function toInvalid<T>(message: MutableMessage<T>, error: SqsError): DecodedMessage<T> {
  message.error = error;
  return { kind: "invalid", message: message as Message<T> };
}

function setAttributes(message: MutableMessage<unknown>, rawAttributes: RawAttributes): void {
  message.rawAttributes = rawAttributes;
  message.attributes = mapValues(rawAttributes, decodeAttribute);
}

/** `sqs-crew.format: "text"` on a message overrides `queueFormat`. */
export function getBodyFormat({ attributes }: MessageFields, queueFormat: BodyFormat): BodyFormat {
  return attributes[FORMAT_ATTRIBUTE] === "text" ? "text" : queueFormat;
}

function createDecodeError(cause: unknown): SqsError {
  return cause instanceof SchemaFailure
    ? createRetryableError(cause)
    : createInvalidError(getErrorMessage(cause), cause);
}

function createRetryableError(cause: unknown): SqsError {
  const details = { code: "DecodeFailed", retryable: true, cause };
  return new SqsError(`Cannot decode the message now: ${getErrorMessage(cause)}.`, details);
}

function createInvalidError(reason: string, cause?: unknown): SqsError {
  const hint = cause instanceof SyntaxError ? "readAsText" : undefined;
  return new SqsError(`Invalid message: ${reason}.`, { code: "InvalidMessage", hint, cause });
}

function getUserAttributes({ MessageAttributes: attributes }: RawMessage): RawAttributes | undefined {
  if (!attributes?.[STATE_ATTRIBUTE]) return attributes;
  return Object.keys(attributes).length > 1 ? omitState(attributes) : undefined;
}

function readFields<T>(queue: string, queueUrl: string | undefined, raw: RawMessage): MutableMessage<T> {
  const systemAttributes = raw.Attributes ?? {};
  const state = parseState(raw);
  const attributes = getUserAttributes(raw);
  const rawAttributes: RawAttributes = attributes ? mapValues(attributes, normalizeAttribute) : NO_ATTRIBUTES;
  const redriveSourceArn = systemAttributes.DeadLetterQueueSourceArn;
  const source = redriveSourceArn ?? rawAttributes[SOURCE_ATTRIBUTE]?.StringValue;
  // SQS records no reason, so a reason on a message that SQS moved is from an earlier failure.
  const reason = redriveSourceArn ? undefined : rawAttributes[REASON_ATTRIBUTE]?.StringValue;
  return {
    id: state?.id ?? raw.MessageId,
    messageId: raw.MessageId,
    queue,
    queueUrl,
    receipt: raw.ReceiptHandle,
    text: raw.Body,
    body: undefined,
    error: undefined,
    attributes: attributes ? mapValues(attributes, decodeAttribute) : NO_ATTRIBUTES,
    rawAttributes,
    receiveCount: (state?.receives ?? 0) + getReceiveCount(raw),
    sentAt: new Date(state?.sentAt ?? Number(systemAttributes.SentTimestamp)),
    checkpoint: state?.checkpoint === undefined ? undefined : getLatestCheckpoint(raw, undefined),
    jobSet: state?.jobSet,
    groupId: systemAttributes.MessageGroupId,
    traceHeader: systemAttributes.AWSTraceHeader,
    deadLetter: source || reason ? { source, reason } : undefined,
    envelope: undefined,
    largeBody: undefined,
  };
}

function hasValidChecksums(raw: RawMessage): boolean {
  if (computeBodyMd5(raw.Body) !== raw.MD5OfBody) return false;
  if (!raw.MessageAttributes) return true;
  return computeAttributesMd5(raw.MessageAttributes) === (raw.MD5OfMessageAttributes ?? undefined);
}
