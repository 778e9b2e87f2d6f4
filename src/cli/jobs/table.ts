import { formatCount } from "../../util/format.js";
import { CsvRowParser, QUOTING_RULE, type Row } from "./csv-row-parser.js";
import { type Entry, ParseError } from "./entry.js";
import { findHeader, formatPlaceholderNames, sampleTable } from "./layout.js";
import type { LineBatches } from "./lines.js";
import { type Format, type ReadOptions, SKIP_COMMENTS } from "./parse-options.js";
import { ColumnSums, hasTotalsLabel, startsWithUnits } from "./summary-rows.js";

/** Header detection needs the following rows, and a batch of long rows has few lines. */
const MIN_SAMPLE_LINES = 12;
const MAX_WARNINGS = 10;

/** Parses CSV or TSV. Each row after the header becomes a JSON object of strings. */
export async function* readTable(batches: LineBatches, format: Format, options: ReadOptions): AsyncGenerator<Entry[]> {
  const { headerLine = 0, comment, onWarning } = options;
  let headLines: readonly string[] = [];
  while (headLines.length < headerLine + MIN_SAMPLE_LINES) {
    const { done, value } = await batches.next();
    if (done) break;
    headLines = headLines.concat(value.lines);
  }
  const sample = await sampleTable(headLines, format === "tsv" ? "\t" : ",", options);
  const header = findHeader(sample, options);
  const firstLine = header?.line ?? sample.firstLine;
  if (header && header !== sample.rows[0]) onWarning?.(`The header is line ${firstLine}. Earlier lines are skipped.`);
  const parser = new CsvRowParser(sample.delimiter, firstLine, { comment, max_record_size: options.maxJobBytes });

  let toEntry: ((row: Row) => Entry) | undefined;
  let summaryRowCount = 0;
  const reportSummaryRow = ({ line }: Row, content: "totals" | "units"): void => {
    const remediation = `If it is a job, add --header-line ${header?.line ?? 0}. Otherwise remove it`;
    if (options.headerLine === undefined)
      throw new ParseError(line, `the row appears to contain ${content}. ${remediation}`);
    if (++summaryRowCount <= MAX_WARNINGS) onWarning?.(`Line ${line} may contain ${content}, but counts as a job.`);
  };
  const sampledJobs = sample.rows.filter(({ line }) => line > (header?.line ?? 0));
  if (startsWithUnits(sampledJobs)) reportSummaryRow(sampledJobs[0] as Row, "units");
  const sums = new ColumnSums();
  const toEntries = (rows: Row[]): Entry[] => {
    if (rows.length === 0) return [];
    if (!toEntry) {
      // If the first row is longer than the sample, `sample.rows` is empty and the header is detected here.
      const headerRow = sample.rows.length > 0 ? header : findHeader({ ...sample, rows }, options);
      if (headerRow) rows = rows.filter(({ line }) => line >= headerRow.line);
      toEntry = createRowConverter(headerRow && rows.shift(), sample.delimiter, options);
    }
    for (const row of rows) {
      if (hasTotalsLabel(row)) reportSummaryRow(row, "totals");
      sums.add(row);
    }
    return rows.map(toEntry);
  };
  yield toEntries(await parser.push(headLines.slice(firstLine - 1)));
  for await (const { lines } of batches) yield toEntries(await parser.push(lines));
  yield toEntries(await parser.end());
  const totalsRow = sums.findTotalsRow();
  if (totalsRow && !hasTotalsLabel(totalsRow)) reportSummaryRow(totalsRow, "totals");
  if (summaryRowCount > MAX_WARNINGS)
    onWarning?.(`${formatCount(summaryRowCount - MAX_WARNINGS, "more line")} may contain totals.`);
}

/** Validates the column names, and returns a function that validates a row and converts it to an entry. */
function createRowConverter(header: Row | undefined, delimiter: string, options: ReadOptions): (row: Row) => Entry {
  const names = options.columns ?? header?.cells.map((cell) => cell.trim()) ?? [];
  const keys = names.map((name) => name && JSON.stringify(name));
  // Trailing unnamed columns, which spreadsheets export, are optional in a row.
  const minCellCount = names.findLastIndex((name) => name !== "") + 1;
  const headerLine = header?.line ?? 0;
  const asJob = `If it is a job, add --header-line ${headerLine}`;
  const rename = `Edit the header, or replace it with --columns ${formatPlaceholderNames(names.length)} --header-line ${headerLine}`;

  const seenKeys = new Set<string>();
  const duplicate = keys.find((key) => key && seenKeys.size === seenKeys.add(key).size);
  if (duplicate) throw new ParseError(headerLine, `two columns are named ${duplicate}. ${rename}`);
  options.onColumns?.(names.filter((name) => name !== ""));

  function createWidthError({ line, cells }: Row): ParseError {
    const source = options.columns ? "--columns names" : `the header on line ${headerLine} has`;
    const sentences = [
      `${source} ${formatCount(keys.length, "column")}, and this row has ${cells.length}`,
      cells.length > keys.length ? "Quote values that contain the delimiter" : "Complete or remove the row",
    ];
    if (cells[0]?.startsWith("#")) sentences.push(SKIP_COMMENTS);
    return new ParseError(line, sentences.join(". "));
  }

  function assertDataRow({ line, cells, isCommentLike }: Row): void {
    // TSV is often unquoted, so two unrelated quotes would merge the text between them into one value.
    if (delimiter === "\t" && cells.some((cell) => cell.includes("\n") && cell.includes("\t"))) {
      const problem = `a quoted value appears to include the next row. ${QUOTING_RULE}`;
      throw new ParseError(line, `${problem}. If it is one value, add --header-line ${headerLine}`);
    }
    if (isCommentLike) throw new ParseError(line, `the row appears to be a comment. ${asJob}. ${SKIP_COMMENTS}`);
    // Concatenated files repeat the header, possibly after a byte-order mark, which `trim` removes.
    if (header && cells.every((cell, column) => cell.trim() === header.cells[column]))
      throw new ParseError(line, `the row repeats the header. ${asJob}. Otherwise remove it`);
  }

  return (row) => {
    if (row.cells.length < minCellCount || row.cells.length > keys.length) throw createWidthError(row);
    if (options.headerLine === undefined) assertDataRow(row);
    // Built as text, because an object would reorder integer keys and drop `__proto__`.
    let members = "";
    for (const [column, cell] of row.cells.entries()) {
      if (keys[column]) members += `${members && ","}${keys[column]}:${JSON.stringify(cell)}`;
      // pandas and R export the row index as an unnamed first column.
      else if (cell !== "" && !(column === 0 && /^\d+$/.test(cell))) {
        const problem = `column ${column + 1} has a value, but no name on line ${headerLine}`;
        throw new ParseError(row.line, `${problem}. ${rename}`);
      }
    }
    return { line: row.line, text: `{${members}}` };
  };
}
