import * as fc from "fast-check";
import { expect, test } from "vitest";
import { MinHeap } from "../../src/local/store/min-heap.js";

test("entries are ordered by dueMs, then by insertion, after arbitrary removals", async () => {
  const inputsArbitrary = fc.array(fc.record({ dueMs: fc.nat(20), isRemoved: fc.boolean() }), { size: "medium" });
  await fc.assert(
    fc.property(inputsArbitrary, (inputs) => {
      const heap = new MinHeap();
      const entries = inputs.map((input, index) => heap.insert({ ...input, index }, input.dueMs));
      for (const entry of entries) if (entry.value.isRemoved) heap.remove(entry);

      const poppedValues = [];
      for (; heap.min; heap.remove(heap.min)) poppedValues.push(heap.min.value);

      const remainingValues = entries.map(({ value }) => value).filter(({ isRemoved }) => !isRemoved);
      expect(poppedValues).toEqual(remainingValues.sort((a, b) => a.dueMs - b.dueMs));
    }),
    { seed: 1 },
  );
});
