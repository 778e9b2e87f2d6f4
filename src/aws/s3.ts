// The entry "sqs-crew/s3": large bodies in a bucket, through the user's own S3 client.

import { randomUUID } from "node:crypto";
import type { Readable } from "node:stream";
import { DeleteObjectCommand, GetObjectCommand, PutObjectCommand, type S3Client } from "@aws-sdk/client-s3";
import { MAX_MESSAGE_BYTES, MAX_VISIBILITY_SECONDS, MIN_SIZE_LIMIT_BYTES } from "../client/limits.js";
import type { LargeBodies } from "../message/large-bodies.js";
import type { BodyLocation } from "../message/pointer.js";
import { systemClock, withDeadline } from "../util/clock.js";
import { isError } from "../util/errors.js";
import {
  assertKnownKeys,
  createOptionError,
  validateBoolean,
  validateInteger,
  validateNumber,
  validateOptional,
} from "../util/options.js";
import { Semaphore } from "../util/semaphore.js";
import { readWithLimit } from "../util/streams.js";
import { escapeControlCharacters, formatClause, getErrorMessage, truncateText } from "../util/text.js";
import { isServiceClient } from "./client.js";

export interface S3BodiesOptions {
  /** The caller destroys it. */
  client: S3Client;
  /** Where bodies are written, and read from. */
  bucket: string;
  /** Other buckets that a pointer may reference. */
  otherBuckets?: readonly string[] | undefined;
  /** The prefix of each new key, for a lifecycle rule to match. Default "sqs-crew/". */
  prefix?: string | undefined;
  /** The largest body to send or download. Default 32 MiB, and at most 256 MiB. */
  maxBytes?: number | undefined;
  /** The size above which a message goes through S3. Default: the queue's MaximumMessageSize. */
  maxMessageBytes?: number | undefined;
  /** Deletes the object once its job has succeeded and its message is deleted. Default false. */
  deleteAfterSuccess?: boolean | undefined;
  /** The timeout of one upload or download, with the client's retries. Default 60. */
  timeoutSeconds?: number | undefined;
}

type Download = Awaited<ReturnType<LargeBodies["download"]>>;

const DEFAULT_MAX_BYTES = 32 * 2 ** 20;
/** Half of the longest string that Node can hold. */
const HIGHEST_MAX_BYTES = 256 * 2 ** 20;
const MAX_CONCURRENT_UPLOADS = 16;
const UTF8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
/** A proxy may resolve these segments to a path outside the bucket. */
const PARENT_SEGMENT = /(^|\/)\.\.(\/|$)/;

/** For a queue's `largeBodies`: a message that would not fit in SQS is sent as a pointer to an object in `bucket`. */
export function s3Bodies(options: S3BodiesOptions): LargeBodies {
  // biome-ignore format: one list
  assertKnownKeys("s3Bodies option", options, ["client", "bucket", "otherBuckets", "prefix", "maxBytes", "maxMessageBytes", "deleteAfterSuccess", "timeoutSeconds"]);
  return new S3Bodies(options);
}

class S3Bodies implements LargeBodies {
  readonly maxBytes: number;
  readonly maxMessageBytes: number | undefined;
  readonly deleteAfterSuccess: boolean;
  readonly #client: S3Client;
  readonly #bucket: string;
  readonly #readableBuckets: ReadonlySet<string>;
  readonly #prefix: string;
  readonly #timeoutMs: number;
  readonly #uploads = new Semaphore(MAX_CONCURRENT_UPLOADS);

