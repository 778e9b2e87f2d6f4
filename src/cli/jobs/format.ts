import { extname } from "node:path";
import { isJson } from "../../util/json.js";
import { LineSplitter } from "../../util/line-splitter.js";
import { UsageError } from "../errors.js";
import { isSkipped } from "./lines.js";
import { FORMAT_NAMES, type Format, READ_AS_LINES, type ReadOptions } from "./parse-options.js";
import { VERSION_KEY } from "./saved-message.js";

const EXTENSION_ALIASES: Record<string, string> = { ndjson: "jsonl", tab: "tsv", txt: "lines" };

/** Determines the format from `options.format`, the extension of `name` and the `head` text. Throws if ambiguous. */
export async function detectFormat(name: string, head: string, options: ReadOptions): Promise<Format> {
  const lines = new LineSplitter().push(`${head}\n`).filter((line) => !isSkipped(line, options.comment));
  const text = lines.join("\n").trim();
  // Saved messages must be unwrapped, whatever the file name and `options.format` are.
  if (text.startsWith(`{"${VERSION_KEY}":`)) return "jsonl";
  if (options.format) return options.format;
  if (options.itemsField !== undefined) return "json";

  const extension = extname(name).slice(1).toLowerCase();
  const formatName = EXTENSION_ALIASES[extension] ?? extension;
  const namedFormat = Object.hasOwn(FORMAT_NAMES, formatName) ? (formatName as Format) : undefined;
  const [firstLine = "", secondLine] = lines;
  const jsonFormat = secondLine !== undefined && isJson(firstLine) ? "jsonl" : "json";
  if (namedFormat === "jsonl" && text.startsWith("[") && secondLine === undefined) {
    const remediation = "If each element is a job, add --format json. If the array is one job, add --format jsonl";
    throw new UsageError(`${name} has a single line, which starts a JSON array. ${remediation}.`);
  }
  if (namedFormat && namedFormat !== "lines") return namedFormat === "json" ? jsonFormat : namedFormat;
  if (!namedFormat && /^[[{]/.test(text)) return jsonFormat;
  if (/^(\[\s*)*\{\s*"|^\[\s*"/.test(text) || (text.startsWith("[") && (isJson(firstLine) || isJson(text))))
    throw new UsageError(`${name} appears to be JSON. If it is, add --format ${jsonFormat}. ${READ_AS_LINES}.`);

  // If a table were read as plain lines, its header would be sent as a job.
  const formatRemediation = (flags = ""): string =>
    `If it is a table, add --format ${firstLine.includes("\t") ? "tsv" : "csv"}${flags}. ${READ_AS_LINES}`;
  if (!namedFormat && /[,;"]/.test(text))
    throw new UsageError(
      `Cannot detect the format of ${name}. ${formatRemediation()}. For JSON Lines, add --format jsonl.`,
    );
  const { isTable, needsHeaderLine, sampleTable } = await import("./layout.js");
  // `sampleTable` rejects if the delimiter is ambiguous, and such text is not treated as a table.
  const sample = await sampleTable(lines, ",", {}).catch(() => undefined);
  if (sample && isTable(sample)) {
    const remediation = formatRemediation(needsHeaderLine(sample.rows) ? " --header-line N" : "");
    throw new UsageError(`${name} appears to start with a header. ${remediation}.`);
  }
  return "lines";
}

/** Rejects flags that `format` does not support. Ignoring one could send a header or a comment as a job. */
export function validateParseOptions(name: string, format: Format, options: ReadOptions): void {
  const { columns, delimiter, headerLine, comment, itemsField, needsFields } = options;
  const rejectFlags = (flags: string, remediation = ""): never => {
    throw new UsageError(`${name} is read as ${FORMAT_NAMES[format]}, where ${flags} cannot be used.${remediation}`);
  };
  if (format === "lines") {
    const asCsv = " If it is a table, add --format csv.";
    if (columns || delimiter || headerLine !== undefined) rejectFlags("--columns, --delimiter or --header-line", asCsv);
    if (needsFields) rejectFlags("--group-field, --dedup-field or --key-field", asCsv);
  }
  const isJsonFormat = format === "json" || format === "jsonl";
  if (columns && isJsonFormat) rejectFlags("--columns");
  if (itemsField !== undefined && !isJsonFormat) rejectFlags("--items-field");
  if (comment && itemsField !== undefined) throw new UsageError("--comment cannot be used with --items-field.");
  if (comment && format === "json") rejectFlags("--comment", " If each line is a job, add --format jsonl.");
  if (headerLine === 0 && !columns) throw new UsageError("--header-line 0 needs --columns.");
}
