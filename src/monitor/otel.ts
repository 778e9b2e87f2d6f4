// The entry point "sqs-crew/otel": spans and metrics by OpenTelemetry's conventions for messaging.

import type { Attributes, Link, Span, SpanContext, Tracer } from "@opentelemetry/api";
import { SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import { SqsError } from "../client/errors.js";
import { LEGACY_MAX_MESSAGE_BYTES, MAX_MESSAGE_BYTES } from "../client/limits.js";
import { RetryAfter } from "../job/errors.js";
import { getUnthrownError, type Handler, type Job } from "../job/job.js";
import { validateHandlerArgument, validateHandlerResult } from "../job/validate-handler.js";
import type { Draft, SendOutcome } from "../message/encode.js";
import type { QueueOptions } from "../queue/queue.js";
import { isError } from "../util/errors.js";
import { validateInteger } from "../util/options.js";
import { redactError } from "../util/redact.js";
import { getErrorMessage } from "../util/text.js";
import { getInstruments } from "./otel-metrics.js";
import { formatTraceHeader, readContext, readTraceHeader, writeContext } from "./trace-carrier.js";

export interface TraceSendsOptions<Out, In = Out> extends QueueOptions<Out, In> {
  /** The queue's `MaximumMessageSize`, if the sender may not read it and it is neither 1 MiB nor 256 KiB. */
  maxMessageBytes?: number | undefined;
}

/**
 * Adds send hooks to a queue's options. They create a span per message, and propagate its trace in the attributes
 * within SQS's limits. Your hooks still run: `sqs.queue("videos", traceSends({ schema, beforeSend }))`.
 */
export function traceSends<T>(options?: TraceSendsOptions<T> & { schema?: undefined }): QueueOptions<T>;
export function traceSends<Out, In = Out>(options?: TraceSendsOptions<Out, In>): QueueOptions<Out, In>;
export function traceSends<T>(options: TraceSendsOptions<unknown, T> = {}): QueueOptions<unknown, T> {
  const { maxMessageBytes, beforeSend, afterSend, ...queueOptions } = options;
  const byteLimits =
    maxMessageBytes === undefined
      ? [LEGACY_MAX_MESSAGE_BYTES, MAX_MESSAGE_BYTES]
      : [validateInteger("maxMessageBytes", maxMessageBytes, 1024, MAX_MESSAGE_BYTES)];
  const sends = new WeakMap<Draft<T>, { span: Span; startMs: number }>();
  // Each hook returns the result of the user's hook, so that the queue can detect a promise.
  return {
    ...queueOptions,
    beforeSend(draft: Draft<T>): unknown {
      try {
        return beforeSend?.(draft);
      } finally {
        // Runs last, so that the trace uses only the attribute capacity that remains after the user's hook.
        sends.set(draft, { span: startSendSpan(draft, byteLimits), startMs: performance.now() });
      }
    },
    afterSend(draft: Draft<T>, outcome: SendOutcome): unknown {
      const send = sends.get(draft);
      if (send) endSend(send.span, send.startMs, draft, outcome);
      return afterSend?.(draft, outcome);
    },
  };
}

/** Runs each attempt of `handler` in a span that continues the sender's trace. */
export function traceJobs<T>(handler: Handler<T>): (job: Job<T>) => Promise<unknown> {
  validateHandlerArgument("traceJobs", handler);
  // Do not read `job.signal` here, as a spread would: that changes what counts as success after an abort.
  return (job) => {
    const extracted = readContext(job.attributes);
    const sender = trace.getSpanContext(extracted) ?? readTraceHeader(job.traceHeader);
    // AWS services add an unsampled header if X-Ray is off. As a parent, it would disable sampling of the job's span.
    const parent = sender?.traceFlags ? trace.setSpanContext(extracted, sender) : extracted;
    const attributes = getOperationAttributes("process", job.queue, job.queueUrl);
    // On Lambda, the active span is the invocation's.
    const activeSpan = trace.getActiveSpan();
    const options = {
      kind: SpanKind.CONSUMER,
      attributes: {
        ...attributes,
        "aws.sqs.queue.url": job.queueUrl,
        "messaging.message.id": job.id,
        "sqs_crew.receive_count": job.receiveCount,
      },
      links: createLinks(sender, activeSpan?.isRecording() ? activeSpan.spanContext() : undefined),
    };
    return getTracer().startActiveSpan(`process ${job.queue}`, options, parent, async (span) => {
      const { messageCount, duration } = getInstruments().process;
      const startMs = performance.now();
      let errorAttributes: Attributes | undefined;
      messageCount.add(1, attributes);
      try {
        const result = await handler(job);
        validateHandlerResult(result);
        const error = getUnthrownError(job);
        if (error !== undefined) errorAttributes = recordJobError(span, error);
        return result;
      } catch (error) {
        errorAttributes = recordJobError(span, error);
        throw error;
      } finally {
        duration.record((performance.now() - startMs) / 1000, { ...attributes, ...errorAttributes });
        span.end();
      }
    });
  };
}

function startSendSpan(draft: Draft<unknown>, byteLimits: readonly number[]): Span {
  // By the semantic conventions, an existing trace context in the message is kept, and the span only links to it.
  const existing = trace.getSpanContext(readContext(draft.attributes));
  const links = createLinks(existing);
  const kind = links.length > 0 ? SpanKind.CLIENT : SpanKind.PRODUCER;
  const attributes = getOperationAttributes("send", draft.queue, draft.queueUrl);
  const span = getTracer().startSpan(`send ${draft.queue}`, { kind, links, attributes });
  if (links.length === 0) writeContext(draft, span, byteLimits);
  draft.traceHeader = formatTraceHeader(existing ?? span.spanContext());
  return span;
}

function endSend(span: Span, startMs: number, { queue, queueUrl }: Draft<unknown>, { id, error }: SendOutcome): void {
  const attributes = { ...getOperationAttributes("send", queue, queueUrl), ...(error && recordFailure(span, error)) };
  const { messageCount, duration } = getInstruments().send;
  // By the conventions, a message that was rejected before any request is not counted.
  if (!error || error.attempts > 0) messageCount.add(1, attributes);
  duration.record((performance.now() - startMs) / 1000, attributes);
  span.setAttributes({ ...attributes, "aws.sqs.queue.url": queueUrl, "messaging.message.id": id }).end();
}

/** Returns the attributes that spans and metrics share. */
function getOperationAttributes(
  operation: "send" | "process",
  queue: string,
  queueUrl: string | undefined,
): Attributes {
  const url = queueUrl && URL.parse(queueUrl);
  return {
    "messaging.system.name": "aws.sqs",
    // Deprecated, but backends and other instrumentations still use it.
    "messaging.system": "aws_sqs",
    "messaging.operation.name": operation,
    "messaging.operation.type": operation,
    "messaging.destination.name": queue,
    ...(url && {
      "server.address": url.hostname,
      "server.port": Number(url.port) || (url.protocol === "http:" ? 80 : 443),
    }),
  };
}

function createLinks(...targets: (SpanContext | undefined)[]): Link[] {
  return targets.flatMap((target) => (target ? [{ context: target }] : []));
}

function recordJobError(span: Span, error: unknown): Attributes | undefined {
  if (!(error instanceof RetryAfter)) return recordFailure(span, error);
  span.addEvent("postponed", { seconds: error.seconds });
  return undefined;
}

/** Returns the attributes of the failure, for its metrics. */
function recordFailure(span: Span, error: unknown): Attributes {
  const name = isError(error) ? error.name : "_OTHER";
  const attributes = { "error.type": error instanceof SqsError ? error.code : name };
  span.setAttributes(attributes).setStatus({ code: SpanStatusCode.ERROR, message: getErrorMessage(error) });
  if (isError(error)) span.recordException(redactError(error) as Error);
  return attributes;
}

/** Not cached, because the application may register its SDK after importing this module. */
function getTracer(): Tracer {
  return trace.getTracer("sqs-crew");
}
