// Lambda detects a loop of invocations by the `Lineage` field of the trace header, so a send must pass it on.

import type { Entry, SendEntry } from "./api.js";
import type { OtelContext, SENDER_CONTEXT } from "./otel-globals.js";

export const TRACE_HEADER = "x-amzn-trace-id";

/**
 * The trace header of the invocation that sent an entry. A symbol, so that it is not serialized.
 * A copy of a received message has none: Lambda would count each requeue as an iteration, and drop the job after 16.
 */
export const INVOCATION_TRACE = Symbol("invocation trace");

export type TracedEntry = SendEntry & {
  [INVOCATION_TRACE]?: string | undefined;
  [SENDER_CONTEXT]?: OtelContext | undefined;
};

type LambdaGlobals = { awslambda?: { InvokeStore?: { getXRayTraceId?(): string | undefined } } };

export function isLambda(): boolean {
  return Boolean(process.env.AWS_LAMBDA_FUNCTION_NAME);
}

/** Managed Instances run concurrent invocations in one process, so there the header is not in the environment. */
export function getInvocationTrace(): string | undefined {
  return (globalThis as LambdaGlobals).awslambda?.InvokeStore?.getXRayTraceId?.() ?? process.env._X_AMZN_TRACE_ID;
}

/** Sets the system attribute, which takes precedence over the request's header, with the invocation's `Lineage`. */
export function setTraceAttribute(entry: TracedEntry, header: string): void {
  const lineage = !header.includes("Lineage=") && /Lineage=[^;]+/.exec(entry[INVOCATION_TRACE] ?? "")?.[0];
  const StringValue = lineage ? `${header};${lineage}` : header;
  entry.MessageSystemAttributes = { AWSTraceHeader: { DataType: "String", StringValue } };
}

/** Returns the trace header for a request. An entry from another invocation gets its header as a system attribute. */
export function resolveRequestTrace(input: object): string | undefined {
  const entries = (input as { Entries?: readonly Entry[] }).Entries as TracedEntry[] | undefined;
  let requestHeader: string | undefined;
  for (const entry of entries ?? []) {
    const header = entry[INVOCATION_TRACE];
    requestHeader ||= header;
    if (header && header !== requestHeader && !entry.MessageSystemAttributes) setTraceAttribute(entry, header);
  }
  return requestHeader;
}
