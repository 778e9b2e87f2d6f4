import { getCpuMs, getMonotonicMs } from "../run/clock.js";

const SAMPLE_INTERVAL_MS = 2;

/** Measures the server's counts during one trial, excluding the requests that filled the queue. */
export class ServerMeter {
  /** Resolves when the server has deleted `count` messages. */
  whenAllDeleted;
  #local;
  #ignoredAction;
  #initialTotals;
  #timer;
  #cpuBeforeMs = getCpuMs();
  #lastDeleteMs;

  constructor(local, count, ignoredAction) {
    this.#ignoredAction = ignoredAction;
    this.#local = local;
    this.#initialTotals = this.#getTotals();
    this.whenAllDeleted = new Promise((resolve) => {
      this.#timer = setInterval(() => {
        const { requestCount, deletedCount } = this.#getTotals();
        // Measure server CPU from the first request, excluding the contender's start-up.
        if (requestCount === this.#initialTotals.requestCount) this.#cpuBeforeMs = getCpuMs();
        if (deletedCount - this.#initialTotals.deletedCount < count) return;
        this.#lastDeleteMs = getMonotonicMs();
        this.stop();
        resolve();
      }, SAMPLE_INTERVAL_MS);
    });
  }

  getStats() {
    const deltas = Object.entries(this.#getTotals()).map(([name, total]) => [name, total - this.#initialTotals[name]]);
    return { ...Object.fromEntries(deltas), cpuMs: getCpuMs() - this.#cpuBeforeMs, lastDeleteMs: this.#lastDeleteMs };
  }

  stop() {
    clearInterval(this.#timer);
  }

  #getTotals() {
    const { requests, sent, received, deleted, connectionCount, fullHandshakeCount } = this.#local.counts();
    const includedRequests = Object.entries(requests).filter(([action]) => action !== this.#ignoredAction);
    return {
      requestCount: includedRequests.reduce((sum, [, count]) => sum + count, 0),
      sentCount: sent,
      receivedCount: received,
      deletedCount: deleted,
      connectionCount,
      fullHandshakeCount,
    };
  }
}
