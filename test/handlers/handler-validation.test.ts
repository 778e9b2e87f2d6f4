import { promisify } from "node:util";
import { describe, expect, vi } from "vitest";
import { idempotent, memoryStore, startWorker } from "../../src/index.js";
import { validateHandler } from "../../src/job/validate-handler.js";
import { traceJobs } from "../../src/monitor/otel.js";
import { test } from "../cli/support.js";
import { createTestEnvironment } from "../support/test-environment.js";

const WRAPPERS = {
  "no wrapper": (handler) => handler,
  idempotent: (handler) => idempotent(handler, { store: memoryStore(), key: (job) => job.text }),
  traceJobs,
};

function* generator() {
  yield;
}

async function* asyncGenerator() {
  yield;
}

describe.each(Object.entries(WRAPPERS))("with %s", (_name, wrap) => {
  test("a handler whose return does not signal completion is rejected", async () => {
    const queue = await (await createTestEnvironment()).seedQueue([]);
    const start = (handler) => () => startWorker(queue, wrap(handler));
    expect(start((_job, finish) => setTimeout(finish))).toThrow(/no callback/);
    expect(start(async ({ id }, done) => setTimeout(done, 0, id))).toThrow(/no callback/);
    expect(start(async (_event, _context, callback) => setTimeout(callback))).toThrow(/no callback/);
    expect(start((async (_job, done) => setTimeout(done)).bind(null))).toThrow(/no callback/);
    for (const handler of [generator, asyncGenerator, generator.bind(null)]) {
      expect(start(handler)).toThrow(/generator function/);
    }
  });

  test.for([generator, asyncGenerator])(
    "a hidden generator stops the worker and keeps its message",
    async (createGenerator) => {
      const { seedQueue, startTestWorker, getLedgerEntries } = await createTestEnvironment();
      const queue = await seedQueue(["a"]);
      const handler = wrap(async () => createGenerator());
      await expect(startTestWorker(queue, handler).done).rejects.toThrow(/returned a generator/);
      expect(getLedgerEntries("deleted")).toEqual([]);
      expect((await queue.stats()).visible).toBe(1);
    },
  );
});

test.for([
  ["console.log", console.log],
  ["a mock", vi.fn()],
  ["an async function with an optional parameter", async (job, options) => [job, options]],
  ["a parameter with a default", (job, options = {}) => [job, options]],
  ["a promisified function", promisify((_job, done) => done())],
])("%s is a handler", ([, handler]) => {
  expect(() => validateHandler(handler)).not.toThrow();
});

describe.each(["", " --isolate"])("work --handler%s", (flag) => {
  test.for([
    ["(job, done) => setTimeout(done)", /The default export of \S*handler\.mjs takes a second parameter/],
    ["async function* () {}", /The default export of \S*handler\.mjs is a generator function/],
    ["() => async () => {}", /returned a function/],
    ["() => (function* () {})()", /returned a generator/],
  ])("ends on %s, with nothing deleted", async ([source, pattern], { open }) => {
    const { sqs, run, write, bodies } = await open();
    await (await sqs.createQueue("jobs")).send(1);
    await write("handler.mjs", `export default ${source};`);
    const { code, stderr } = await run(`work jobs --stop-after-jobs 1 --handler handler.mjs${flag}`);
    expect(code).toBe(1);
    expect(stderr).toEqual(expect.stringMatching(pattern));
    expect(bodies("deleted")).toEqual([]);
  });
});
