// OpenTelemetry's instrumentation of the AWS SDK writes the active context into every entry of a batch. That is
// correct only for entries that were sent in that context, and a batch here has entries of many senders.

import { isDeepStrictEqual } from "node:util";
import type { RawAttribute, RawAttributes, SendEntry } from "../api.js";
import { computeAttributeBytes } from "../checksums.js";
import { suppressRootSpan } from "../http/span-suppression.js";
import type { TracedEntry } from "../lambda-trace.js";
import { LEGACY_MAX_MESSAGE_BYTES, MAX_ATTRIBUTES, MAX_MESSAGE_BYTES } from "../limits.js";
import { getOtelApi, type OtelContext, runInContext, SENDER_CONTEXT } from "../otel-globals.js";
import type { SdkInput } from "./convert.js";

/** Calls `send` in the context of the first sender in `input`. Other requests are traced as by the default client. */
export function runInRequestContext<T>(input: SdkInput, isUntraced: boolean, send: () => T): T {
  const context = getRequestContext(input);
  return context ? runInContext(context, send) : suppressRootSpan(send, isUntraced);
}

/** Corrects the trace attributes that an instrumentation has written into `sdkInput`, which is a copy of `input`. */
export function restoreTraceAttributes(input: SdkInput, sdkInput: SdkInput): void {
  const fields = getOtelApi()?.propagation?.fields() ?? [];
  const requestContext = getRequestContext(input);
  for (const sdkEntry of sdkInput.Entries ?? []) {
    const entry: TracedEntry | undefined = input.Entries?.find(({ Id }) => Id === sdkEntry.Id);
    const getTrace = ({ MessageAttributes = {} }: SendEntry): RawAttributes =>
      filterAttributes(MessageAttributes, (name) => fields.includes(name));
    if (!entry || isDeepStrictEqual(getTrace(entry), getTrace(sdkEntry))) continue;

    const injectedTrace = getTrace(sdkEntry);
    const otherAttributes = filterAttributes(sdkEntry.MessageAttributes ?? {}, (name) => !fields.includes(name));
    const [originalTrace, context] = [getTrace(entry), entry[SENDER_CONTEXT]];
    sdkEntry.MessageAttributes = { ...otherAttributes, ...originalTrace };
    if (!context || Object.keys(originalTrace).length > 0) continue;
    const trace = context === requestContext ? injectedTrace : createTraceAttributes(context);
    if (canAddAttributes(sdkEntry, trace)) Object.assign(sdkEntry.MessageAttributes, trace);
  }
}

function getRequestContext({ Entries }: SdkInput): OtelContext | undefined {
  return Entries?.map((entry: TracedEntry) => entry[SENDER_CONTEXT]).find(Boolean);
}

function createTraceAttributes(context: OtelContext): RawAttributes {
  const attributes: Record<string, RawAttribute> = {};
  const set = (carrier: typeof attributes, name: string, StringValue: string): void => {
    if (StringValue) carrier[name] = { DataType: "String", StringValue };
  };
  // Sentry's propagator accepts only the active context.
  runInContext(context, () => getOtelApi()?.propagation?.inject(context, attributes, { set }));
  return attributes;
}

/** False if `added` would take the entry past a limit that it now satisfies. */
function canAddAttributes({ MessageBody, MessageAttributes = {} }: SendEntry, added: RawAttributes): boolean {
  if (Object.keys({ ...MessageAttributes, ...added }).length > MAX_ATTRIBUTES) return false;
  const bytes = Buffer.byteLength(MessageBody) + computeAttributeBytes(MessageAttributes);
  const limit = bytes <= LEGACY_MAX_MESSAGE_BYTES ? LEGACY_MAX_MESSAGE_BYTES : MAX_MESSAGE_BYTES;
  return bytes + computeAttributeBytes(added) <= limit;
}

function filterAttributes(attributes: RawAttributes, isIncluded: (name: string) => boolean): RawAttributes {
  return Object.fromEntries(Object.entries(attributes).filter(([name]) => isIncluded(name)));
}
