import { once } from "node:events";
import { describe, expect, test, vi } from "vitest";
import { idempotent, memoryStore } from "../../src/index.js";
import { JobAborted, RetryAfter } from "../../src/job/errors.js";
import { Cancellation } from "../../src/job/job.js";
import { createVirtualClock } from "../support/virtual-clock.js";
import { createTestJob } from "./support.js";

const timeout = new JobAborted("Timeout", "too slow");
const neverResolve = () => new Promise(() => {});
const rejectConnection = () => Promise.reject(new Error("connection refused"));

/** Each job's body is the function that its handler runs, and all jobs are copies of one piece of work. */
async function setUp(options) {
  const clock = createVirtualClock();
  const memory = memoryStore({ clock });
  // A test changes `swap` to make the store misbehave.
  const store = { swap: memory.swap };
  const warnings = vi.spyOn(console, "error").mockImplementation(() => {});
  const handler = idempotent((job) => job.body(job), { store, key: (job) => job.id, clock, ...options });
  // Virtual time would not wait for code that loads on first use.
  await memory.swap("warm", "up", undefined, 1);
  await handler(createTestJob(() => {}, { id: "warm-up" }));
  const run = (work, cancellation) => handler(createTestJob(work, { cancellation }));
  const runsHandler = async () => {
    const work = vi.fn();
    await run(work);
    return work.mock.calls.length > 0;
  };
  return { clock, memory, store, warnings, run, runsHandler };
}

describe("copies", () => {
  test("finished work is not run again for 14 days", async () => {
    const { clock, runsHandler } = await setUp();
    expect(await runsHandler()).toBe(true);
    expect(clock.getPendingTimerCount()).toBe(0);
    await clock.advanceSeconds(14 * 86_400 - 1);
    expect(await runsHandler()).toBe(false);
    await clock.advanceSeconds(1);
    expect(await runsHandler()).toBe(true);
  });

  test("a duplicate waits for a job that exceeds claimSeconds, then succeeds without running", async () => {
    const { clock, run, runsHandler } = await setUp();
    const first = run((job) => clock.advanceSeconds(600).then(() => job.signal.throwIfAborted()));
    expect(await runsHandler()).toBe(false);
    expect(clock.monotonicMs()).toBeGreaterThanOrEqual(600_000);
    await first;
  });

  test.each([new Error("failed"), new RetryAfter(5)])("%s releases the key for a waiting duplicate", async (error) => {
    const { clock, run, runsHandler } = await setUp();
    const first = run(() => clock.advanceSeconds(5).then(() => Promise.reject(error))).catch((thrown) => thrown);
    expect(await runsHandler()).toBe(true);
    expect(clock.monotonicMs()).toBeLessThanOrEqual(6000);
    expect(await first).toBe(error);
  });

  test("a waiting duplicate ends when its job is aborted", async () => {
    const { clock, run } = await setUp();
    const first = run(() => clock.advanceSeconds(60));
    const cancellation = new Cancellation();
    clock.after(5000, () => cancellation.abort(timeout));
    await expect(run(expect.fail, cancellation)).rejects.toBe(timeout);
    expect(clock.monotonicMs()).toBe(5000);
    await first;
  });
});

describe("the job's signal", () => {
  test("a handler that never read it succeeds after an abort, and leaves the outer one unread", async () => {
    const { run, runsHandler } = await setUp();
    const cancellation = new Cancellation();
    await run(() => cancellation.abort(timeout), cancellation);
    expect(cancellation.wasAbortObserved).toBe(false);
    expect(await runsHandler()).toBe(false);
  });

  test.each(["before", "after"])("a handler that read it %s the abort is not marked done", async (when) => {
    const { run, runsHandler } = await setUp();
    const cancellation = new Cancellation();
    const work = (job) => {
      if (when === "before") expect(job.signal.aborted).toBe(false);
      cancellation.abort(timeout);
      expect(job.signal.reason).toBe(timeout);
    };
    await expect(run(work, cancellation)).rejects.toBe(timeout);
    expect(await runsHandler()).toBe(true);
  });

  test("the claim is held until an aborted handler has really ended", async () => {
    const { clock, run, runsHandler } = await setUp();
    const cancellation = new Cancellation();
    cancellation.abort(timeout);
    const first = run((job) => job.signal && clock.advanceSeconds(100), cancellation).catch((error) => error);
    expect(await runsHandler()).toBe(true);
    expect(clock.monotonicMs()).toBeGreaterThanOrEqual(100_000);
    expect(await first).toBe(timeout);
  });
});

