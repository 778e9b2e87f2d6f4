import { context, propagation, SpanKind, SpanStatusCode } from "@opentelemetry/api";
import { describe, expect, test, vi } from "vitest";
import { RetryAfter, Sqs, startBatchWorker } from "../../src/index.js";
import { lambdaHandler } from "../../src/lambda/index.js";
import { traceJobs, traceSends } from "../../src/monitor/otel.js";
import { createS3Environment } from "../aws/support.js";
import { receiveLambdaEvent } from "../support/lambda-trigger.js";
import { createBodies, createTestEnvironment, waitForAbort } from "../support/test-environment.js";
import { registerTracing } from "./support.js";

const MIB = 2 ** 20;
/** The name, the type and the value of a W3C `traceparent` attribute. */
const TRACE_BYTES = "traceparentString".length + 55;

const { tracer, propagator, getSpans, runInSpan } = registerTracing();
const runWithBaggage = (tenant, operation) =>
  context.with(
    propagation.setBaggage(context.active(), propagation.createBaggage({ tenant: { value: tenant } })),
    operation,
  );
const createAttributes = (count) => Object.fromEntries(createBodies(count).map((name) => [name, "x"]));

async function createTracedQueue(options = {}) {
  const environment = await createTestEnvironment();
  const queue = await environment.sqs.createQueue("jobs", traceSends({ format: "text", ...options }));
  return { ...environment, queue, receiveOne: async () => (await queue.receive())[0] };
}

test("a trace and its baggage propagate from the sender to the handler's spans", async () => {
  const { queue, startTestWorker, clock } = await createTracedQueue();
  const { id } = await runWithBaggage("acme", () => runInSpan("upload", () => queue.send("a")));
  const handler = vi.fn(async () => {
    await clock.advanceSeconds(1);
    tracer.startSpan("encode").end();
    return propagation.getActiveBaggage().getEntry("tenant").value;
  });
  await startTestWorker(queue, traceJobs(handler), { stopAfter: { jobs: 1 } }).done;

  const [upload, send, process, encode] = ["upload", "send jobs", "process jobs", "encode"].flatMap(getSpans);
  const parents = [send, process, encode].map((span) => span.parentSpanContext.spanId);
  expect(parents).toEqual([upload, send, process].map((span) => span.spanContext().spanId));
  expect(encode.spanContext().traceId).toBe(upload.spanContext().traceId);
  expect(process.links).toMatchObject([{ context: { spanId: send.spanContext().spanId } }]);
  expect(handler).toHaveResolvedWith("acme");
  for (const [span, kind, operation] of [
    [send, SpanKind.PRODUCER, "send"],
    [process, SpanKind.CONSUMER, "process"],
  ]) {
    expect(span).toMatchObject({ kind, status: { code: SpanStatusCode.UNSET } });
    expect(span.attributes).toMatchObject({
      "messaging.system.name": "aws.sqs",
      "messaging.system": "aws_sqs",
      "messaging.operation.name": operation,
      "messaging.operation.type": operation,
      "messaging.destination.name": "jobs",
      "messaging.message.id": id,
      "aws.sqs.queue.url": await queue.url(),
      "server.address": "127.0.0.1",
      "server.port": Number(new URL(await queue.url()).port),
    });
  }
});

test("sends that share batches each stay in their caller's trace", async () => {
  const { queue, local } = await createTracedQueue();
  await Promise.all([
    runInSpan("bulk", () => queue.sendAll(createBodies(1000, "bulk"))),
    runInSpan("solo", () => queue.send("solo")),
  ]);
  const callers = new Map(
    [...getSpans("bulk"), ...getSpans("solo")].map((span) => [span.spanContext().spanId, span.name]),
  );
  const bodies = new Map(local.ledger.map(({ id, body }) => [id, body.slice(0, 4)]));
  const sends = getSpans("send jobs");
  expect(sends).toHaveLength(1001);
  expect(sends.map((span) => callers.get(span.parentSpanContext?.spanId))).toEqual(
    sends.map((span) => bodies.get(span.attributes["messaging.message.id"])),
  );
});

