import { Counter, Gauge, Histogram, Registry } from "@prometheus-io/client";
import type { WorkerStats } from "../worker/status/stats.js";
import type { Worker } from "../worker/worker.js";
import { JOB_BUCKET_SECONDS } from "./buckets.js";

type ObservedWorker = Pick<Worker, "queueNames" | "stats" | "health">;

/** One worker's Prometheus metrics. Counts are read from the worker at each scrape, so they always match its stats. */
export class Metrics {
  // Not the global registry, which belongs to the application.
  readonly #registry = new Registry();
  readonly #durationHistogram = this.#addHistogram("job_duration_seconds", "How long handlers ran.");
  readonly #waitHistogram = this.#addHistogram("queue_wait_seconds", "Time from send to first attempt.");
  readonly contentType: string = this.#registry.contentType;

  constructor(private readonly worker: ObservedWorker) {
    for (const queue of worker.queueNames) {
      this.#durationHistogram.zero({ queue });
      this.#waitHistogram.zero({ queue });
    }
    this.#addCounter("jobs_total", "Jobs, by how their attempt ended.", "outcome", (stats) => {
      const { succeeded, failed, postponed, released } = stats;
      return { succeeded, failed, postponed, released };
    });
    this.#addCounter("incidents_total", "Jobs that were dead-lettered or may run twice.", "kind", (stats) => {
      return { dead_lettered: stats.deadLettered, lease_lost: stats.leasesLost, undeleted: stats.undeleted };
    });
    this.#addCounter("requests_total", "The worker's requests to SQS, retries included.", "action", ({ requests }) => {
      return { receive: requests.receive, delete: requests.delete, change_visibility: requests.changeVisibility };
    });
    const { queueNames } = worker;
    this.#addGauge("slots_in_use", "Jobs that are running.", queueNames, (queue) => worker.stats(queue).running);
    this.#addGauge("jobs_waiting", "Jobs received, not started.", queueNames, (queue) => worker.stats(queue).waiting);
    // These gauges are per worker. If they were repeated per queue, a sum would count them more than once.
    const allQueues = [queueNames.join()];
    this.#addGauge("slots", "How many jobs can run at once.", allQueues, () => worker.stats().concurrency);
    this.#addGauge("jobs_stuck", "Aborted jobs whose handlers still run.", allQueues, () => worker.health().stuckJobs);
    this.#addGauge("healthy", "1 while /healthz returns 200, else 0.", allQueues, () => Number(worker.health().ok));
  }

  recordDuration(queue: string, ms: number): void {
    this.#durationHistogram.observe({ queue }, ms / 1000);
  }

  recordWait(queue: string, ms: number): void {
    // The send time is from SQS's clock, which may be ahead of the local one. Some SQS-compatible servers omit it.
    if (!Number.isNaN(ms)) this.#waitHistogram.observe({ queue }, Math.max(0, ms) / 1000);
  }

  serialize(): Promise<string> {
    return this.#registry.metrics();
  }

  #addHistogram(name: string, help: string): Histogram<"queue"> {
    return new Histogram({ ...this.#createConfig(name, help), labelNames: ["queue"], buckets: JOB_BUCKET_SECONDS });
  }

  #addCounter(name: string, help: string, label: string, getCounts: (stats: WorkerStats) => object): void {
    const collect = (): void => {
      counter.reset();
      for (const queue of this.worker.queueNames) {
        const counts = Object.entries(getCounts(this.worker.stats(queue)));
        for (const [value, count] of counts) counter.inc({ [label]: value, queue }, count);
      }
    };
    const counter = new Counter({ ...this.#createConfig(name, help), labelNames: [label, "queue"], collect });
  }

  #addGauge(name: string, help: string, queues: readonly string[], getValue: (queue: string) => number): void {
    const collect = (): void => {
      for (const queue of queues) gauge.set({ queue }, getValue(queue));
    };
    const gauge = new Gauge({ ...this.#createConfig(name, help), labelNames: ["queue"], collect });
  }

  #createConfig(name: string, help: string): { name: string; help: string; registers: Registry[] } {
    return { name: `sqs_crew_${name}`, help, registers: [this.#registry] };
  }
}