describe("a lost claim", () => {
  test.each([
    ["is evicted", async () => undefined, /no longer had it/, 10_000],
    ["is taken by another", async () => "running-other", /another attempt has taken it/, 10_000],
    ["cannot be renewed", rejectConnection, /not renewed for 30 s/, 30_000],
    ["gets no response", neverResolve, /not renewed for 30 s/, 30_000],
  ])("one that %s aborts the signal", async (_case, swap, pattern, atMs) => {
    const { clock, store, run } = await setUp();
    let abortedAtMs = 0;
    const error = await run(async (job) => {
      store.swap = swap;
      await once(job.signal, "abort");
      abortedAtMs = clock.monotonicMs();
    }).catch((thrown) => thrown);
    expect(error).toMatchObject({ name: "JobAborted", code: "ClaimLost", message: expect.stringMatching(pattern) });
    expect(abortedAtMs).toEqual(atMs);
    expect(clock.getPendingTimerCount()).toBe(0);
  });

  test("a disconnected owner is replaced once its claim expires, and cannot undo its successor", async () => {
    const { clock, memory, store, run, runsHandler } = await setUp();
    const first = run(async () => {
      store.swap = rejectConnection;
      await clock.advanceSeconds(100);
      store.swap = memory.swap;
      throw new Error("late failure");
    }).catch((error) => error);
    await clock.advanceSeconds(1);
    const successor = vi.fn();
    await idempotent(successor, { store: memory, key: (job) => job.id, clock })(createTestJob(""));
    expect(successor.mock.calls.length).toBe(1);
    expect(Math.floor(clock.monotonicMs() / 1000)).toBe(30);
    await first;
    expect(await runsHandler()).toBe(false);
  });

  test("a handler that blocked past its claim and then succeeded is marked done", async () => {
    const { clock, run, runsHandler } = await setUp();
    await run(() => clock.blockEventLoop(100));
    expect(await runsHandler()).toBe(false);
  });
});

describe("a store that is down", () => {
  test.each([rejectConnection, neverResolve])("makes the job wait, with a warning a minute: %o", async (swap) => {
    const { clock, memory, store, warnings, run } = await setUp();
    store.swap = swap;
    const work = vi.fn();
    const running = run(work);
    await clock.advanceSeconds(100);
    expect(work).not.toHaveBeenCalled();
    expect(warnings.mock.calls).toEqual(
      Array(2).fill([expect.stringMatching(/store is failing.*(refused|timed out after)/)]),
    );
    store.swap = memory.swap;
    await running;
    expect(work).toHaveBeenCalledOnce();
  });

  test("a claim whose response was lost is recognised by its owner", async () => {
    const { clock, memory, store, runsHandler } = await setUp();
    store.swap = (...args) => {
      store.swap = memory.swap;
      return memory.swap(...args).then(rejectConnection);
    };
    expect(await runsHandler()).toBe(true);
    expect(clock.monotonicMs()).toBeLessThan(1000);
  });

  test("a short outage neither aborts a running job nor loses its done record", async () => {
    const { clock, memory, store, run, runsHandler } = await setUp();
    const outage = (seconds) => {
      store.swap = rejectConnection;
      return clock.advanceSeconds(seconds).then(() => Object.assign(store, memory));
    };
    await run(async (job) => {
      await outage(25);
      await clock.advanceSeconds(60);
      job.signal.throwIfAborted();
      void outage(20);
    });
    expect(await runsHandler()).toBe(false);
  });

  test("finished work succeeds, with a warning, when it cannot be marked", async () => {
    const { store, warnings, run } = await setUp();
    await run(() => Object.assign(store, { swap: neverResolve }));
    expect(warnings).toHaveBeenLastCalledWith(expect.stringMatching(/message-1 succeeded but could not be marked/));
  });

  test("a slow renewal does not take the key again after a failure", async () => {
    const { clock, memory, store, run, runsHandler } = await setUp();
    const first = run(async () => {
      store.swap = (...args) => clock.advanceSeconds(3).then(() => memory.swap(...args));
      await clock.advanceSeconds(11);
      store.swap = memory.swap;
      throw timeout;
    });
    await expect(first).rejects.toBe(timeout);
    await clock.advanceSeconds(5);
    const beforeMs = clock.monotonicMs();
    expect(await runsHandler()).toBe(true);
    expect(clock.monotonicMs()).toEqual(beforeMs);
  });
});

describe("keys", () => {
  const invalidKeys = [undefined, null, "", Number.NaN, 2 ** 53, {}, Promise.resolve("a"), [], ["order", undefined]];
  test.each(invalidKeys.map((key) => [key]))("%o fails the job without running it", async (key) => {
    const handler = idempotent(() => expect.fail(), { store: memoryStore(), key: () => key });
    await expect(handler(createTestJob(""))).rejects.toThrow(/An idempotency key must be/);
  });

  test("the parts of a key stay distinct, and a number is the same as its text", async () => {
    const handledKeys = [];
    const handler = idempotent((job) => handledKeys.push(job.body), { store: memoryStore(), key: (job) => job.body });
    for (const key of [["a", "bc"], ["ab", "c"], "a,bc", 0, "0", 0n, [0]]) await handler(createTestJob(key));
    expect(handledKeys).toEqual([["a", "bc"], ["ab", "c"], "a,bc", 0]);
  });

  test("missing and invalid options are rejected at once", () => {
    const [store, key, handler] = [memoryStore(), () => "a", () => {}];
    expect(() => idempotent(handler, { store })).toThrow(/needs a key function/);
    expect(() => idempotent(handler, { key })).toThrow(/needs a store/);
    expect(() => idempotent({ store, key })).toThrow(/handler function/);
    expect(() => idempotent(handler, { store, key, ttl: 5 })).toThrow(/Unknown idempotent option 'ttl'/);
    expect(() => idempotent(handler, { store, key, claimSeconds: 0 })).toThrow(/claimSeconds/);
  });
});
