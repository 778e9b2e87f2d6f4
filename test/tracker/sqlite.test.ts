import { readFile, writeFile } from "node:fs/promises";
import { DatabaseSync } from "node:sqlite";
import { expect, test } from "vitest";
import { openTracker } from "../../src/tracker/index.js";
import { SqliteStore } from "../../src/tracker/stores/sqlite.js";
import { defineStoreSuite } from "./store-suite.js";
import { createSqliteUrl, createTrackedEnvironment, createVideos, getId, listJobs, ZERO_COUNTS } from "./support.js";

const getPath = (url) => url.slice("sqlite:".length);

defineStoreSuite(
  async () => ({ url: await createSqliteUrl() }),
  ({ url }) => SqliteStore.open(url, getPath(url), true),
);

test.for(["redis://user:secret@host", "jobs.db", "sqlite:", undefined])(
  "the URL %s is rejected, and not quoted",
  async (url) => {
    await expect(openTracker(url)).rejects.toThrow(/^tracker must be sqlite:FILE or dynamodb:TABLE$/);
  },
);

test("a file that is not a tracker is rejected, and left unchanged", async () => {
  const [textUrl, databaseUrl] = [await createSqliteUrl(), await createSqliteUrl()];
  await writeFile(getPath(textUrl), "id,url\n".repeat(100));
  using database = new DatabaseSync(getPath(databaseUrl));
  database.exec("CREATE TABLE users (id)");
  const originalBytes = await readFile(getPath(databaseUrl));
  await expect(openTracker(textUrl)).rejects.toThrow("file is not a database");
  await expect(openTracker(databaseUrl)).rejects.toThrow("the file is another program's database");
  expect(await readFile(getPath(databaseUrl))).toEqual(originalBytes);
});

test("a missing directory, or a missing file without create, is named", async () => {
  const url = await createSqliteUrl();
  await expect(openTracker(url, { create: false })).rejects.toThrow(`${url}: the file does not exist`);
  await expect(openTracker(`${url}/jobs.db`)).rejects.toThrow("Its directory must exist");
});

test("a store of a later version is rejected", async () => {
  const url = await createSqliteUrl();
  await (await openTracker(url)).close();
  using database = new DatabaseSync(getPath(url));
  database.exec("UPDATE records SET data = json_set(data, '$.version', 2)");
  await expect(openTracker(url)).rejects.toThrow("it has the format version 2. Upgrade sqs-crew");
});

test("a write waits for another connection's lock without blocking the event loop", async () => {
  const url = await createSqliteUrl();
  const store = await SqliteStore.open(url, getPath(url), true);
  using database = new DatabaseSync(getPath(url));
  database.exec("BEGIN IMMEDIATE");
  const update = store.update("sets", "a", () => ({ key: "a", status: "open", index: 0, expiresAt: 9e12 }));
  setImmediate(() => database.exec("COMMIT"));
  expect(await update).toMatchObject({ key: "a" });
  await store.close();
});

test("a set and its jobs expire 30 days after its last change", async () => {
  const { clock, url, jobSet, queue, connectTracker } = await createTrackedEnvironment();
  await jobSet.sendAll(queue, createVideos(3));
  clock.blockEventLoop(29 * 86_400);
  expect(await (await connectTracker()).listJobSets()).toHaveLength(1);
  clock.blockEventLoop(2 * 86_400);
  expect(await (await connectTracker()).listJobSets()).toEqual([]);
  using database = new DatabaseSync(getPath(url));
  expect(database.prepare("SELECT collection FROM records").all()).toEqual([{ collection: "metadata" }]);
});

test("a version 1 file opens whole, and its set can be sent again", async () => {
  const { queue, connectTracker } = await createTrackedEnvironment();
  const url = await createSqliteUrl();
  using database = new DatabaseSync(getPath(url));
  database.exec(await readFile(new URL("fixtures/tracker-v1.sql", import.meta.url), "utf8"));
  const jobSet = (await connectTracker(url)).getJobSet("launch");
  expect(await jobSet.getCounts()).toEqual({ ...ZERO_COUNTS, total: 3, succeeded: 1, failed: 1, cancelled: 1 });
  expect(await listJobs(jobSet)).toMatchObject([
    { key: "v0", status: "succeeded", body: { id: "v0" }, attemptCount: 1, result: { output: "v0.mp4" } },
    { key: "v1", status: "failed", error: "no audio stream", checkpoint: { segment: 2 } },
    { key: "v2", status: "cancelled", attemptCount: 0 },
  ]);
  const result = await jobSet.sendAll(queue, createVideos(3), { key: getId });
  expect(result).toMatchObject({ enqueued: { failed: 1, cancelled: 1 }, skipped: { succeeded: 1 } });
});
