// The tests that both stores must pass: first of the store's interface, and then of job sets on it.
import { describe, expect, onTestFinished, test } from "vitest";
import { PermanentError } from "../../src/index.js";
import { UNFINISHED } from "../../src/tracker/stores/store.js";
import { waitForAbort, waitForEvent } from "../support/test-environment.js";
import {
  createRealTimeEnvironment,
  createVideos,
  duplicateMessages,
  getId,
  listJobs,
  listKeys,
  ZERO_COUNTS,
} from "./support.js";

const JOBS = "jobs/one";
const createRecord = (key, index, status = "pending") => ({ key, index, status, expiresAt: 9e12 });

/** `createLocation()` resolves to the `url` and the `options` of a new tracker, and `openStore(location)` opens its store. */
export function defineStoreSuite(createLocation, openStore) {
  async function openStores(count = 1) {
    const location = await createLocation();
    const stores = [];
    for (let index = 0; index < count; index++) stores.push(await openStore(location));
    onTestFinished(() => Promise.all(stores.map((store) => store.close())));
    return stores;
  }
  const insertAll = (store, records, collection = JOBS) =>
    Promise.all(records.map((record) => store.update(collection, record.key, () => record)));
  const listStoredKeys = async (store, query, collection = JOBS) =>
    (await Array.fromAsync(store.list(collection, query))).flat().map(({ key }) => key);

  describe("the store", () => {
    test("returns records in the order of the keys, whatever their text", async () => {
      const [store] = await openStores();
      const records = ["a", "'; DROP TABLE records; --", "动画#1\u0000\n", "__proto__"].map((key, index) =>
        createRecord(key, index),
      );
      await insertAll(store, records);
      const keys = records.map(({ key }) => key).reverse();
      expect(await store.get(JOBS, ["unknown", ...keys])).toEqual([undefined, ...records.toReversed()]);
      expect(await store.get("jobs/other", ["a"])).toEqual([undefined]);
    });

    test("loses no update when two connections change one record", async () => {
      const stores = await openStores(2);
      const increment = (record = { ...createRecord("a", 0), count: 0 }) => ({ ...record, count: record.count + 1 });
      await Promise.all(Array.from({ length: 20 }, (_, index) => stores[index % 2].update(JOBS, "a", increment)));
      expect(await stores[0].get(JOBS, ["a"])).toMatchObject([{ count: 20 }]);
    });

    test("writes nothing if the change returns undefined", async () => {
      const [store] = await openStores();
      expect(await store.update(JOBS, "a", () => undefined)).toBeUndefined();
      expect(await listStoredKeys(store)).toEqual([]);
    });

    test("lists by index, with each filter and in pages", async () => {
      const [store] = await openStores();
      const statuses = ["pending", "succeeded", "running", "failed"];
      const records = Array.from({ length: 40 }, (_, index) =>
        createRecord(`k${index}`, index * 2 ** 32, statuses[index % 4]),
      );
      await insertAll(store, records.toReversed());
      const getKeys = (predicate) => records.filter(predicate).map(({ key }) => key);
      expect(await listStoredKeys(store, { pageSize: 7 })).toEqual(getKeys(() => true));
      for (const status of statuses)
        expect(await listStoredKeys(store, { statuses: [status] })).toEqual(
          getKeys((record) => record.status === status),
        );
      expect(await listStoredKeys(store, { statuses: UNFINISHED, pageSize: 9 })).toEqual(
        getKeys((_, index) => index % 2 === 0),
      );
      expect(await listStoredKeys(store, { statuses: ["failed", "running"] })).toEqual(
        getKeys((_, index) => index % 4 >= 2),
      );
      expect(await listStoredKeys(store, { afterIndex: 37 * 2 ** 32 })).toEqual(["k38", "k39"]);
      expect(await listStoredKeys(store, { keyContains: "7" })).toEqual(["k7", "k17", "k27", "k37"]);
    });

    test("counts the statuses through their changes", async () => {
      const [store, otherStore] = await openStores(2);
      await insertAll(store, [createRecord("a", 0), createRecord("b", 1), createRecord("c", 2)]);
      await insertAll(store, [
        createRecord("a", 0, "succeeded"),
        createRecord("b", 1, "failed"),
        createRecord("c", 2, "running"),
      ]);
      await store.flush();
      expect(await otherStore.estimateCounts(JOBS)).toMatchObject({ succeeded: 1, failed: 1, running: 1 });
      expect(await otherStore.hasUnfinished(JOBS)).toBe(true);
      await insertAll(store, [createRecord("c", 2, "succeeded")]);
      expect(await otherStore.hasUnfinished(JOBS)).toBe(false);
      expect(await otherStore.countRecords(JOBS)).toMatchObject({ succeeded: 2, failed: 1 });
    });

    test("deletes a record, or a collection with its counts", async () => {
      const [store] = await openStores();
      await insertAll(store, [createRecord("a", 0), createRecord("b", 1)]);
      await insertAll(store, [createRecord("a", 0), createRecord("b", 1)], "sets");
      await store.deleteCollection(JOBS);
      await store.deleteRecord("sets", "a");
      expect(await listStoredKeys(store)).toEqual([]);
      expect(await store.estimateCounts(JOBS)).toEqual({});
      expect(await listStoredKeys(store, {}, "sets")).toEqual(["b"]);
    });
  });

  describe("a job set on the store", () => {
    const createEnvironment = async () => createRealTimeEnvironment(await createLocation());

    test("records each outcome, completes, and sends only the failures again", async () => {
      const { local, jobSet, queue, startTrackedWorker } = await createEnvironment();
      const done = await local.sqs.createQueue("done");
      const options = { key: getId, onComplete: { queue: done, body: "launch" } };
      let isFixed = false;
      await jobSet.sendAll(queue, createVideos(12), options);
      expect(await jobSet.getCounts()).toEqual({ ...ZERO_COUNTS, total: 12, pending: 12 });
      startTrackedWorker(queue, ({ body }) => {
        if (body.id === "v3" && !isFixed) throw new PermanentError("no audio stream");
        return { output: `${body.id}.mp4` };
      });
      expect(await jobSet.waitUntilComplete()).toEqual({ ...ZERO_COUNTS, total: 12, succeeded: 11, failed: 1 });
      expect(await jobSet.getJob("v4")).toMatchObject({
        status: "succeeded",
        attemptCount: 1,
        result: { output: "v4.mp4" },
      });
      expect(await listJobs(jobSet, { status: "failed" })).toMatchObject([
        { body: { id: "v3" }, error: "no audio stream" },
      ]);
      expect(local.depth("done").visible).toBe(1);

      isFixed = true;
      const result = await jobSet.sendAll(queue, createVideos(13), options);
      expect(result).toMatchObject({ sent: 2, enqueued: { new: 1, failed: 1 }, skipped: { succeeded: 11 } });
      expect(await jobSet.waitUntilComplete()).toEqual({ ...ZERO_COUNTS, total: 13, succeeded: 13 });
      expect(await listKeys(jobSet)).toEqual(createVideos(13).map(getId));
      expect(local.depth("done").visible).toBe(2);
    });

    test("runs a key once although its message arrives twice", async () => {
      const { jobSet, queue, startTrackedWorker } = await createEnvironment();
      await jobSet.sendAll(queue, createVideos(5), { key: getId });
      await duplicateMessages(queue);
      const keys = [];
      startTrackedWorker(queue, (job) => keys.push(job.jobSet.key));
      await jobSet.waitUntilComplete();
      expect(keys.sort()).toEqual(createVideos(5).map(getId));
    });

    test("aborts a cancelled job, and lists its worker until that stops", async () => {
      const { tracker, jobSet, queue, startTrackedWorker } = await createEnvironment();
      await jobSet.sendAll(queue, createVideos(1), { key: getId });
      const worker = startTrackedWorker(queue, waitForAbort);
      await waitForEvent(worker, "started");
      const discarded = waitForEvent(worker, "discarded");
      expect(await jobSet.cancel(["v0", "v9"])).toEqual({ cancelled: 1, unknownKeys: ["v9"] });
      expect(await discarded).toMatchObject({ reason: "cancelled" });
      expect(await tracker.listWorkers()).toMatchObject([{ pid: process.pid, queues: ["videos"], concurrency: 10 }]);
      await worker.stop({ graceSeconds: 0 });
      expect(await tracker.listWorkers()).toEqual([]);
      expect(await tracker.listJobSets()).toMatchObject([
        { name: "launch", state: "complete", counts: { cancelled: 1 } },
      ]);
    });

    test("forgets a deleted set", async () => {
      const { tracker, jobSet, queue } = await createEnvironment();
      await jobSet.sendAll(queue, createVideos(3));
      expect(await tracker.deleteJobSet("launch")).toBe(true);
      await expect(jobSet.getCounts()).rejects.toMatchObject({ code: "JobSetNotFound" });
      expect(await jobSet.sendAll(queue, createVideos(3))).toMatchObject({ enqueued: { new: 3 } });
    });
  });
}
