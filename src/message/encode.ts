import type { RawAttribute, SendEntry } from "../client/api.js";
import { SqsError } from "../client/errors.js";
import {
  getInvocationTrace,
  INVOCATION_TRACE,
  isLambda,
  setTraceAttribute,
  type TracedEntry,
} from "../client/lambda-trace.js";
import { MAX_ATTRIBUTES, MAX_DELAY_SECONDS, MAX_MESSAGE_BYTES } from "../client/limits.js";
import { getOtelApi, SENDER_CONTEXT } from "../client/otel-globals.js";
import type { QueueClient } from "../client/queue-client.js";
import { assertNotPromise, invokeSafely } from "../util/callbacks.js";
import type { Log } from "../util/log.js";
import { assertKnownKeys, createOptionError, validateInteger } from "../util/options.js";
import { getErrorMessage } from "../util/text.js";
import { assertPlainObject, computeMessageBytes, encodeAttributes, type SendAttributes } from "./attributes.js";
import { parseBody, serializeBody } from "./body.js";
import { type EncodedEntry, FINALIZATION } from "./finalize.js";
import { offloadIfOversized } from "./large-bodies.js";
import { FORMAT_ATTRIBUTE, type OutboundMessage } from "./message.js";
import { formatFifoRunAtError, getRunAtMs, type Moment, RUN_AT_ATTRIBUTE, serializeRunAt } from "./run-at.js";
import { type CodecOptions, SchemaFailure } from "./schema.js";
import { createStateAttribute, type JobSetReference, STATE_ATTRIBUTE } from "./state.js";

export interface SendOptions {
  /** 0 to 900. FIFO queues do not support a per-message delay. */
  delaySeconds?: number | undefined;
  /** The job's earliest start time, with no upper limit. Not supported with `delaySeconds` or on a FIFO queue. */
  runAt?: Moment | undefined;
  attributes?: SendAttributes | undefined;
  /** On a FIFO queue, the group whose order is kept (required). On a standard queue, the tenant for fair delivery. */
  groupId?: string | undefined;
  /** FIFO only. Default: a random id, unless the queue deduplicates by content. */
  deduplicationId?: string | undefined;
}

/** An outbound message before encoding. `beforeSend` may modify it. */
export interface Draft<T> extends SendOptions {
  /** The queue's name. */
  readonly queue: string;
  body: T;
  attributes: Record<string, SendAttributes[string]>;
  /** @internal Set for `afterSend`, if the queue has been resolved. */
  queueUrl?: string | undefined;
  /** @internal Sent as the system attribute `AWSTraceHeader`. */
  traceHeader?: string | undefined;
  /** @internal The attributes to omit if they exceed the queue's MaximumMessageSize, in descending priority. */
  optionalAttributes?: string[] | undefined;
}

export type SendOutcome = { id: string; error?: undefined } | { id?: undefined; error: SqsError };

export interface SendHooks<T> {
  /** Runs before each message is validated. It must not be async. If it throws, that message fails and is not sent. */
  beforeSend?(draft: Draft<T>): void;
  /** Runs once per draft, when its outcome is known. If it throws, the outcome is unaffected. */
  afterSend?(draft: Draft<T>, outcome: SendOutcome): void;
}

export interface EncodedMessage<T> extends OutboundMessage {
  readonly draft: Draft<T> | undefined;
}

const FIFO_ID_PATTERN = /^[\x21-\x7e]{1,128}$/;
const SEND_OPTIONS = ["delaySeconds", "runAt", "attributes", "groupId", "deduplicationId"] as const;
const NO_OPTIONS: SendOptions = {};

/** Converts a body and its options to a valid batch entry: hooks, serialization, validation, S3 offload, schema. */
export class Encoder<T> {
  readonly log: Log;
  readonly #isFifo: boolean;
  readonly #isLambda = isLambda();

  constructor(
    private readonly queueClient: QueueClient,
    private readonly codec: CodecOptions<unknown>,
    private readonly hooks: SendHooks<T>,
  ) {
    this.#isFifo = queueClient.isFifo;
    this.log = queueClient.client.log;
  }