describe("tracing never makes a valid message fail", () => {
  test.each([
    [8, ["traceparent", "baggage"]],
    [9, ["traceparent"]],
    [10, []],
  ])("beside %i attributes it adds %j", async (count, addedNames) => {
    const { queue, receiveOne } = await createTracedQueue();
    await runWithBaggage("acme", () =>
      queue.send("a", { attributes: { ...createAttributes(count), unset: undefined } }),
    );
    expect(Object.keys((await receiveOne()).attributes).sort()).toEqual([...createBodies(count), ...addedNames].sort());
  });

  const limits = [
    { limit: MIB, format: "text" },
    { limit: MIB, format: "json" },
    { limit: MIB / 4, format: "text" },
    { limit: 2000, format: "json", maxMessageBytes: 2000 },
    { limit: 3000, format: "json" },
  ];
  test.each(limits)("in $format at a limit of $limit bytes", async ({ limit, format, maxMessageBytes }) => {
    const attributes = { MaximumMessageSize: String(limit) };
    const { queue, receiveOne } = await createTracedQueue({ format, attributes, maxMessageBytes });
    async function isTracedWith(freeBytes) {
      const length = limit - freeBytes - "aStringx".length - (format === "json" ? '{"a":""}'.length : 0);
      const text = `é${"x".repeat(length - 2)}`;
      await queue.send(format === "json" ? { a: text } : text, { attributes: { a: "x" } });
      return "traceparent" in (await receiveOne()).attributes;
    }
    expect(await isTracedWith(0)).toBe(false);
    expect(await isTracedWith(TRACE_BYTES - 1)).toBe(false);
    expect(await isTracedWith(TRACE_BYTES + (format === "json" ? 0 : '""'.length))).toBe(true);
  });

  test("a large body keeps an attribute for its pointer", async () => {
    const { sqs, largeBodies } = await createS3Environment();
    const queue = sqs.queue("jobs", traceSends({ largeBodies }));
    await queue.send("x".repeat(MIB), { attributes: createAttributes(9) });
    expect((await queue.receive())[0].attributes).toEqual(createAttributes(9));
  });

  test("the user's hook has priority for the attribute limit", async () => {
    const afterSend = vi.fn();
    const beforeSend = (draft) => Object.assign(draft.attributes, createAttributes(10));
    const { queue, receiveOne } = await createTracedQueue({ beforeSend, afterSend });
    const { id } = await queue.send("a");
    expect((await receiveOne()).attributes).toEqual(createAttributes(10));
    expect(afterSend).toHaveBeenCalledExactlyOnceWith(expect.objectContaining({ body: "a" }), { id });
  });
});

test.each([
  ["an empty body", "", undefined, "the body is empty"],
  ["a hook that throws", "a", () => JSON.parse("{"), "JSON"],
  ["an async hook", "a", async () => {}, "must not be async"],
])("a send that fails for %s keeps its error, and ends its span with it", async (_, body, beforeSend, reason) => {
  const { queue } = await createTracedQueue({ beforeSend });
  await expect(queue.send(body)).rejects.toThrow(reason);
  expect(getSpans("send jobs")).toMatchObject([
    { status: { code: SpanStatusCode.ERROR }, attributes: { "error.type": "InvalidMessage" } },
  ]);
});

test("an existing trace context in the message is kept and linked", async () => {
  const { queue, receiveOne } = await createTracedQueue();
  const [traceId, spanId] = ["a".repeat(32), "b".repeat(16)];
  const traceparent = `00-${traceId}-${spanId}-01`;
  await queue.send("a", { attributes: { traceparent: { DataType: "String", StringValue: traceparent } } });
  expect((await receiveOne()).attributes).toEqual({ traceparent });
  expect(getSpans("send jobs")).toMatchObject([{ kind: SpanKind.CLIENT, links: [{ context: { traceId, spanId } }] }]);
});

