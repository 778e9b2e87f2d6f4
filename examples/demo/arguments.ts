import { parseArgs } from "node:util";

const { values, positionals } = parseArgs({ options: { ui: { type: "boolean" } }, allowPositionals: true });

export const isUiMode = values.ui === true;

export function getJobCount(defaultCount: number): number {
  const jobCount = Number(positionals[0] ?? defaultCount);
  if (!Number.isInteger(jobCount) || jobCount < 1)
    throw new RangeError(`JOBS must be a positive integer, got ${positionals[0]}`);
  return jobCount;
}