  /** Never throws: an invalid message has an error as its `entry`. `signal` aborts the schema validation or upload. */
  encode(
    body: T,
    sendOptions: SendOptions = NO_OPTIONS,
    signal?: AbortSignal,
    jobSet?: JobSetReference,
  ): EncodedMessage<T> {
    const { format, schema, envelope, largeBodies } = this.codec;
    const { beforeSend, afterSend } = this.hooks;
    const draft: Draft<T> | undefined =
      beforeSend || afterSend
        ? { ...sendOptions, queue: this.queueClient.name, body, attributes: { ...sendOptions?.attributes } }
        : undefined;
    const options = draft ?? sendOptions;
    try {
      if (envelope) throw new TypeError(`send is not supported on a queue with envelope: "${envelope}"`);
      assertKnownKeys("send option", sendOptions, SEND_OPTIONS);
      // The spread into `draft` would hide a non-plain object.
      if (draft) assertPlainObject(sendOptions.attributes);
      assertNotPromise(body, "the body is a promise; await it first");
      // So that a hook that fills the remaining attributes counts it. `encodeAttributes` removes it again.
      if (draft && jobSet) Object.assign(draft.attributes, createStateAttribute({ jobSet }));
      if (draft) this.#runBeforeSend(draft);
      const text = serializeBody(draft ? draft.body : body, format);
      const scheduled = options.runAt === undefined ? options : this.#applyRunAt(options, options.runAt);
      const entry = toEntry(text, format === "json" ? removeTextMarker(scheduled) : scheduled, this.#isFifo);
      if (jobSet) addJobSet(entry, jobSet);
      if (this.#isFifo) this.#assertDue(entry);
      if (this.#isLambda) entry[INVOCATION_TRACE] = getInvocationTrace();
      if (this.queueClient.client.hasSdkClient) entry[SENDER_CONTEXT] = getOtelApi()?.context?.active();
      if (draft?.traceHeader) setTraceAttribute(entry, draft.traceHeader);
      if (options.runAt !== undefined || draft?.optionalAttributes) {
        const runAtMs = options.runAt && getRunAtMs(entry.MessageAttributes);
        entry[FINALIZATION] = { runAtMs, optionalAttributes: draft?.optionalAttributes };
      }
      const bytes = computeMessageBytes(entry.MessageBody, entry.MessageAttributes);
      const pointer = largeBodies && offloadIfOversized(entry, bytes, largeBodies, this.queueClient, signal);
      if (!pointer && bytes > MAX_MESSAGE_BYTES) {
        throw new RangeError(`the message has ${bytes} bytes; the limit without largeBodies is ${MAX_MESSAGE_BYTES}`);
      }
      // Validate the parsed text, which is the value that a worker's schema will receive.
      const validation = schema?.validate(parseBody(text, format), signal).then(() => undefined, createNotSentError);
      const group = this.#getGroup(options);
      return pointer ? { draft, group, validation, ...pointer } : { draft, group, bytes, entry, validation };
    } catch (error) {
      return this.createRejectedMessage(error, options, draft);
    }
  }

  createRejectedMessage(cause: unknown, options?: SendOptions, draft?: Draft<T>): EncodedMessage<T> {
    return { draft, group: this.#getGroup(options), bytes: 0, entry: createNotSentError(cause) };
  }

  runAfterSendHook({ draft }: EncodedMessage<T>, outcome: string | SqsError): void {
    if (!draft) return;
    draft.queueUrl = this.queueClient.knownUrl;
    const result = typeof outcome === "string" ? { id: outcome } : { error: outcome };
    invokeSafely("afterSend", () => this.hooks.afterSend?.(draft, result), this.log, {
      queue: this.queueClient.name,
      jobId: result.id,
    });
  }

  /** A restored job has its `runAt` in an attribute, and workers cannot defer a message of a FIFO queue. */
  #assertDue({ MessageAttributes }: SendEntry): void {
    const runAtMs = getRunAtMs(MessageAttributes);
    if (runAtMs > this.queueClient.client.clock.epochMs()) throw new RangeError(formatFifoRunAtError(runAtMs));
  }

  /** Adds the `runAt` attribute first, so that a hook that fills the remaining attributes counts it. */
  #runBeforeSend(draft: Draft<T>): void {
    const { runAt } = draft;
    if (runAt !== undefined) draft.attributes[RUN_AT_ATTRIBUTE] = serializeRunAt(runAt);
    assertNotPromise(this.hooks.beforeSend?.(draft), "beforeSend must not be async");
    if (runAt !== undefined && draft.runAt === undefined) delete draft.attributes[RUN_AT_ATTRIBUTE];
  }

  /** Converts `runAt` to its attribute. `finalizeEntries` sets the initial delay. */
  #applyRunAt(options: SendOptions, runAt: Moment): SendOptions {
    const createError = (rule: string): Error => createOptionError({ option: "runAt", rule });
    if (this.#isFifo) throw createError("cannot be used on a FIFO queue, where it would break the order");
    if (options.delaySeconds !== undefined) throw createError("cannot be combined with a delay");
    assertPlainObject(options.attributes);
    const time = serializeRunAt(runAt);
    const attributes = { ...options.attributes, [RUN_AT_ATTRIBUTE]: time };
    if (Object.values(attributes).filter((value) => value !== undefined).length > MAX_ATTRIBUTES) {
      throw createError(`adds an attribute, so attributes must have at most ${MAX_ATTRIBUTES - 1} entries`);
    }
    return { ...options, attributes };
  }

  #getGroup(options: SendOptions | undefined): string | undefined {
    return this.#isFifo ? options?.groupId : undefined;
  }
}

export function createNotSentError(cause: unknown): SqsError {
  const retryable = cause instanceof SchemaFailure;
  const code = retryable ? "EncodeFailed" : "InvalidMessage";
  return new SqsError(`Not sent: ${getErrorMessage(cause)}.`, { code, retryable, cause });
}

function addJobSet(entry: SendEntry, jobSet: JobSetReference): void {
  if (Object.keys(entry.MessageAttributes ?? {}).length === MAX_ATTRIBUTES)
    throw new RangeError(
      `attributes has ${MAX_ATTRIBUTES} entries; the limit is ${MAX_ATTRIBUTES - 1} in a job set, which adds ${STATE_ATTRIBUTE}`,
    );
  entry.MessageAttributes = { ...entry.MessageAttributes, ...createStateAttribute({ jobSet }) };
}

/** A handler may forward a plain-text job's attributes with a new JSON body, which the marker would leave unparsed. */
function removeTextMarker(options: SendOptions): SendOptions {
  const marker = options.attributes?.[FORMAT_ATTRIBUTE];
  if (marker !== "text" && (marker as RawAttribute | undefined)?.StringValue !== "text") return options;
  return { ...options, attributes: { ...options.attributes, [FORMAT_ATTRIBUTE]: undefined } };
}

function toEntry(text: string, options: SendOptions, isFifo: boolean): TracedEntry & EncodedEntry {
  const { delaySeconds, groupId, deduplicationId } = options;
  if (delaySeconds !== undefined) validateInteger("delaySeconds", delaySeconds, 0, MAX_DELAY_SECONDS);
  if (isFifo && delaySeconds)
    throw createOptionError({ option: "delaySeconds", rule: "cannot be set for a single message of a FIFO queue" });
  if (isFifo && groupId === undefined) throw new TypeError("groupId is required on a FIFO queue");
  if (!isFifo && deduplicationId !== undefined) throw new TypeError("deduplicationId requires a FIFO queue");
  return {
    Id: "",
    MessageBody: text,
    DelaySeconds: delaySeconds,
    MessageAttributes: encodeAttributes(options.attributes),
    MessageGroupId: validateId("groupId", groupId),
    MessageDeduplicationId: validateId("deduplicationId", deduplicationId),
  };
}

function validateId(option: string, id: string | undefined): string | undefined {
  if (id === undefined || (typeof id === "string" && FIFO_ID_PATTERN.test(id))) return id;
  const rule = "must be a string of 1 to 128 ASCII letters, digits and punctuation, with no spaces";
  throw createOptionError({ option, rule });
}
