import { createProjects } from "./vitest.shared.js";

// The excluded files do not read `IS_REALISTIC`, so a second run would be identical.
const PATTERNS = [
  "test/worker/!(capacity-planner|poll-concurrency-controller|resource-limits|signals).test.ts",
  "test/queue/{flush-redrive,schemas}*.test.ts",
];

export default { test: { name: "realistic", projects: createProjects(PATTERNS, { provide: { realistic: true } }) } };
