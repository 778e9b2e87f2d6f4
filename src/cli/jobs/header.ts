// Header detection. It requires positive evidence, because a job that is misclassified as a header is never sent.
import type { Row } from "./csv-row-parser.js";

/** Common column names that are rarely values. `COMMON_SUFFIX` also matches compounds such as `video_id` or `s3Key`. */
const COMMON_SUFFIX = /(^| )((uu)?id|(user|file|first|last|sur|host)?name|ur[il]|path|key|code|type|status)s?$/;
const COMMON_WORDS = new Set(
  `address bucket category city company country date department description file genre hash label language link
  location md5 priority prompt quality query question region sha1 sha256 sku slug subject tag tags title value`.split(
    /\s+/,
  ),
);
/** Placeholders such as `null` occur in columns of any type, so they are ignored. */
export const hasValue = (cell: string): boolean => !/^(|-|n\/?a|nan|null|none|unknown)$/i.test(cell);
/** The first matching pattern determines a cell's type. The default type is "word". */
const CELL_TYPES = Object.entries({
  number: /^\P{L}*\d\P{L}*$|^[\d-]{10}[T ]\d\d:|^(true|false)$/iu,
  address: /^\w+:\/\/|^(\.*|~|\w:)[/\\]|\w@\w|\w\.([a-z][a-z\d]{1,2}|web[mp]|jpeg|tiff|flac|json|html|\w{3}x)$/i,
  id: /^(?=.*\d\p{L}.*\d)[\w-]{11,}$/u,
  code: /\d|\w[./\\]\w/,
});
/** Well-known files, which would otherwise be words above file names. */
const FILE_WITHOUT_EXTENSION = /^(README|LICENSE|COPYING|NOTICE|AUTHORS|CHANGELOG|(Make|Docker|Gem|Proc|Jenkins)file)$/;
/** Matches cells such as `address2` or `size/mb`, whose type is not "word" but which can be column names. */
const WORD_LIKE = /^\p{L}[\p{L}_ ./]*\d{0,4}$/u;
const WORD_STYLES = [/^\p{Ll}+$/u, /^\p{Lu}\p{Ll}+$/u];
const UPPERCASE = /\p{Lu}/u;
/** With fewer values, a word can precede codes or capitalised words by chance, such as `ann` before `bob7`. */
const MIN_VALUE_COUNT = 10;
/** The maximum number of rows before an automatically detected header. */
const MAX_PREAMBLE_ROWS = 30;

/** Returns the first plausible header, unless a later one has more common names (as after `Title,My videos`). */
export function detectHeader(rows: readonly Row[]): Row | undefined {
  const countNames = (row: Row): number => row.cells.filter(isCommonName).length;
  let header: Row | undefined;
  for (const [index, row] of rows.slice(0, MAX_PREAMBLE_ROWS + 1).entries()) {
    if ((!header || countNames(row) > Math.max(1, countNames(header))) && isHeader(rows, index)) header = row;
  }
  return header;
}

/** True if at least one cell of `rows[index]` is classified as a name, and none as a value. */
function isHeader(rows: readonly Row[], index: number): boolean {
  const names = rows[index]?.cells ?? [];
  // A repeated header is reported separately, by `assertDataRow`.
  const dataRows = rows.slice(index + 1).filter(({ cells }) => cells.some((cell, column) => cell !== names[column]));
  const getValues = (column: number): string[] => dataRows.map(({ cells }) => cells[column] ?? "").filter(hasValue);
  const classes = names.map((name, column) => hasValue(name) && classifyCell(name, getValues(column)));
  if (classes.includes("value")) return false;
  // A word above IDs can be a placeholder, as in "Lost clip,pending", so another cell that resembles its column outweighs it.
  const isPhraseAbovePhrases = (name: string, column: number): boolean => {
    const values = getValues(column);
    return values.length > 0 && [name, ...values].every((cell) => cell.includes(" "));
  };
  return classes.includes("name") || (classes.includes("likelyName") && !names.some(isPhraseAbovePhrases));
}

/** True if the first cell of a single column is probably its name. Above file names, a word can be a file. */
export function mayHaveListHeader(rows: readonly Row[]): boolean {
  const [name = "", ...values] = rows.map(({ cells }) => cells[0] ?? "");
  const isNotFileName = (value: string): boolean => isLink(value) || ["number", "id"].includes(getCellType(value));
  return detectHeader(rows) === rows[0] && (isCommonName(name) || values.filter(hasValue).every(isNotFileName));
}

/**
 * A single column has no second cell to confirm its header. Any word can be a job above numbers, as `latest` is above
 * versions, and a common name can be one in a list of similar words, as `status` is above `health`.
 */
export function isListHeader(rows: readonly Row[]): boolean {
  const [name = "", ...cells] = rows.map(({ cells }) => cells[0] ?? "");
  const values = cells.filter(hasValue);
  if (!isCommonName(name)) return values.every(isLink);
  if (values.length === 0 || /(name|^id)s?$/i.test(name)) return true;
  return !WORD_STYLES.some((style) => [name, ...values].every((cell) => style.test(cell)));
}

function isLink(value: string): boolean {
  return /^\w+:\/\/|\w@\w/.test(value);
}

function isCommonName(cell: string): boolean {
  const words = cell.slice(0, 100).split(/(?<=[a-z]{2}|^[a-z]\d)(?=[A-Z])|[ _.-]+/);
  // A random ID can also end in `_id`, but does not consist of words.
  if (!words.every((word) => /^([A-Z]?[a-z]*|[A-Z]+)\d{0,3}$/.test(word))) return false;
  const name = words.join(" ").toLowerCase();
  return COMMON_WORDS.has(name) || COMMON_SUFFIX.test(name);
}

function classifyCell(cell: string, values: readonly string[]): "name" | "likelyName" | "value" | "either" {
  if (values.includes(cell)) return "value";
  if (isCommonName(cell) && !values.some((value) => COMMON_WORDS.has(value.toLowerCase()))) return "name";
  const [type = "word", ...types] = [cell, ...values].map(getCellType);
  const isLikeValues = values.length === 0 || types.includes(type);
  if (type !== "word" && isLikeValues && (type !== "code" || !WORD_LIKE.test(cell))) return "value";
  if (values.length === 0 || (type !== "word" && !WORD_LIKE.test(cell))) return "either";
  if (types.every((other) => other === "number" || (other === "address" && type === "word"))) return "name";
  // A random ID can consist only of letters, but then has the same length as the other values.
  if (type !== "word" || values.every((value) => value.length === cell.length)) return "either";
  const isLowercase = !UPPERCASE.test(cell);
  const isDistinct = values.every((value, row) => types[row] !== "word" || (isLowercase && UPPERCASE.test(value)));
  if (types.every((other) => other === "id")) return "likelyName";
  return isDistinct && values.length >= MIN_VALUE_COUNT ? "name" : "either";
}

function getCellType(cell: string): string {
  if (FILE_WITHOUT_EXTENSION.test(cell)) return "address";
  const excerpt = cell.length > 200 ? cell.slice(0, 100) + cell.slice(-100) : cell;
  return CELL_TYPES.find(([, pattern]) => pattern.test(excerpt))?.[0] ?? "word";
}
