import { createHash, randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { idempotent } from "../../src/index.js";
import { createTestJob } from "./support.js";

export const createUniqueKey = () => createHash("sha256").update(randomUUID()).digest("hex");

/** A clock that only `advanceSeconds` moves. It has no timers, because the stores use none. */
export function createManualClock() {
  let nowMs = 1_800_000_000_000;
  return {
    monotonicMs: () => nowMs,
    epochMs: () => nowMs,
    advanceSeconds(seconds) {
      nowMs += seconds * 1000;
    },
  };
}

/**
 * The contract of every store. `open` returns a store and `advancePastExpiry(seconds)`, which returns once every record
 * with that lifetime has expired.
 */
export function defineStoreSuite(open) {
  async function setUp() {
    const { store, advancePastExpiry } = await open();
    const key = createUniqueKey();
    return {
      store,
      advancePastExpiry,
      claim: (owner, seconds = 60) => store.swap(key, owner, owner, seconds),
      finish: (owner, seconds = 60) => store.swap(key, owner, "done", seconds),
      release: (owner) => store.swap(key, owner, undefined, 60),
    };
  }

  async function race(claim) {
    const owners = Array.from({ length: 30 }, (_, index) => `running-${index}`);
    const found = await Promise.all(owners.map((owner) => claim(owner)));
    const winners = owners.filter((_, index) => found[index] === undefined);
    expect(winners).toHaveLength(1);
    expect(new Set(found)).toEqual(new Set([undefined, winners[0]]));
  }

  test("exactly one concurrent claim acquires a free key", async () => {
    await race((await setUp()).claim);
  });

  test("exactly one concurrent claim replaces an expired one, whose owner can no longer write", async () => {
    const { claim, finish, release, advancePastExpiry } = await setUp();
    await claim("running-old", 1);
    await advancePastExpiry(1);
    await race(claim);
    const found = [await claim("running-old"), await finish("running-old"), await release("running-old")];
    expect(found).toEqual(Array(3).fill(await claim("running-late")));
    expect(found[0]).toMatch(/^running-\d+$/);
  });

  test("a renewal extends the claim", async () => {
    const { claim, advancePastExpiry } = await setUp();
    await claim("running-a", 1);
    await claim("running-a", 60);
    await advancePastExpiry(1);
    expect(await claim("running-a")).toBe("running-a");
    expect(await claim("running-b")).toBe("running-a");
  });

  test("a released key is free, and releasing a free key does nothing", async () => {
    const { claim, release } = await setUp();
    await claim("running-a");
    expect(await release("running-a")).toBe("running-a");
    expect(await release("running-a")).toBeUndefined();
    expect(await claim("running-b")).toBeUndefined();
  });

  test.each([14, 30, 365])("done for %i days cannot be claimed, renewed or released", async (days) => {
    const { claim, finish, release } = await setUp();
    await claim("running-a");
    expect(await finish("running-a", days * 86_400)).toBe("running-a");
    expect([await claim("running-a"), await release("running-a"), await claim("running-b")]).toEqual(
      Array(3).fill("done"),
    );
  });

  test("a key whose claim is missing can still be marked done", async () => {
    const { claim, finish } = await setUp();
    expect(await finish("running-a")).toBeUndefined();
    expect(await claim("running-b")).toBe("done");
  });

  test("a done record expires", async () => {
    const { claim, finish, advancePastExpiry } = await setUp();
    await finish("running-a", 1);
    await advancePastExpiry(1);
    expect(await claim("running-b")).toBeUndefined();
  });

  test("each key runs once, and distinct keys do not collide", async () => {
    const { store } = await setUp();
    const long = "k".repeat(5000);
    const keys = ["../..", "a/b", "a b\r\n", "\0", "A", "a", "\ud800", "\ud801", `${long}1`, `${long}2`];
    const scope = randomUUID();
    const handledKeys = [];
    const handler = idempotent((job) => handledKeys.push(job.body), { store, key: (job) => scope + job.body });
    await Promise.all([...keys, ...keys, ...keys].map((key) => handler(createTestJob(key))));
    expect(handledKeys.sort()).toEqual(keys.sort());
  });
}
