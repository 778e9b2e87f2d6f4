// One trace spans the request that sends a job and the job's handler.
// Run it with: node examples/tracing.ts
import { context, propagation, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import { InMemorySpanExporter, SimpleSpanProcessor, TracerProvider } from "@opentelemetry/sdk-trace";
import { startWorker } from "sqs-crew";
import { startLocalSqs } from "sqs-crew/local";
import { traceJobs, traceSends } from "sqs-crew/otel";

// In production, use an exporter that sends to your collector.
const exporter = new InMemorySpanExporter();
context.setGlobalContextManager(new AsyncLocalStorageContextManager());
propagation.setGlobalPropagator(new W3CTraceContextPropagator());
trace.setGlobalTracerProvider(new TracerProvider({ spanProcessors: [new SimpleSpanProcessor({ exporter })] }));
const tracer = trace.getTracer("video-app");

const local = await startLocalSqs();
const videos = await local.sqs.createQueue<{ id: number }>("videos", traceSends());

await tracer.startActiveSpan("upload", async (span) => {
  await videos.send({ id: 17 });
  span.end();
});

const encode = traceJobs<{ id: number }>(({ body }) => tracer.startSpan(`encode video ${body.id}`).end());
await startWorker(videos, encode, { stopAfter: { jobs: 1 } }).done;
await local.close();

for (const span of exporter.getFinishedSpans()) console.log(`trace ${span.spanContext().traceId}: ${span.name}`);
