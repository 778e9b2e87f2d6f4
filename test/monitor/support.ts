import { context, propagation, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { CompositePropagator, W3CBaggagePropagator, W3CTraceContextPropagator } from "@opentelemetry/core";
import { InMemorySpanExporter, SimpleSpanProcessor, TracerProvider } from "@opentelemetry/sdk-trace";
import { pino } from "pino";
import { beforeEach } from "vitest";

/** Registers OpenTelemetry's SDK for one test file. Each test starts with no finished spans. */
export function registerTracing() {
  const exporter = new InMemorySpanExporter();
  const propagator = new CompositePropagator({
    propagators: [new W3CTraceContextPropagator(), new W3CBaggagePropagator()],
  });
  context.setGlobalContextManager(new AsyncLocalStorageContextManager());
  propagation.setGlobalPropagator(propagator);
  trace.setGlobalTracerProvider(new TracerProvider({ spanProcessors: [new SimpleSpanProcessor({ exporter })] }));
  beforeEach(() => exporter.reset());
  const tracer = trace.getTracer("test");
  return {
    exporter,
    propagator,
    tracer,
    getSpans: (name) => exporter.getFinishedSpans().filter((span) => span.name === name),
    runInSpan: (name, operation) => tracer.startActiveSpan(name, (span) => operation().finally(() => span.end())),
  };
}

/** Creates a pino logger whose lines are parsed into `entries`. */
export function createPinoLogger(level = "info") {
  const entries = [];
  const formatters = { level: (label) => ({ level: label }) };
  return { entries, logger: pino({ level, formatters }, { write: (line) => entries.push(JSON.parse(line)) }) };
}
