import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { fileStore, idempotent, memcachedStore, memoryStore, redisStore } from "../../src/index.js";
import { createManualClock, createUniqueKey, defineStoreSuite } from "./store-suite.js";
import { createTempDirectory, createTestJob, waitUntil } from "./support.js";

describe("memoryStore", () => {
  defineStoreSuite(() => {
    const clock = createManualClock();
    return { store: memoryStore({ clock }), advancePastExpiry: clock.advanceSeconds };
  });

  test("when full it evicts the oldest finished key, never a running one", async () => {
    const store = memoryStore({ maxKeys: 3 });
    await store.swap("busy", "running-a", "running-a", 60);
    for (let index = 0; index < 100; index++) await store.swap(`key${index}`, "running-a", "done", 60);
    const readRecord = (key) => store.swap(key, "running-b", undefined, 60);
    expect(await Promise.all(["busy", "key97", "key98", "key99"].map(readRecord))).toEqual([
      "running-a",
      undefined,
      "done",
      "done",
    ]);
  });

  test("when full of running keys it rejects more, until one expires", async () => {
    const clock = createManualClock();
    const store = memoryStore({ maxKeys: 1, clock });
    await store.swap("first", "running-a", "running-a", 60);
    await expect(store.swap("second", "running-b", "running-b", 60)).rejects.toThrow(/raise maxKeys/);
    clock.advanceSeconds(60);
    expect(await store.swap("second", "running-b", "running-b", 60)).toBeUndefined();
  });
});

describe("fileStore", () => {
  defineStoreSuite(() => {
    const clock = createManualClock();
    return {
      store: fileStore(join(createTempDirectory(), "not/yet/made"), { clock }),
      advancePastExpiry: clock.advanceSeconds,
    };
  });

  test("its layout is the documented one", async () => {
    const directory = createTempDirectory();
    const listRecords = () =>
      readdirSync(directory, { recursive: true }).filter((path) => path.split("/").length === 3);
    let whileRunning = [];
    const handler = () => {
      whileRunning = listRecords();
    };
    const store = fileStore(directory, { clock: createManualClock() });
    await idempotent(handler, { store, key: () => ["charge", 17] })(createTestJob(""));

    const keyDirectory = "ec/ecfe6065dc827922b2c7d3aa13853dac09b3c5cb3af73b809ca4c521942bce9a";
    expect(whileRunning).toEqual([expect.stringMatching(`^${keyDirectory}/running-[0-9a-f-]{36}\\.1800000030000$`)]);
    expect(listRecords()).toEqual([`${keyDirectory}/done.1801209600000`]);
  });

  test("new keys remove expired ones and the temporary directories of killed processes, and nothing else", async () => {
    const [shard, clock] = [join(createTempDirectory(), "00"), createManualClock()];
    const store = fileStore(join(shard, ".."), { clock });
    const addKeys = async (count, seconds) => {
      const keys = Array.from({ length: count }, () => `00${createUniqueKey().slice(2)}`);
      for (const key of keys) await store.swap(key, "running-a", "done", seconds);
      return keys;
    };
    const [old] = await addKeys(10, 60);
    mkdirSync(join(shard, `${old}.draft`));
    writeFileSync(join(shard, `${old}.draft`, "running-a.1"), "");
    writeFileSync(join(shard, "notes.txt"), "");
    clock.advanceSeconds(60);
    const unexpiredKeys = await addKeys(100, 60);
    await waitUntil(() => expect(readdirSync(shard).sort()).toEqual([...unexpiredKeys, "notes.txt"].sort()));
  });
});

test("each store rejects invalid arguments", () => {
  expect(() => memoryStore({ maxKeys: 0 })).toThrow(/maxKeys/);
  expect(() => fileStore("")).toThrow(/path of a directory/);
  expect(() => redisStore("redis://:secret@localhost")).toThrow(/^redisStore takes a client of [^:]*$/);
  expect(() => memcachedStore({ get() {}, add() {} })).toThrow(/"memcache-client" package/);
});
