// Detects a table's delimiter and header from its first lines. Ambiguous input is rejected, because a wrong guess
// would give every job the wrong keys, or drop the first job.
import { truncateText } from "../../util/text.js";
import { CsvRowParser, type Row } from "./csv-row-parser.js";
import { ParseError } from "./entry.js";
import { detectHeader, isListHeader, mayHaveListHeader } from "./header.js";
import { isComment } from "./lines.js";
import { type ParseOptions, READ_AS_LINES, SKIP_COMMENTS } from "./parse-options.js";

export interface Sample {
  delimiter: string;
  firstLine: number;
  rows: readonly Row[];
}

const DELIMITERS = [",", ";", "\t", "|"];
const SAMPLE_LINE_COUNT = 100;
/** Excel's delimiter declaration. */
const SEP_LINE = /^"?sep=(.)"?[,;\t ]*$/i;

/** Parses the first rows with the delimiter that splits them most uniformly, or with `fallback` if none splits them. */
export async function sampleTable(lines: readonly string[], fallback: string, options: ParseOptions): Promise<Sample> {
  const { headerLine, columns, comment } = options;
  const declaredDelimiter = SEP_LINE.exec(lines[0] ?? "")?.[1];
  const firstContentIndex = lines.findIndex((line) => /[^\s,;]/.test(line) && !isComment(line, comment));
  const firstLine = headerLine || (declaredDelimiter ? 2 : Math.max(0, firstContentIndex) + 1);
  const parseSample = async (delimiter: string): Promise<Sample> => {
    // Parse leniently: `delimiter` may be wrong, and the sample may end inside a quoted value.
    const parser = new CsvRowParser(delimiter, firstLine, { comment, trim: false, ltrim: true, max_record_size: 0 });
    const completeRows = await parser.push(lines.slice(firstLine - 1, firstLine - 1 + SAMPLE_LINE_COUNT));
    const rows = [...completeRows, ...(await parser.end().catch(() => []))];
    const trimmedRows = rows.map(({ line, cells }) => ({ line, cells: cells.map((cell) => cell.trim()) }));
    return { delimiter, firstLine, rows: trimmedRows };
  };
  const knownDelimiter = options.delimiter ?? declaredDelimiter ?? (columns?.length === 1 ? fallback : undefined);
  if (knownDelimiter) return parseSample(knownDelimiter);

  const samples = await Promise.all(DELIMITERS.map(parseSample));
  const scores = samples.map(({ rows }) => scoreDelimiter(rows, options));
  const maxScore = Math.max(...scores);
  if (maxScore === 0) return parseSample(fallback);
  const candidates = samples.filter((_, index) => scores[index] === maxScore);
  // Prefer the tab, which is unlikely to occur inside a value.
  const selected = candidates.length === 1 ? candidates[0] : candidates.find(({ delimiter }) => delimiter === "\t");
  if (selected) return selected;
  const names = candidates.map(({ delimiter }) => JSON.stringify(delimiter)).join(" or ");
  throw new ParseError(firstLine, `the delimiter could be ${names}. Specify it with --delimiter`);
}

/** Scores `rows` by the number of rows of equal width, then by the width of the first row. 0 excludes the delimiter. */
function scoreDelimiter(rows: readonly Row[], { headerLine, columns }: ParseOptions): number {
  const widths = rows.map(({ cells }) => cells.length);
  const uniformCount = Math.max(0, ...widths.map((width) => widths.filter((n) => n > 1 && n === width).length));
  const score = uniformCount * 4 + (widths[0] === columns?.length ? 2 : 0);
  if ((widths[0] ?? 0) > 1) return score + 1;
  // A first row with one cell may be a title, unless `headerLine` declares that it contains the names.
  if ((headerLine && !columns) || uniformCount === 0) return 0;
  return uniformCount > Math.max(1, 0.8 * (rows.length - 1)) || (detectHeader(rows)?.cells.length ?? 0) > 1 ? score : 0;
}

