import type { RawAttributes, SendEntry } from "../client/api.js";
import type { SqsError } from "../client/errors.js";
import type { AttributeValue } from "./attributes.js";
import type { Envelope } from "./envelope.js";
import type { BodyLocation } from "./pointer.js";
import type { JobSetKey } from "./state.js";

// Stored in dead letters, so these names can never change.
export const REASON_ATTRIBUTE = "sqs-crew.reason";
export const SOURCE_ATTRIBUTE = "sqs-crew.source";
/** The value "text" marks a plain-text body, which no queue parses as JSON. Also a stored name. */
export const FORMAT_ATTRIBUTE = "sqs-crew.format";

/** The fields of a received message, without its decoded body. */
export interface MessageFields {
  /** The ID that `send` returned. A requeue keeps it. */
  readonly id: string;
  /** SQS's ID of this copy. It differs from `id` after a requeue. */
  readonly messageId: string;
  /** The name of the queue that it was received from. */
  readonly queue: string;
  readonly queueUrl?: string | undefined;
  readonly receipt: string;
  /** The body exactly as it was sent: without its envelope and, once a large body is downloaded, not its pointer. */
  readonly text: string;
  readonly attributes: Readonly<Record<string, AttributeValue>>;
  /** The attributes with their SQS types, which `send` takes as they are. */
  readonly rawAttributes: RawAttributes;
  /** 1 on the first delivery. It continues across requeues. */
  readonly receiveCount: number;
  /** The time of the first send. */
  readonly sentAt: Date;
  /** The last value of `job.saveCheckpoint`, if an attempt has saved one. */
  readonly checkpoint: unknown;
  /** The job set and the key of a tracked job. */
  readonly jobSet?: JobSetKey | undefined;
  readonly groupId: string | undefined;
  /** The X-Ray trace header, if the sender set one. */
  readonly traceHeader: string | undefined;
  /** On a dead letter: the URL or ARN of its source queue and, if a worker moved it, the failure reason. */
  readonly deadLetter: { readonly source: string | undefined; readonly reason: string | undefined } | undefined;
  /** On a queue with an `envelope`: the metadata that wrapped the body. */
  readonly envelope?: Envelope | undefined;
  /** The S3 location of the body, if it exceeded the message size limit. */
  readonly largeBody?: BodyLocation | undefined;
}

/** A message that fails its checksum, decoding or validation has `error` instead of `body`. */
export type Message<T = unknown> = MessageFields &
  ({ readonly body: T; readonly error?: undefined } | { readonly body?: undefined; readonly error: SqsError });

/** Such a message must not be copied, because the copy would contain the corrupted text. */
export function hasChecksumMismatch(message: Message): boolean {
  return message.error?.code === "ChecksumMismatch";
}

/** An encoded message. `entry` is an error if encoding failed. */
export interface OutboundMessage {
  readonly entry: SendEntry | SqsError;
  readonly bytes: number;
  /** The group whose order must be kept: FIFO only. */
  readonly group: string | undefined;
  /** Set if the queue has a schema. Resolves to the validation error, if any. */
  readonly validation?: Promise<SqsError | undefined> | undefined;
  /** Set if `entry` is an S3 pointer. */
  readonly upload?: Upload | undefined;
}

/** The upload of a large body, which must complete before its pointer is sent. */
export interface Upload {
  readonly bytes: number;
  /** Resolves to the upload error, if any. */
  start(): Promise<SqsError | undefined>;
}