  constructor(options: S3BodiesOptions) {
    const { client, bucket, otherBuckets = [], prefix = "sqs-crew/", timeoutSeconds = 60 } = options;
    const { maxBytes = DEFAULT_MAX_BYTES, maxMessageBytes, deleteAfterSuccess = false } = options;
    const createError = (option: string, rule: string, value: unknown): Error =>
      createOptionError({ option: `largeBodies${option}`, rule, value }, TypeError);
    if (!isServiceClient("S3", client)) throw new TypeError("s3Bodies needs a client, such as new S3Client()");
    if (!Array.isArray(otherBuckets)) throw createError(".otherBuckets", "must be an array of names", otherBuckets);
    for (const name of [bucket, ...otherBuckets]) {
      if (typeof name !== "string" || !/^[\w.-]+$/.test(name))
        throw createError("", "needs a bucket's bare name", name);
    }
    if (typeof prefix !== "string" || PARENT_SEGMENT.test(prefix)) {
      throw createError(".prefix", 'must be a string, with no ".." between slashes', prefix);
    }
    this.maxBytes = validateInteger("largeBodies.maxBytes", maxBytes, 1, HIGHEST_MAX_BYTES);
    this.maxMessageBytes = validateOptional(
      validateInteger,
      "largeBodies.maxMessageBytes",
      maxMessageBytes,
      MIN_SIZE_LIMIT_BYTES,
      MAX_MESSAGE_BYTES,
    );
    this.deleteAfterSuccess = validateBoolean("largeBodies.deleteAfterSuccess", deleteAfterSuccess);
    this.#timeoutMs =
      validateNumber("largeBodies.timeoutSeconds", timeoutSeconds, 0.001, MAX_VISIBILITY_SECONDS) * 1000;
    this.#client = client;
    this.#bucket = bucket;
    this.#readableBuckets = new Set([bucket, ...otherBuckets]);
    this.#prefix = prefix;
  }

  createLocation(): BodyLocation {
    return { bucket: this.#bucket, key: this.#prefix + randomUUID() };
  }

  async upload(location: BodyLocation, text: string, signal?: AbortSignal): Promise<void> {
    const putObject = (abortSignal: AbortSignal): Promise<unknown> =>
      this.#client.send(new PutObjectCommand({ ...toObjectInput(location), Body: Buffer.from(text) }), { abortSignal });
    await this.#uploads.run(() => this.#callWithTimeout("upload", location, putObject, signal));
  }

  async download(location: BodyLocation, signal?: AbortSignal): Promise<Download> {
    const { bucket, key } = location;
    if (!this.#readableBuckets.has(bucket))
      return createInvalidResult(location, "is in a bucket that is neither bucket nor in otherBuckets");
    if (key === "" || PARENT_SEGMENT.test(key))
      return createInvalidResult(location, 'has an empty key, or one with ".."');
    return this.#callWithTimeout("download", location, (abortSignal) => this.#getObject(location, abortSignal), signal);
  }

  async delete(location: BodyLocation): Promise<void> {
    await this.#callWithTimeout("delete", location, (abortSignal) =>
      this.#client.send(new DeleteObjectCommand(toObjectInput(location)), { abortSignal }),
    );
  }

  async #getObject(location: BodyLocation, abortSignal: AbortSignal): Promise<Download> {
    const command = new GetObjectCommand(toObjectInput(location));
    const response = await this.#client.send(command, { abortSignal }).catch((error) => {
      if (error.name !== "NoSuchKey") throw error;
    });
    if (!response)
      return createInvalidResult(location, "does not exist: it has expired, or was deleted after a copy of this job");
    const body = response.Body as Readable;
    const bytes = (response.ContentLength ?? 0) <= this.maxBytes && (await readWithLimit(body, this.maxBytes));
    if (!bytes) {
      body.destroy();
      return createInvalidResult(location, `is over the limit of ${this.maxBytes} bytes for large bodies`);
    }
    try {
      return UTF8.decode(bytes);
    } catch {
      return createInvalidResult(location, "is not UTF-8 text");
    }
  }

  /** AWS's client has no default timeout. */
  async #callWithTimeout<T>(
    operation: string,
    location: BodyLocation,
    request: (abortSignal: AbortSignal) => Promise<T>,
    signal?: AbortSignal,
  ): Promise<T> {
    const controller = new AbortController();
    try {
      return await withDeadline(systemClock, this.#timeoutMs, () => request(controller.signal), signal);
    } catch (error) {
      const name = isError(error) && error.name !== "Error" ? ` (${error.name})` : "";
      const reason = formatClause(getErrorMessage(error), 400);
      // Omits the client's error as `cause`, because it can quote the signed request with its session token.
      throw new Error(`the ${operation} of ${formatS3Url(location)} failed${name}: ${reason}`);
    } finally {
      // Frees the socket of an unfinished request. A finished one no longer listens to the signal.
      controller.abort();
    }
  }
}

function toObjectInput({ bucket, key }: BodyLocation): { Bucket: string; Key: string } {
  return { Bucket: bucket, Key: key };
}

function createInvalidResult(location: BodyLocation, description: string): Download {
  return { invalidReason: `its body, ${formatS3Url(location)}, ${description}` };
}

function formatS3Url({ bucket, key }: BodyLocation): string {
  return escapeControlCharacters(truncateText(`s3://${bucket}/${key}`, 300));
}
