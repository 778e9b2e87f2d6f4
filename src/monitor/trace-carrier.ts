// Propagates a trace in a message's attributes, in the format of the application's propagator,
// and in the X-Ray header, which AWS services read and forward.

import type { Context, Span, SpanContext, TextMapGetter } from "@opentelemetry/api";
import { context, isSpanContextValid, propagation, ROOT_CONTEXT, TraceFlags, trace } from "@opentelemetry/api";
import type { RawAttribute } from "../client/api.js";
import { computeAttributeBytes } from "../client/checksums.js";
import { MAX_ATTRIBUTES } from "../client/limits.js";
import { encodeAttributes, type SendAttributes } from "../message/attributes.js";
import type { Draft } from "../message/encode.js";

/** Optional propagation fields, in descending priority. */
const OPTIONAL_FIELDS = ["tracestate", "baggage"];

const attributeGetter: TextMapGetter<SendAttributes | undefined> = {
  keys: (attributes) => Object.keys(attributes ?? {}),
  get(attributes, name): string | undefined {
    const value = attributes?.[name];
    return typeof value === "string" ? value : (value as RawAttribute | undefined)?.StringValue;
  },
};

/** Extracts into `ROOT_CONTEXT`, so that a job never joins the span that was active when its worker started. */
export function readContext(attributes: SendAttributes): Context {
  return propagation.extract(ROOT_CONTEXT, attributes, attributeGetter);
}

/** Reads "Root=1-5759e988-bd862e3fe1be46a994272793;Parent=53995c3f42cd8ad8;Sampled=1", with its fields in any order. */
export function readTraceHeader(header: string | undefined): SpanContext | undefined {
  if (!header) return undefined;
  const fields = Object.fromEntries(header.split(";").map((field) => field.trim().toLowerCase().split("=")));
  const span = {
    traceId: String(fields.root).replace(/^1-(\w{8})-/, "$1"),
    spanId: String(fields.parent),
    traceFlags: fields.sampled === "1" ? TraceFlags.SAMPLED : TraceFlags.NONE,
    isRemote: true,
  };
  return isSpanContextValid(span) ? span : undefined;
}

/** Returns undefined if no SDK is registered, because spans then have no valid IDs. */
export function formatTraceHeader(span: SpanContext): string | undefined {
  if (!isSpanContextValid(span)) return undefined;
  const { traceId, spanId, traceFlags } = span;
  return `Root=1-${traceId.slice(0, 8)}-${traceId.slice(8)};Parent=${spanId};Sampled=${traceFlags & TraceFlags.SAMPLED}`;
}

/** Adds the fields of `span` while they fit. It never makes a valid message invalid, and overwrites nothing. */
export function writeContext(draft: Draft<unknown>, span: Span, byteLimits: readonly number[]): void {
  const carrier: Record<string, string> = {};
  const sendContext = trace.setSpan(context.active(), span);
  // Sentry's propagator accepts only the active context. Without a context manager, no context becomes active.
  context.with(sendContext, () => {
    const active = context.active();
    propagation.inject(active === ROOT_CONTEXT ? sendContext : active, carrier);
  });
  const fields = Object.entries(carrier)
    .filter(([name, value]) => value && draft.attributes?.[name] === undefined)
    .sort(([a], [b]) => OPTIONAL_FIELDS.indexOf(a) - OPTIONAL_FIELDS.indexOf(b));
  if (fields.length === 0) return;
  try {
    const originalBytes = measureAttributes(draft.attributes);
    const availableBytes = computeAvailableBytes(draft.body, originalBytes, byteLimits);
    for (const [name, value] of fields) {
      const attributes = { ...draft.attributes, [name]: value };
      if (measureAttributes(attributes) - originalBytes > availableBytes) return;
      // Above every limit the body is stored in S3, and its pointer needs one attribute.
      if (availableBytes === Infinity && Object.keys(attributes).length >= MAX_ATTRIBUTES) return;
      draft.attributes = attributes;
      draft.optionalAttributes = [...(draft.optionalAttributes ?? []), name];
    }
  } catch {
    // Either this field is invalid, such as an 11th attribute, or the message is, and its send will report that.
  }
}

/** Returns the size in bytes. Throws if SQS would reject `attributes`. */
function measureAttributes(attributes: SendAttributes): number {
  return computeAttributeBytes(encodeAttributes(attributes) ?? {});
}

/** Returns the bytes that can be added before the message exceeds one of the `byteLimits` that it now satisfies. */
function computeAvailableBytes(body: unknown, attributeBytes: number, byteLimits: readonly number[]): number {
  // A hook cannot read the queue's format, so a string must fit both as JSON and as plain text.
  const texts = typeof body === "string" ? [JSON.stringify(body), body] : [JSON.stringify(body)];
  const sizes = texts.map((text) => Buffer.byteLength(text) + attributeBytes);
  const margins = byteLimits.flatMap((limit) => sizes.map((size) => limit - size));
  return Math.min(...margins.filter((margin) => margin >= 0));
}
