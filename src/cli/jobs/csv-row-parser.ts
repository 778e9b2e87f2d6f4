import { finished } from "node:stream/promises";
import { CsvError, type Options, parse } from "csv-parse";
import { ParseError } from "./entry.js";

export interface Row {
  readonly line: number;
  readonly cells: readonly string[];
  /** The row starts with an unquoted `#` and a space. */
  readonly isCommentLike?: boolean;
}

export const QUOTING_RULE = 'Quote the whole value, and double each quote inside it ("")';
const ERROR_MESSAGES: Partial<Record<CsvError["code"], string>> = {
  CSV_QUOTE_NOT_CLOSED: `unterminated quote. ${QUOTING_RULE}`,
  CSV_MAX_RECORD_SIZE: "the row exceeds the job size limit, or has an unterminated quote",
};

/** Parses CSV lines into rows with line numbers. Empty rows are omitted. */
export class CsvRowParser {
  readonly #parser: ReturnType<typeof parse>;
  readonly #rows: Row[] = [];
  #nextInputLine: number;
  /** The numbers of the lines that start with "# ", retained until their row is complete. */
  #commentLikeLines = new Set<number>();
  /** The line number of the next row, excluding the comment lines and blank lines that the parser skips. */
  #lineWithoutSkipped: number;

  constructor(delimiter: string, firstLine: number, options?: Options) {
    this.#lineWithoutSkipped = firstLine;
    this.#nextInputLine = firstLine;
    this.#parser = parse({
      delimiter,
      record_delimiter: "\n",
      trim: true,
      relax_column_count: true,
      skip_empty_lines: true,
      // A quote inside an unquoted value is literal. With `trim`, text after a closing quote is still an error.
      relax_quotes: true,
      comment_no_infix: true,
      // Rows are collected here because the stream discards its buffered records on an error.
      on_record: (cells) => void this.#addRow(cells),
      ...options,
    });
    // `push` and `end` report the errors.
    this.#parser.on("error", () => {}).resume();
  }

  /** Resolves to the rows that `lines` completes. */
  async push(lines: readonly string[]): Promise<Row[]> {
    if (lines.length === 0) return [];
    this.#commentLikeLines = new Set(this.#commentLikeLines.values().filter((line) => line >= this.#currentLine));
    for (const line of lines) {
      if (line.startsWith("# ")) this.#commentLikeLines.add(this.#nextInputLine);
      this.#nextInputLine++;
    }
    return this.#takeRows(await new Promise((resolve) => this.#parser.write(`${lines.join("\n")}\n`, resolve)));
  }

  async end(): Promise<Row[]> {
    return this.#takeRows(await finished(this.#parser.end()).catch((error) => error));
  }

  get #currentLine(): number {
    const { comment_lines, empty_lines } = this.#parser.info;
    return this.#lineWithoutSkipped + comment_lines + empty_lines;
  }

  #addRow(cells: string[]): void {
    // csv-parse creates an error, with a stack trace, for each row whose width differs from that of record 0.
    (this.#parser.info as { records: number }).records = 0;
    const line = this.#currentLine;
    if (cells.some(Boolean)) this.#rows.push({ line, cells, isCommentLike: this.#commentLikeLines.has(line) });
    this.#lineWithoutSkipped++;
    for (const cell of cells) if (cell.includes("\n")) this.#lineWithoutSkipped += cell.split("\n").length - 1;
  }

  #takeRows(error: unknown): Row[] {
    if (error instanceof CsvError)
      throw new ParseError(this.#currentLine, ERROR_MESSAGES[error.code] ?? `misplaced quote. ${QUOTING_RULE}`);
    if (error) throw error;
    return this.#rows.splice(0);
  }
}
