// A file of its own, because its mock needs a separate process.
import { expect, test, vi } from "vitest";
import "../../src/queue/scan/flush.js";
import { createBodies, createTestEnvironment, getActualDepth } from "../support/test-environment.js";

vi.mock("../../src/queue/scan/limits.js", () => ({ MAX_RETAINED_MESSAGES: 500 }));

test.each([false, true])(
  "at MAX_RETAINED_MESSAGES, the scan stops and reports truncated (realistic: %s)",
  async (realistic) => {
    const { seedQueue, getLedgerEntries, clock } = await createTestEnvironment({ realistic });
    const queue = await seedQueue(createBodies(700));
    await clock.advanceSeconds(61);
    expect(await queue.flush({ filter: () => false })).toEqual({
      deleted: 0,
      skipped: 500,
      remaining: 200,
      truncated: true,
    });
    expect(getLedgerEntries("received").length).toBe(500);
    expect(getActualDepth(queue).visible).toBe(700);
  },
);
