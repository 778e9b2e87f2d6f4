import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseOptions } from "./options.js";
import { renderChart } from "./report/chart.js";
import { formatMethod } from "./report/method.js";
import { formatMetricsTable, formatTargetsTable } from "./report/tables.js";
import { measureRow } from "./run/measure.js";

const { sections, chartFile, profile, whenIdle } = parseOptions(process.argv.slice(2));
const tempDirectory = mkdtempSync(join(tmpdir(), "sqs-crew-bench-"));
const profileDirectory = profile && mkdtempSync(join(tmpdir(), "sqs-crew-profiles-"));
process.on("exit", () => rmSync(tempDirectory, { recursive: true, force: true, maxRetries: 3 }));
// `process.exit` runs the exit listeners, which kill the child processes.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

const allResults = [];
for (const { heading, rows, runCount } of sections) {
  const results = [];
  for (const row of rows)
    results.push({ row, entries: await measureRow(row, { runCount, tempDirectory, profileDirectory, whenIdle }) });
  console.log(`### ${heading}\n\n${formatMetricsTable(results)}\n${formatTargetsTable(results)}`);
  allResults.push(...results);
}
console.log(`### Method\n\n${formatMethod()}`);
if (chartFile) writeFileSync(chartFile, renderChart(allResults));
if (profileDirectory) console.error(`The profiles are in ${profileDirectory}`);
if (allResults.some(({ entries }) => entries.some(({ error }) => error))) process.exitCode = 1;
