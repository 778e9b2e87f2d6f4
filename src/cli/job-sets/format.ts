import { getEndedCount, type JobCounts } from "../../tracker/records.js";
import type { ProgressEstimate } from "../../tracker/view-types.js";
import { formatCount, formatNumber, formatRate, formatRemainingTime } from "../../util/format.js";
import { truncateText } from "../../util/text.js";
import { CommandError } from "../errors.js";
import { formatBarWithCount } from "../terminal/progress.js";

/** Lists the counts above 0, such as "9,990 succeeded, 10 failed". */
export function formatCounts(counts: Readonly<Record<string, number>>): string {
  const entries = Object.entries(counts).filter(([name, count]) => name !== "total" && count > 0);
  return entries.map(([name, count]) => `${formatNumber(count)} ${name}`).join(", ");
}

/** The bar shows the jobs that have ended, with any outcome. */
export function formatSetProgress(counts: JobCounts, { perSecond, secondsLeft }: ProgressEstimate): string {
  const estimate =
    perSecond && secondsLeft ? `  ${formatRate(perSecond)}  ${formatRemainingTime(secondsLeft * 1000)}` : "";
  return formatBarWithCount(getEndedCount(counts), counts.total) + estimate;
}

/** Pads each column but the last. The first row is the heading. */
export function formatTable(rows: readonly (readonly (string | number)[])[]): string[] {
  const cells = rows.map((row) => row.map((cell) => (typeof cell === "number" ? formatNumber(cell) : cell)));
  const widths = cells.reduce(
    (maxima, row) => row.map((cell, column) => Math.max(cell.length, maxima[column] ?? 0)),
    [] as number[],
  );
  const pad = (cell: string, column: number): string =>
    typeof rows[1]?.[column] === "number" ? cell.padStart(widths[column] ?? 0) : cell.padEnd(widths[column] ?? 0);
  return cells.map((row) => row.map(pad).join("  ").trimEnd());
}

export function assertKnownJobKeys(name: string, unknownKeys: readonly string[]): void {
  if (unknownKeys.length === 0) return;
  const keys = truncateText(unknownKeys.map((key) => JSON.stringify(key)).join(", "), 500);
  const subject = unknownKeys.length === 1 ? "no key" : `none of these ${formatCount(unknownKeys.length, "key")}:`;
  throw new CommandError(`The job set ${name} has ${subject} ${keys}.`);
}
