// Bodies that exceed the message size limit, and are stored in S3.

import { hash } from "node:crypto";
import type { SendEntry } from "../client/api.js";
import { SqsError, toSqsError } from "../client/errors.js";
import { LEGACY_MAX_MESSAGE_BYTES, MAX_ATTRIBUTES, MAX_MESSAGE_BYTES, MIN_SIZE_LIMIT_BYTES } from "../client/limits.js";
import type { QueueClient } from "../client/queue-client.js";
import { getErrorMessage } from "../util/text.js";
import { computeMessageBytes } from "./attributes.js";
import type { Message, Upload } from "./message.js";
import { type BodyLocation, serializePointer } from "./pointer.js";

/** Created by `s3Bodies`, from "sqs-crew/s3". Each method has a timeout. */
export interface LargeBodies {
  readonly maxBytes: number;
  /** If undefined, the queue's MaximumMessageSize applies. */
  readonly maxMessageBytes: number | undefined;
  readonly deleteAfterSuccess: boolean;
  createLocation(): BodyLocation;
  upload(location: BodyLocation, text: string, signal?: AbortSignal): Promise<void>;
  /** Resolves to `invalidReason` if the pointer or its object is invalid, and rejects on any other error. */
  download(location: BodyLocation, signal?: AbortSignal): Promise<string | { invalidReason: string }>;
  delete(location: BodyLocation): Promise<void>;
}

/** A symbol, so that it is not serialized. */
const CONTENT_ID = Symbol("content id");

type PointerEntry = SendEntry & { [CONTENT_ID]?: () => string };

type OffloadedMessage = { entry: SendEntry; bytes: number; upload: Upload };

/** Returns undefined if `entry`, of `bytes`, is known to fit in the queue. Throws if it cannot be offloaded. */
export function offloadIfOversized(
  entry: SendEntry,
  bytes: number,
  store: LargeBodies,
  queueClient: QueueClient,
  signal: AbortSignal | undefined,
): OffloadedMessage | undefined {
  const { maxMessageBytes } = store;
  if (bytes <= (maxMessageBytes ?? MIN_SIZE_LIMIT_BYTES)) return undefined;
  if (maxMessageBytes || bytes > MAX_MESSAGE_BYTES)
    return offload(entry, store, maxMessageBytes ?? MAX_MESSAGE_BYTES, signal);
  // Reading the limit is asynchronous, so the upload step decides, and replaces the body in `entry`.
  const offloadAbove = (limitBytes: number): ReturnType<Upload["start"]> | undefined => {
    if (bytes <= limitBytes) return undefined;
    const pointer = offload(entry, store, limitBytes, signal);
    Object.assign(entry, pointer.entry);
    return pointer.upload.start();
  };
  const start: Upload["start"] = () =>
    queueClient
      .getAttribute("MaximumMessageSize")
      .then(
        (limit) =>
          Promise.try(offloadAbove, Number(limit) || LEGACY_MAX_MESSAGE_BYTES).catch((cause) =>
            createOffloadError("InvalidMessage", cause),
          ),
        toSqsError,
      );
  return { entry, bytes, upload: { bytes: 0, start } };
}

/** Returns the pointer entry for `original`, and the upload that must precede it. Throws if either exceeds a limit. */
function offload(
  original: SendEntry,
  store: LargeBodies,
  limitBytes: number,
  signal: AbortSignal | undefined,
): OffloadedMessage {
  const text = original.MessageBody;
  const bodyBytes = Buffer.byteLength(text);
  if (bodyBytes > store.maxBytes) {
    throw new RangeError(
      `the body has ${bodyBytes} bytes, and the limit for large bodies (maxBytes) is ${store.maxBytes}`,
    );
  }
  const location = store.createLocation();
  const pointer = serializePointer(location, bodyBytes, original.MessageAttributes);
  if (Object.keys(pointer.MessageAttributes).length > MAX_ATTRIBUTES) {
    throw new RangeError(
      `attributes has ${MAX_ATTRIBUTES} entries; the limit is ${MAX_ATTRIBUTES - 1} with largeBodies, which adds ExtendedPayloadSize`,
    );
  }
  const bytes = computeMessageBytes(pointer.MessageBody, pointer.MessageAttributes);
  if (bytes > limitBytes) {
    throw new RangeError(`the attributes and the pointer have ${bytes} bytes, and maxMessageBytes is ${limitBytes}`);
  }
  const entry: PointerEntry = { ...original, ...pointer, [CONTENT_ID]: () => hash("sha256", text) };
  const start = (): Promise<SqsError | undefined> =>
    store.upload(location, text, signal).then(
      () => undefined,
      (cause) => createOffloadError("UploadFailed", cause),
    );
  return { entry, bytes, upload: { bytes: bodyBytes, start } };
}

function createOffloadError(code: "InvalidMessage" | "UploadFailed", cause: unknown): SqsError {
  return new SqsError(`Not sent: ${getErrorMessage(cause)}.`, { code, retryable: code === "UploadFailed", cause });
}

/** Pointers are unique, so content-based deduplication needs the ID that SQS would have computed from the body. */
export function getContentDeduplicationId(entry: PointerEntry): string | undefined {
  return entry[CONTENT_ID]?.();
}

/** Returns the object to delete after `message`. SNS may have delivered the same pointer to other queues, so its object stays. */
export function getDeletableObject(message: Message, store: LargeBodies | undefined): BodyLocation | undefined {
  return store?.deleteAfterSuccess && !message.envelope?.sns ? message.largeBody : undefined;
}
