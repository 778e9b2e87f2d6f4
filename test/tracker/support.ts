import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { startWorker } from "../../src/index.js";
import { startLocalSqs } from "../../src/local/index.js";
import { createStoreError } from "../../src/tracker/errors.js";
import { openTracker } from "../../src/tracker/index.js";
import { SqliteStore } from "../../src/tracker/stores/sqlite.js";
import { createTestEnvironment } from "../support/test-environment.js";

export const ZERO_COUNTS = { total: 0, pending: 0, running: 0, succeeded: 0, failed: 0, cancelled: 0, missing: 0 };
export const getId = ({ id }) => id;
export const createVideos = (count) => Array.from({ length: count }, (_, index) => ({ id: `v${index}` }));
export const listJobs = (jobSet, options) => Array.fromAsync(jobSet.listJobs(options));
export const listKeys = async (jobSet, options) => (await listJobs(jobSet, options)).map(({ key }) => key);

export async function createSqliteUrl() {
  const directory = await mkdtemp(join(tmpdir(), "sqs-crew-tracker-"));
  onTestFinished(() => rm(directory, { recursive: true, force: true }));
  return `sqlite:${join(directory, "jobs.db")}`;
}

async function openTestTracker(url, options) {
  const tracker = await openTracker(url, options);
  onTestFinished(() => tracker.close());
  return tracker;
}

/** A local server and a SQLite tracker on one virtual clock, with the set "launch" and the queue "videos". */
export async function createTrackedEnvironment({ name = "videos", server, ...settings } = {}) {
  const url = await createSqliteUrl();
  const trackers = [];
  // Registered first, so that it runs after the workers have stopped.
  onTestFinished(() => Promise.all(trackers.map((tracker) => tracker.close())));
  const environment = await createTestEnvironment(server);
  const { clock, sqs } = environment;
  const connectTracker = async (trackerUrl = url) => {
    trackers.push(await openTracker(trackerUrl, { clock, sqs }));
    return trackers.at(-1);
  };
  const tracker = await connectTracker();
  return {
    ...environment,
    url,
    tracker,
    connectTracker,
    queue: await sqs.createQueue(name, settings),
    jobSet: tracker.getJobSet("launch"),
    startTrackedWorker: (queue, handler, options, start) =>
      environment.startTestWorker(queue, handler, { tracker, ...options }, start),
  };
}

/** Like `createTrackedEnvironment`, on the real clock, for a store in another process. */
export async function createRealTimeEnvironment({ url, options }) {
  const local = await startLocalSqs({ ledger: true });
  onTestFinished(() => local.close());
  const tracker = await openTestTracker(url, options);
  return {
    local,
    tracker,
    jobSet: tracker.getJobSet("launch"),
    queue: await local.sqs.createQueue("videos", { deadLetter: true }),
    startTrackedWorker(queue, handler, workerOptions) {
      const worker = startWorker(queue, handler, { tracker, concurrency: 10, ...workerOptions });
      onTestFinished(() => worker.stop({ graceSeconds: 0 }));
      return worker.on("failed", () => {});
    },
  };
}

/** Sends a copy of each visible message, with its state, as a send whose response was lost does. */
export async function duplicateMessages({ queueClient }) {
  const [input] = queueClient.createReceiveRequest(10, 1, 0);
  const { Messages } = await queueClient.call("ReceiveMessage", input);
  for (const { Body, MessageAttributes } of Messages)
    await queueClient.call("SendMessageBatch", { Entries: [{ Id: "0", MessageBody: Body, MessageAttributes }] });
}

/** While `outage.isDown`, fails the reads and writes of every SQLite store for which `shouldFail` is true. */
export function injectOutage(shouldFail = () => true) {
  const outage = { isDown: true };
  for (const method of ["get", "update"]) {
    const original = SqliteStore.prototype[method];
    vi.spyOn(SqliteStore.prototype, method).mockImplementation(function (...args) {
      if (!outage.isDown || !shouldFail(method, ...args)) return original.apply(this, args);
      return Promise.reject(createStoreError("sqlite:test", "disk I/O error"));
    });
  }
  onTestFinished(() => {
    outage.isDown = false;
  });
  return outage;
}