/** Returns the header row, or undefined if `rows` is empty or the table has only the names in `columns`. */
export function findHeader({ rows, firstLine }: Sample, { headerLine, columns }: ParseOptions): Row | undefined {
  const [firstRow] = rows;
  if (headerLine && firstRow?.line !== firstLine)
    throw new ParseError(firstLine, "--header-line points to a line with no row");
  if (!firstRow || headerLine === 0) return undefined;
  if (headerLine || columns?.join().toLowerCase() === firstRow.cells.join().toLowerCase()) return firstRow;

  const width = getMedianWidth(rows);
  // A single cell above wider rows is a title, even if it looks like a name.
  const header = detectHeader(width > 1 ? rows.filter(({ cells }) => cells.length > 1) : rows);
  const preamble = rows.filter(({ line }) => header && line < header.line);
  const isCertain = header && preamble.every((row) => getValues(row).length === 1 && getValues(header).length > 1);
  if (isCertain && columns) {
    const remediation = `If every row is a job, add --header-line 0. To skip it, add --header-line ${header.line}`;
    throw new ParseError(header.line, `${formatRow(header)} appears to be a header. ${remediation}`);
  }
  if (isCertain && needsHeaderLine(rows)) {
    const remediation = `If it is the name, add --header-line ${header.line}. If it is a job, add --columns A --header-line 0`;
    throw new ParseError(
      header.line,
      `${formatRow(header)} can be the column's name or a job. ${remediation}. ${READ_AS_LINES}`,
    );
  }
  if (isCertain) return header;
  if (columns) return undefined;
  throw createNoHeaderError(firstRow, rows, width);
}

/** True for a single column whose first cell could be a job, although it differs from the others. */
export function needsHeaderLine(rows: readonly Row[]): boolean {
  return detectHeader(rows)?.cells.length === 1 && getMedianWidth(rows) === 1 && !isListHeader(rows);
}

function getMedianWidth(rows: readonly Row[]): number {
  return rows.map(({ cells }) => cells.length).sort((a, b) => a - b)[rows.length >> 1] ?? 1;
}

/** The message never proposes a line as the header, because a wrong proposal would drop jobs. */
function createNoHeaderError(firstRow: Row, rows: readonly Row[], width: number): ParseError {
  const lastTitle = width > 1 && rows[rows.findIndex(({ cells }) => cells.length > 1) - 1];
  const columnsFlag = `--columns ${formatPlaceholderNames(width)}`;
  const sentences = [
    `the first row, ${formatRow(firstRow)}, is not clearly a header`,
    lastTitle
      ? `If the table has no header and starts after line ${lastTitle.line}, add ${columnsFlag} --header-line ${lastTitle.line}`
      : `If the table has no header, name its columns with ${columnsFlag}`,
    "If line N is its header, add --header-line N",
  ];
  if (width === 1) sentences.push(READ_AS_LINES);
  if (firstRow.cells[0]?.startsWith("#")) sentences.push(SKIP_COMMENTS);
  return new ParseError(firstRow.line, sentences.join(". "));
}

/** True if the sample is clearly a table with a header. */
export function isTable({ rows }: Sample): boolean {
  const header = detectHeader(rows);
  const body = rows.filter(({ line }) => header && line >= header.line);
  if (!header || body.length < 2) return false;
  const width = header.cells.length;
  return width === 1 ? mayHaveListHeader(rows) : body.every(({ cells }) => cells.length === width);
}

/** Such as "A,B,C". */
export function formatPlaceholderNames(count: number): string {
  return [..."ABCDEFGHIJKLMNOPQRSTUVWXYZ…"].slice(0, count).join();
}

function formatRow(row: Row): string {
  return JSON.stringify(truncateText(getValues(row).join(", "), 50));
}

function getValues({ cells }: Row): string[] {
  return cells.filter((cell) => cell !== "");
}
