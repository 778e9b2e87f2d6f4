export const FORMAT_NAMES = { jsonl: "JSON Lines", json: "JSON", csv: "CSV", tsv: "TSV", lines: "plain lines" };
export type Format = keyof typeof FORMAT_NAMES;

/** The parsing flags of `send`. */
export interface ParseOptions {
  format?: Format | undefined;
  encoding?: string | undefined;
  comment?: string | undefined;
  delimiter?: string | undefined;
  /** 0 means that there is no header. */
  headerLine?: number | undefined;
  columns?: readonly string[] | undefined;
  /** The field of a JSON object whose array contains the jobs. */
  itemsField?: string | undefined;
}

export interface ReadOptions extends ParseOptions {
  /** Set if a flag reads a field of each job, which excludes plain lines. */
  needsFields?: boolean;
  /** Set if a JSON syntax error may mean that the input is plain lines, such as `[HD] a.mov`. */
  mayBePlainText?: boolean;
  /** The size limit of a job. An oversized job is rejected without being read to its end. */
  maxJobBytes: number;
  onWarning?: ((message: string) => void) | undefined;
  /** Receives the column names of a table. */
  onColumns?: ((names: string[]) => void) | undefined;
  /** Receives the names of the fields that contain a non-empty array, if the input is a single JSON object. */
  onArrayFields?: ((names: string[]) => void) | undefined;
}

export const READ_AS_LINES = "If each line is a plain-text job, add --format lines";
export const SKIP_COMMENTS = "If the lines that start with # are comments, add --comment '#'";