test("each attempt has a span: a failure is an error and a postponement is not", async () => {
  const { queue, startTestWorker } = await createTracedQueue();
  await queue.send("a");
  const errors = [new RangeError("too tall"), new RetryAfter(7)];
  const handler = traceJobs(({ receiveCount }) => receiveCount < 3 && Promise.reject(errors[receiveCount - 1]));
  const worker = startTestWorker(queue, handler, { stopAfter: { jobs: 3 } });
  expect(await worker.done).toMatchObject({ failed: 1, postponed: 1, succeeded: 1 });
  expect(worker.emitted.failed.map(({ error }) => error)).toEqual(errors);
  expect(getSpans("process jobs")).toMatchObject([
    { status: { code: SpanStatusCode.ERROR, message: "too tall" }, attributes: { "error.type": "RangeError" } },
    { status: { code: SpanStatusCode.UNSET }, events: [{ name: "postponed", attributes: { seconds: 7 } }] },
    { status: { code: SpanStatusCode.UNSET }, attributes: { "sqs_crew.receive_count": 3 } },
  ]);
});

test("a message without a valid trace context starts a new trace, independent of the worker's startup span", async () => {
  const { sqs, startTestWorker } = await createTestEnvironment();
  const queue = await sqs.createQueue("jobs");
  const attributes = [{}, { traceparent: "garbled" }, { traceparent: 17 }, { traceparent: Uint8Array.of(1) }];
  await queue.sendAll(attributes.keys(), { each: (index) => ({ attributes: attributes[index] }) });
  const handler = traceJobs(() => {});
  const worker = await runInSpan("start-up", async () => startTestWorker(queue, handler, { stopAfter: { jobs: 4 } }));
  await worker.done;
  const parentsAndLinks = getSpans("process jobs").map((span) => ({
    parent: span.parentSpanContext,
    links: span.links,
  }));
  expect(parentsAndLinks).toEqual(attributes.map(() => ({ parent: undefined, links: [] })));
});

test("a handler that never read its signal succeeds after the timeout", async () => {
  const { queue, startTestWorker, clock } = await createTracedQueue();
  await queue.send("a");
  const handler = traceJobs(() => clock.advanceSeconds(2));
  const result = await startTestWorker(queue, handler, { timeoutSeconds: 1, stopAfter: { jobs: 1 } }).done;
  expect(result).toMatchObject({ succeeded: 1, failed: 0 });
});

test.each([
  ["returns early after an abort", "JobAborted", traceJobs(waitForAbort)],
  ["returns early under middleware", "JobAborted", (job) => traceJobs(waitForAbort)({ ...job })],
  ["calls job.fail", "RangeError", ([job]) => traceJobs(({ fail }) => fail(new RangeError()))(job), startBatchWorker],
])("the span of a handler that %s has the error %s", async (_, errorType, handler, start) => {
  const { queue, startTestWorker } = await createTracedQueue();
  await queue.send("a");
  await startTestWorker(queue, handler, { timeoutSeconds: 1, stopAfter: { jobs: 1 } }, start).done;
  expect(getSpans("process jobs")).toMatchObject([
    { status: { code: SpanStatusCode.ERROR }, attributes: { "error.type": errorType } },
  ]);
});

test("the first send to a queue that is specified by name has the queue's URL", async () => {
  const { sqs, queue } = await createTracedQueue();
  await sqs.queue("jobs", traceSends()).send(1);
  expect(getSpans("send jobs")[0].attributes["aws.sqs.queue.url"]).toBe(await queue.url());
});

test("a job on Lambda continues the sender's trace, and links to the invocation", async () => {
  const { sqs, queue } = await createTracedQueue();
  await queue.send("1");
  const event = await receiveLambdaEvent(queue, 60);
  await runInSpan("invocation", () => lambdaHandler(traceJobs(vi.fn()), { sqs })(event));
  const [send, invocation] = ["send jobs", "invocation"].map((name) => getSpans(name)[0].spanContext().spanId);
  expect(getSpans("process jobs")).toMatchObject([
    {
      parentSpanContext: { spanId: send },
      links: [{ context: { spanId: send } }, { context: { spanId: invocation } }],
    },
  ]);
});

