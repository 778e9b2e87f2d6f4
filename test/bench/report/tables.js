import { METRICS } from "./metrics.js";

/** The server is single-threaded. Above this fraction of a core, it may be the bottleneck. */
export const SERVER_CPU_THRESHOLD = 0.8;

export function formatMetricsTable(results) {
  const allEntries = results.flatMap(({ entries }) => entries);
  const metrics = Object.keys(METRICS).filter((metric) => allEntries.some(({ medians }) => metric in medians));
  const tableRows = results.flatMap(({ row, entries }) =>
    entries.map((entry, index) => [
      index === 0 ? row.title : "",
      entry.label,
      entry.error ? `**failed**: ${entry.error}` : entry.trials.length,
      ...metrics.map((metric) => (metric in entry.medians ? formatCell(entry, metric) : "")),
    ]),
  );
  return formatTable(["Work", "Contender", "Runs", ...metrics.map((metric) => METRICS[metric].heading)], tableRows);
}

export function formatTargetsTable(results) {
  const tableRows = results.flatMap(({ row, entries }) =>
    row.targets.map(({ description, computeValue, condition, isMet }, index) => {
      const value = computeValue(entries);
      const outcome = Number.isNaN(value)
        ? ["", "not measured"]
        : [Number(value.toFixed(3)), isMet(value) ? "met" : "**missed**"];
      return [index === 0 ? row.title : "", description, condition, ...outcome];
    }),
  );
  return tableRows.length > 0 ? formatTable(["Work", "Measure", "Target", "Result", "Verdict"], tableRows) : "";
}

function formatCell({ medians, trials }, metric) {
  const text = METRICS[metric].format(medians[metric]);
  const values = trials.map((trial) => trial[metric]);
  const maxValue = Math.max(...values);
  if (metric === "serverCpuRatio" && maxValue > SERVER_CPU_THRESHOLD) return `${text} (!)`;
  if (metric !== "wallMs" || values.length === 1) return text;
  return `${text} ±${Math.round((50 * (maxValue - Math.min(...values))) / medians[metric])}%`;
}

function formatTable(headings, tableRows) {
  return [headings, headings.map(() => "---"), ...tableRows].map((cells) => `| ${cells.join(" | ")} |\n`).join("");
}
