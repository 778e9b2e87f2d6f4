import { stringify } from "csv-stringify/sync";
import { isJson } from "../util/json.js";
import { hasFields } from "./job-input.js";
import type { JobRecord } from "./records.js";
import type { TrackedJob } from "./view-types.js";
import { toTrackedJob } from "./views.js";

const OUTCOME_COLUMNS: Record<string, (job: TrackedJob) => unknown> = {
  key: ({ key }) => key,
  status: ({ status }) => status,
  attempts: ({ attemptCount }) => attemptCount,
  worker: ({ worker }) => worker,
  started_at: ({ startedAt }) => startedAt?.toISOString(),
  duration_ms: ({ durationMs }) => durationMs,
  result: ({ result }) => result,
  error: ({ error, resultError }) => error ?? resultError,
};
/** A spreadsheet evaluates a cell that starts like this, also after whitespace and in the full-width forms. */
const FORMULA_START = /^\s*[=+\-@＝＋－＠]|^[\t\r]/;
const PLAIN_NUMBER = /^-?\d+(\.\d+)?$/;
/** A spreadsheet of another locale splits cells at these. */
const CSV_OPTIONS = { quoted_match: /[;\t\r]/ };

/** Yields a CSV file with the input's `columns` and each job's outcome. Its byte order mark makes Excel read it as UTF-8. */
export async function* formatCsvReport(
  columns: readonly string[],
  pages: AsyncIterable<JobRecord[]>,
): AsyncGenerator<string> {
  const header = [...columns];
  const makeUnique = (name: string): string => (header.includes(name) ? makeUnique(`job_${name}`) : name);
  if (header.includes("")) header[header.indexOf("")] = makeUnique("body");
  for (const name of Object.keys(OUTCOME_COLUMNS)) header.push(makeUnique(name));
  yield stringify([header.map(formatCell)], { ...CSV_OPTIONS, bom: true });
  const outcomeGetters = Object.values(OUTCOME_COLUMNS);
  const toRow = (record: JobRecord): string[] => {
    const job = toTrackedJob(record);
    const inputs = columns.map((column) => getField(record.shortFields ?? job.body, column));
    return [...inputs, ...outcomeGetters.map((getValue) => getValue(job))].map(formatCell);
  };
  for await (const records of pages) yield stringify(records.map(toRow), CSV_OPTIONS);
}

export async function* formatJsonLinesReport(pages: AsyncIterable<JobRecord[]>): AsyncGenerator<string> {
  for await (const records of pages) yield records.map(formatJsonLine).join("");
}

/** The body is the stored text, so that its numbers keep every digit. In JSON, a line break can only be whitespace. */
function formatJsonLine(record: JobRecord): string {
  const { text, isText } = record;
  const { index, body, ...job } = toTrackedJob({ ...record, text: undefined });
  const bodyJson = text !== undefined && !isText && isJson(text) ? text.replace(/[\r\n]/g, "") : JSON.stringify(text);
  return `${JSON.stringify(job).slice(0, -1)}${bodyJson === undefined ? "" : `,"body":${bodyJson}`}}\n`;
}

function getField(body: unknown, column: string): unknown {
  if (!hasFields(body)) return column === "" ? body : undefined;
  return Object.hasOwn(body, column) ? Reflect.get(body, column) : undefined;
}

function formatCell(value: unknown): string {
  const text = typeof value === "string" ? value : (JSON.stringify(value) ?? "");
  return FORMULA_START.test(text) && !PLAIN_NUMBER.test(text) ? `'${text}` : text;
}
