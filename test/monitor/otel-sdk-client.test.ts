// `sdkClient` under OpenTelemetry's instrumentations of the AWS SDK and of node:http.
import { createRequire } from "node:module";
import { context, propagation } from "@opentelemetry/api";
import { AwsInstrumentation } from "@opentelemetry/instrumentation-aws-sdk";
import { HttpInstrumentation } from "@opentelemetry/instrumentation-http";
import { expect, onTestFinished, test, vi } from "vitest";
import { PermanentError, Sqs, startWorker } from "../../src/index.js";
import { startLocalSqs } from "../../src/local/index.js";
import { traceJobs, traceSends } from "../../src/monitor/otel.js";
import { registerTracing } from "./support.js";

const { exporter, tracer, getSpans, runInSpan } = registerTracing();
new AwsInstrumentation().enable();
new HttpInstrumentation({ disableIncomingRequestInstrumentation: true }).enable();
// The instrumentations patch modules as they are required.
const require = createRequire(import.meta.url);
require("node:http");
const { SQSClient } = require("@aws-sdk/client-sqs");

const getTraceId = (name) => getSpans(name)[0].spanContext().traceId;

async function createInstrumentedQueue(queueOptions = {}) {
  const local = await startLocalSqs({ ledger: true });
  onTestFinished(() => local.close());
  const sdkClient = new SQSClient({ endpoint: local.endpoint });
  onTestFinished(() => sdkClient.destroy());
  const sqs = new Sqs({ sdkClient, checksums: true });
  const queue = await sqs.createQueue("jobs", { ...queueOptions, deadLetter: true });
  const getSentAttributes = () => local.ledger.filter(({ event }) => event === "sent").map((sent) => sent.attributes);
  return { queue, getSentAttributes };
}

test.each([
  ["with traceSends", traceSends()],
  ["without traceSends", {}],
])("%s, each entry of a shared batch has the trace and baggage of its sender", async (_, queueOptions) => {
  const { queue, getSentAttributes } = await createInstrumentedQueue(queueOptions);
  const baggage = propagation.createBaggage({ tenant: { value: "a" } });
  await Promise.all([
    context.with(propagation.setBaggage(context.active(), baggage), () => runInSpan("first", () => queue.send(1))),
    runInSpan("second", () => queue.send(2, { attributes: { bytes: Buffer.from([255]) } })),
  ]);
  expect(getSpans("jobs send")).toHaveLength(1);
  expect(getSentAttributes().map(({ traceparent, baggage }) => [traceparent.split("-")[1], baggage])).toEqual([
    [getTraceId("first"), "tenant=a"],
    [getTraceId("second"), undefined],
  ]);
});

test("a send outside any span keeps the instrumentation's spans and attribute", async () => {
  const { queue, getSentAttributes } = await createInstrumentedQueue();
  await queue.send(1);
  expect(getSpans("POST")).toHaveLength(1);
  expect(getSentAttributes()[0].traceparent).toContain(getSpans("jobs send")[0].spanContext().spanId);
});

test("a dead letter keeps its traceparent", async () => {
  vi.spyOn(console, "error").mockReturnValue();
  const { queue, getSentAttributes } = await createInstrumentedQueue(traceSends());
  await queue.send(1);
  const handler = () => Promise.reject(new PermanentError("no"));
  await runInSpan("main", () => startWorker(queue, handler, { stopAfter: { jobs: 1 } }).done);
  const [original, deadLetter] = getSentAttributes();
  expect(deadLetter.traceparent).toBe(original.traceparent);
});

test("a trace takes a message past neither 10 attributes nor the size limit", async () => {
  const { queue, getSentAttributes } = await createInstrumentedQueue({ format: "text" });
  const attributes = Object.fromEntries(Array.from({ length: 9 }, (_, index) => [`a${index}`, "x"]));
  const baggage = propagation.createBaggage({ tenant: { value: "a" } });
  await Promise.all([
    queue.send("first", { attributes }),
    context.with(propagation.setBaggage(context.active(), baggage), () =>
      runInSpan("second", () => queue.send("second", { attributes })),
    ),
  ]);
  await queue.send("x".repeat(1_048_560));
  expect(getSentAttributes().map((sent) => Object.keys(sent ?? {}).length)).toEqual([10, 9, 0]);
});

test.each([
  ["outside any span", (start) => start()],
  ["inside a span that then ends", (start) => runInSpan("boot", async () => ({ done: start().done }))],
])("the polls and deletes of a worker that starts %s create no span", async (_, runStart) => {
  const { queue } = await createInstrumentedQueue();
  await queue.send(1);
  exporter.reset();
  const handler = traceJobs(() => tracer.startSpan("encode").end());
  await (await runStart(() => startWorker(queue, handler, { stopAfter: { jobs: 1 } }))).done;
  const names = exporter.getFinishedSpans().map(({ name }) => name);
  expect(names.filter((name) => name !== "boot")).toEqual(["encode", "process jobs"]);
});
