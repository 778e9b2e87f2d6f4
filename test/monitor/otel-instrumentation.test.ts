import { metrics, SpanKind } from "@opentelemetry/api";
import { UndiciInstrumentation } from "@opentelemetry/instrumentation-undici";
import { AggregationTemporality, MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import { describe, expect, onTestFinished, test } from "vitest";
import { PermanentError, RetryAfter } from "../../src/index.js";
import { traceJobs, traceSends } from "../../src/monitor/otel.js";
import { createTestEnvironment, startStubServer } from "../support/test-environment.js";
import { registerTracing } from "./support.js";

const { exporter, getSpans, runInSpan } = registerTracing();

describe("under the undici instrumentation", () => {
  async function createInstrumentedEnvironment() {
    const instrumentation = new UndiciInstrumentation();
    instrumentation.enable();
    onTestFinished(() => instrumentation.disable());
    const environment = await createTestEnvironment();
    return { ...environment, queue: await environment.seedQueue(["a", "b"], { deadLetter: true }) };
  }

  test("a worker's polls, heartbeats, deletes and dead letters create no span", async () => {
    const { queue, clock, startTestWorker, getRequestCount } = await createInstrumentedEnvironment();
    const handler = ({ body }) => (body === "a" ? clock.advanceSeconds(60) : Promise.reject(new PermanentError("no")));
    const result = await startTestWorker(queue, handler, { stopAfter: { jobs: 2 } }).done;
    expect(result).toMatchObject({ succeeded: 1, deadLettered: 1 });
    expect(getRequestCount("ChangeMessageVisibilityBatch")).toBeGreaterThan(0);
    expect(exporter.getFinishedSpans().map(({ name }) => name)).toEqual([]);
  });

  test("a receive, a visibility change and a delete do not join the active span", async () => {
    const { queue } = await createInstrumentedEnvironment();
    await runInSpan("request", async () => {
      const [message] = await queue.receive();
      await queue.changeVisibility(message, 60);
      await queue.delete(message);
    });
    expect(getSpans("POST")).toEqual([]);
  });

  test("a send inside a span keeps its HTTP span", async () => {
    const { queue } = await createInstrumentedEnvironment();
    await runInSpan("upload", () => queue.send("c"));
    const { spanId } = getSpans("upload")[0].spanContext();
    expect(getSpans("POST")).toMatchObject([{ kind: SpanKind.CLIENT, parentSpanContext: { spanId } }]);
  });

  test("the handler's own requests are traced", async () => {
    const { queue, startTestWorker } = await createInstrumentedEnvironment();
    const { endpoint } = await startStubServer(() => ({ body: "ok" }));
    const handler = traceJobs(async () => (await fetch(endpoint)).text());
    await startTestWorker(queue, handler, { stopAfter: { jobs: 2 } }).done;
    const jobSpanIds = getSpans("process jobs").map((span) => span.spanContext().spanId);
    expect(jobSpanIds).toHaveLength(2);
    expect(getSpans("GET").map((span) => span.parentSpanContext.spanId)).toEqual(jobSpanIds);
  });
});

describe("metrics", () => {
  class ManualReader extends MetricReader {
    async onForceFlush() {}
    async onShutdown() {}
  }

  /** Returns a function that collects a metric's counts, by `error.type`. */
  function registerMetrics() {
    const reader = new ManualReader({ aggregationTemporalitySelector: () => AggregationTemporality.CUMULATIVE });
    metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
    onTestFinished(() => metrics.disable());
    return async (name) => {
      const [scope] = (await reader.collect()).resourceMetrics.scopeMetrics;
      const { dataPoints } = scope.metrics.find(({ descriptor }) => descriptor.name === name);
      for (const { attributes } of dataPoints) {
        expect(attributes).toMatchObject({ "messaging.system.name": "aws.sqs", "messaging.destination.name": "jobs" });
      }
      return Object.fromEntries(
        dataPoints.map(({ attributes, value }) => [attributes["error.type"] ?? "none", value.count ?? value]),
      );
    };
  }

  test("sends are counted from the SDK's registration on, except those that were never attempted", async () => {
    const { sqs } = await createTestEnvironment();
    const queue = await sqs.createQueue(
      "jobs",
      traceSends({ format: "text", attributes: { MaximumMessageSize: "1024" } }),
    );
    await queue.send("before");
    const collectCounts = registerMetrics();
    await queue.sendAll(["a", "b"]);
    await expect(queue.send("")).rejects.toThrow("empty");
    const { code } = await queue.send("x".repeat(2000)).catch((error) => error);
    expect(await collectCounts("messaging.client.sent.messages")).toEqual({ none: 2, [code]: 1 });
    expect(await collectCounts("messaging.client.operation.duration")).toEqual({
      none: 2,
      [code]: 1,
      InvalidMessage: 1,
    });
  });

  test("each attempt is counted and timed, and only a failure has an error type", async () => {
    const collectCounts = registerMetrics();
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    const errors = [new RangeError("too tall"), new RetryAfter(7)];
    const handler = traceJobs(({ receiveCount }) => receiveCount < 3 && Promise.reject(errors[receiveCount - 1]));
    await startTestWorker(await seedQueue(["a"]), handler, { stopAfter: { jobs: 3 } }).done;
    expect(await collectCounts("messaging.client.consumed.messages")).toEqual({ none: 3 });
    expect(await collectCounts("messaging.process.duration")).toEqual({ none: 2, RangeError: 1 });
  });
});