test("the trace is injected from the active context, as Sentry's propagator requires", async () => {
  const { queue } = await createTracedQueue();
  const inject = vi.spyOn(propagator, "inject").mockImplementation((injected) => injected === context.active());
  await runInSpan("upload", () => queue.send("a"));
  expect(inject.mock.results).toEqual([{ type: "return", value: true }]);
});

test("the span of a failure has no secret", async () => {
  const { queue, startTestWorker } = await createTracedQueue();
  await queue.send("a");
  const handler = traceJobs(() => Promise.reject(new Error("GET /a?token=0123abcd")));
  await startTestWorker(queue, handler, { stopAfter: { jobs: 1 } }).done;
  const [{ status, events }] = getSpans("process jobs");
  expect(events[0].attributes["exception.message"]).toBe("GET /a?token=[redacted]");
  expect(JSON.stringify([status, events])).not.toContain("0123abcd");
});

describe("AWSTraceHeader", () => {
  const [traceId, spanId] = ["5759e988bd862e3fe1be46a994272793", "53995c3f42cd8ad8"];
  const ROOT = "Root=1-5759e988-bd862e3fe1be46a994272793";

  async function processWithHeader(header, attributes = {}) {
    const { queue, startTestWorker } = await createTracedQueue();
    const toStringAttribute = (StringValue) => ({ DataType: "String", StringValue });
    const entry = {
      MessageBody: "a",
      MessageSystemAttributes: { AWSTraceHeader: toStringAttribute(header) },
      MessageAttributes: Object.fromEntries(
        Object.entries(attributes).map(([name, text]) => [name, toStringAttribute(text)]),
      ),
    };
    await queue.queueClient.callBatch("SendMessageBatch", [entry]);
    await startTestWorker(queue, traceJobs(vi.fn()), { stopAfter: { jobs: 1 } }).done;
    return getSpans("process jobs")[0];
  }

  test.each([`${ROOT};Parent=${spanId};Sampled=1`, `Sampled=1; Lineage=1:a87bd80c:0; Parent=${spanId}; ${ROOT}`])(
    "%s is the job's parent",
    async (header) => expect((await processWithHeader(header)).parentSpanContext).toMatchObject({ traceId, spanId }),
  );

  test("an unsampled header is linked, and the job is still traced", async () => {
    expect(await processWithHeader(`${ROOT};Parent=${spanId};Sampled=0`)).toMatchObject({
      parentSpanContext: undefined,
      links: [{ context: { traceId, spanId } }],
    });
  });

  test.each([`${ROOT};Sampled=1`, "garbled"])("%s is ignored as invalid", async (header) => {
    expect(await processWithHeader(header)).toMatchObject({ parentSpanContext: undefined, links: [] });
  });

  test("a trace context in the attributes takes precedence", async () => {
    const traceparent = `00-${"a".repeat(32)}-${"b".repeat(16)}-01`;
    const span = await processWithHeader(`${ROOT};Parent=${spanId};Sampled=1`, { traceparent });
    expect(span.parentSpanContext.spanId).toBe("b".repeat(16));
  });

  test("a send sets the header, so a message with 10 attributes keeps its trace", async () => {
    const { queue, startTestWorker } = await createTracedQueue();
    await queue.send("a", { attributes: createAttributes(10) });
    const handler = vi.fn((job) => job.traceHeader);
    await startTestWorker(queue, traceJobs(handler), { stopAfter: { jobs: 1 } }).done;
    const sendContext = getSpans("send jobs")[0].spanContext();
    const root = `1-${sendContext.traceId.slice(0, 8)}-${sendContext.traceId.slice(8)}`;
    expect(handler).toHaveReturnedWith(`Root=${root};Parent=${sendContext.spanId};Sampled=1`);
    expect(getSpans("process jobs")[0].parentSpanContext.spanId).toBe(sendContext.spanId);
  });
});

test("invalid arguments are rejected", () => {
  expect(() => new Sqs().queue("jobs", traceSends({ shema: {} }))).toThrow("Unknown queue option 'shema'");
  expect(() => traceSends({ maxMessageBytes: 256 })).toThrow("from 1024");
  expect(() => traceJobs()).toThrow("handler function");
});
