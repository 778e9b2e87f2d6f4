import type { IncomingMessage, ServerResponse } from "node:http";
import { getRunAtMs } from "../message/run-at.js";
import { systemClock } from "../util/clock.js";
import { isLoopbackHost } from "../util/loopback.js";
import type { Worker } from "../worker/worker.js";

/** A request listener for `node:http`, and a middleware for Express or Connect. */
export type Monitor = (request: IncomingMessage, response: ServerResponse, next?: () => void) => void;

/**
 * Serves a worker's `/healthz`, `/jobs` and `/metrics`. Any other path goes to `next`, or gets a 404.
 * Call it right after `startWorker`: durations and waits are measured from this call on.
 */
export function monitor<T>(worker: Worker<T>): Monitor {
  if (typeof worker?.observe !== "function") throw new TypeError("worker must be a Worker from startWorker()");
  // Loaded lazily, so that programs without a monitor skip it. Jobs that end during the load are recorded after it.
  const metricsPromise = import("./metrics.js").then(({ Metrics }) => new Metrics(worker));
  worker.observe("started", ({ job }) => {
    // On a later delivery, the time since the send would include earlier attempts and their backoff.
    if (job.receiveCount > 1) return;
    const waitMs = systemClock.epochMs() - Math.max(job.sentAt.getTime(), getRunAtMs(job.rawAttributes));
    return metricsPromise.then((metrics) => metrics.recordWait(job.queue, waitMs));
  });
  for (const event of ["succeeded", "failed"] as const) {
    worker.observe(event, ({ job, durationMs }) =>
      metricsPromise.then((metrics) => metrics.recordDuration(job.queue, durationMs)),
    );
  }

  return (request, response, next) => {
    const [path] = (request.url ?? "").split("?");
    if (path === "/healthz") {
      const health = worker.health();
      sendResponse(response, health.ok ? 200 : 503, "application/json", `${JSON.stringify(health)}\n`);
    } else if (path === "/jobs" && isDnsRebinding(request)) {
      sendResponse(response, 403, "text/plain", "Over loopback, /jobs is served only to 127.0.0.1 and localhost.\n");
    } else if (path === "/jobs") {
      sendResponse(response, 200, "application/json", `${JSON.stringify(worker.jobs())}\n`);
    } else if (path === "/metrics") {
      metricsPromise
        .then(async (metrics) => sendResponse(response, 200, metrics.contentType, await metrics.serialize()))
        .catch((error) => response.destroy(error));
    } else if (next) {
      next();
    } else {
      sendResponse(response, 404, "text/plain", "Not found. Try /healthz, /jobs or /metrics.\n");
    }
  };
}

/** Detects DNS rebinding, by which a web page could resolve its host name to loopback and read the jobs' `note`. */
function isDnsRebinding({ socket, headers }: IncomingMessage): boolean {
  return /^(::1$|(::ffff:)?127\.)/.test(socket.localAddress ?? "") && !isLoopbackHost(headers.host);
}

function sendResponse(response: ServerResponse, status: number, contentType: string, body: string): void {
  response.writeHead(status, { "content-type": contentType, "cache-control": "no-store" }).end(body);
}
