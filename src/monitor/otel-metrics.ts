// The metrics of OpenTelemetry's conventions for messaging.

import { type Attributes, type Counter, type Histogram, type MeterProvider, metrics } from "@opentelemetry/api";
import { JOB_BUCKET_SECONDS } from "./buckets.js";

/** As the conventions advise. */
const SEND_BUCKET_SECONDS = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10];

interface OperationInstruments {
  messageCount: Counter<Attributes>;
  duration: Histogram<Attributes>;
}

type Instruments = Record<"send" | "process", OperationInstruments>;

/** By provider, because the application may register its SDK after the first send. */
const instrumentsByProvider = new WeakMap<MeterProvider, Instruments>();

export function getInstruments(): Instruments {
  return instrumentsByProvider.getOrInsertComputed(metrics.getMeterProvider(), createInstruments);
}

function createInstruments(provider: MeterProvider): Instruments {
  const meter = provider.getMeter("sqs-crew");
  const createCounter = (name: string, description: string): Counter =>
    meter.createCounter(name, { description, unit: "{message}" });
  const createHistogram = (name: string, description: string, explicitBucketBoundaries: number[]): Histogram =>
    meter.createHistogram(name, { description, unit: "s", advice: { explicitBucketBoundaries } });
  return {
    send: {
      messageCount: createCounter("messaging.client.sent.messages", "Messages whose send was attempted."),
      duration: createHistogram("messaging.client.operation.duration", "How long sends took.", SEND_BUCKET_SECONDS),
    },
    process: {
      messageCount: createCounter("messaging.client.consumed.messages", "Messages that were passed to a handler."),
      duration: createHistogram("messaging.process.duration", "How long handlers ran.", JOB_BUCKET_SECONDS),
    },
  };
}
