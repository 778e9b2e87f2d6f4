import { isDeepStrictEqual } from "node:util";
import { encodeAttributes } from "../../message/attributes.js";
import { type BodyFormat, serializeBody } from "../../message/body.js";
import type { Draft, SendOptions } from "../../message/encode.js";
import { FORMAT_ATTRIBUTE } from "../../message/message.js";
import { getRunAtMs, RUN_AT_ATTRIBUTE, serializeRunAt } from "../../message/run-at.js";
import { assertNotPromise } from "../../util/callbacks.js";
import { tryParseJson } from "../../util/json.js";
import { hasFields, omitIfOversized, parseStoredBody } from "../job-input.js";
import type { JobInput, StoredMessage } from "../records.js";
import { hashBody } from "./keys.js";

const MAX_COLUMNS = 200;
const MAX_COLUMN_NAME_LENGTH = 200;
const MAX_SHORT_FIELD_LENGTH = 300;
/** The trace context that a hook adds describes one send, so a retry does not need it. */
const OMITTED_TRACE_ATTRIBUTES = { traceparent: undefined, tracestate: undefined, baggage: undefined };

/** For the command line and for retries, which send text through a text queue. */
export interface InputOptions {
  /** A body is JSON, unless its format attribute says otherwise. */
  readonly hasJsonText?: boolean;
  /** Default: the fields of the bodies. */
  readonly columns?: readonly string[] | undefined;
  /** Returns what the caller already has of the body that was read last. */
  readonly getKnownInput?: () => JobInput;
}

/** Converts the bodies of one send to their stored form, and collects their columns. */
export class InputFactory {
  readonly columns: Set<string>;

  constructor(
    private readonly format: BodyFormat,
    private readonly options: InputOptions,
  ) {
    this.columns = new Set(options.columns);
  }

  /** `runAtMs` is 0 without a valid `runAt`. */
  createInput(body: unknown, sendOptions?: SendOptions): { input: JobInput; textLength: number; runAtMs: number } {
    const { hasJsonText, columns, getKnownInput } = this.options;
    const message = this.#toMessage(assertNotPromise(body, "the body is a promise; await it first"), sendOptions);
    const { text, attributes } = message;
    const isText = this.format === "text" && (!hasJsonText || attributes?.[FORMAT_ATTRIBUTE]?.StringValue === "text");
    if (!columns) this.#addColumns(this.format === "json" ? body : isText || tryParseJson(text));
    const known = getKnownInput?.();
    const bodyHash = known?.bodyHash ?? hashBody(text);
    const input: JobInput =
      omitIfOversized(message) === message
        ? { bodyHash, text, isText: isText || undefined, groupId: message.groupId, attributes }
        : { bodyHash, shortFields: isText ? undefined : getShortFields(text) };
    return { input: Object.assign(input, known), textLength: text.length, runAtMs: getRunAtMs(attributes) || 0 };
  }

  /** Returns the message that `beforeSend` has made of `input`, unless it has changed nothing. */
  findChangedMessage(input: JobInput, draft: Draft<unknown>): StoredMessage | undefined {
    const attributes = { ...draft.attributes, ...OMITTED_TRACE_ATTRIBUTES };
    const message = omitIfOversized(this.#toMessage(draft.body, { ...draft, attributes }));
    const fields = ["text", "groupId", "attributes"] as const;
    return fields.every((field) => isDeepStrictEqual(message[field], input[field])) ? undefined : message;
  }

  #toMessage(body: unknown, { runAt, groupId, attributes }: SendOptions = {}): StoredMessage & { text: string } {
    const withRunAt = runAt === undefined ? attributes : { ...attributes, [RUN_AT_ATTRIBUTE]: serializeRunAt(runAt) };
    return { text: serializeBody(body, this.format), groupId, attributes: encodeAttributes(withRunAt) };
  }

  #addColumns(body: unknown): void {
    for (const name of hasFields(body) ? Object.keys(body) : [""])
      if (this.columns.size < MAX_COLUMNS && name.length <= MAX_COLUMN_NAME_LENGTH) this.columns.add(name);
  }
}

function getShortFields(text: string): JobInput["shortFields"] {
  const body = parseStoredBody({ text });
  const fields = hasFields(body) ? Object.entries(body).slice(0, MAX_COLUMNS) : [];
  return Object.fromEntries(fields.filter((field) => JSON.stringify(field).length <= MAX_SHORT_FIELD_LENGTH));
}
