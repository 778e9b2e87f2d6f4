import { tryParseJson } from "../../util/json.js";
import { type Entry, formatNames, ParseError } from "./entry.js";
import { createDepthError, MAX_DEPTH, parseSyntaxError, toEntry } from "./json.js";
import { formatSizeLimit, MAX_ESCAPE_FACTOR } from "./lines.js";
import { READ_AS_LINES, type ReadOptions } from "./parse-options.js";

/** The maximum number of array fields that an error lists. */
const MAX_LISTED_FIELDS = 20;

/**
 * Yields each element of an array as a job. Any other JSON value is a single job. With `itemsField`, the input is a
 * sequence of objects, such as the pages of a listing, and the jobs are the elements of that field in each. A nested
 * field is named by its path, such as `data.items`.
 */
export async function* readJsonDocument(chunks: AsyncIterable<string>, options: ReadOptions): AsyncGenerator<Entry[]> {
  const splitter = new ElementSplitter(options);
  for await (const chunk of chunks) yield splitter.push(chunk);
  yield splitter.end();
}

/**
 * Finds the boundaries of array elements and object members incrementally, so that only one is buffered, and validates
 * each with `JSON.parse`. Parsing the whole input with `JSON.rawJSON` would need unbounded memory, and would reorder
 * integer keys.
 */
class ElementSplitter {
  #state: "start" | "array" | "object" | "after member" | "single value" | "end" = "start";
  #depth = 0;
  #isInString = false;
  #isEscaped = false;
  #isAfterComma = false;
  #line = 1;
  #documentLine = 0;
  #previousChar = "";
  /** The current element's or member's text from previous chunks. `#startLine` is its first line, or 0 between two. */
  #buffer = "";
  #startLine = 0;
  /** The path of each open nested object, with a trailing dot. */
  readonly #objectPaths: string[] = [];
  /** The path of the field that contains the current array. Undefined without `itemsField`. */
  #field: string | undefined;
  /** The paths of the current document's fields that contain an array. */
  #arrayFields = new Set<string>();
  readonly #entries: Entry[] = [];

  constructor(private readonly options: ReadOptions) {}

  push(text: string): Entry[] {
    let start = 0;
    for (let index = 0; index < text.length; index++) {
      const char = text[index] as string;
      if (char === "\r" || (char === "\n" && this.#previousChar !== "\r")) this.#line++;
      this.#previousChar = char;
      if (this.#isInString) {
        this.#isInString = this.#isEscaped || char !== '"';
        this.#isEscaped = !this.#isEscaped && char === "\\";
        // A JSON string cannot contain a line break, so `#endValue` throws the syntax error.
        if (char === "\n") this.#endValue(text.slice(start, index));
        continue;
      }
      if (char === " " || char === "\n" || char === "\r" || char === "\t") continue;
      if (this.#depth === 0 && this.#consumeStructure(char, this.#startLine ? text.slice(start, index) : "")) continue;
      if (!this.#startLine) {
        this.#startLine = this.#line;
        start = index;
      }
      if (char === '"') this.#isInString = true;
      else if (char === "]" || char === "}") this.#depth--;
      else if ((char === "[" || char === "{") && ++this.#depth > MAX_DEPTH) throw createDepthError(this.#line);
    }
    if (this.#startLine) this.#buffer += text.slice(start);
    if (this.#buffer.length > MAX_ESCAPE_FACTOR * this.options.maxJobBytes) this.#parse(this.#buffer, true);
    return this.#entries.splice(0);
  }

  end(): Entry[] {
    if (this.#startLine) this.#endValue("");
    if (["start", "single value", "end"].includes(this.#state)) return this.#entries;
    throw this.#createError(`unterminated ${this.#state === "array" ? "array" : "object"}`);
  }

  /** Returns false if `char` is part of an element or member. `tail` is the text of that value in the current chunk. */
  #consumeStructure(char: string, tail: string): boolean {
    const state = this.#state;
    if (state === "start" || state === "end") return this.#startDocument(char);
    if (state === "single value") return false;
    if (state === "object" && (char === "[" || char === "{")) return this.#startMember(char, tail);
    if (char !== "," && char !== (state === "array" ? "]" : "}")) {
      if (state === "after member") throw this.#createError("',' or '}' expected");
      return false;
    }
    if (state === "after member") this.#state = "object";
    else if (this.#startLine) this.#endValue(tail);
    else if (char === "," || this.#isAfterComma) throw this.#createError("value expected");
    this.#isAfterComma = char === ",";
    if (char === "]") this.#state = this.#field === undefined ? "end" : "after member";
    if (char === "}") this.#endObject();
    return true;
  }

  #startDocument(char: string): boolean {
    if (this.options.itemsField !== undefined) {
      if (char !== "{") throw new ParseError(this.#line, "--items-field needs a JSON object");
      this.#state = "object";
    } else if (this.#state === "end") throw this.#createError("text follows the array");
    else this.#state = char === "[" ? "array" : "single value";
    this.#documentLine = this.#line;
    return this.#state !== "single value";
  }

  /** Every array and nested object is split, so that the fields other than `itemsField` can be of any size too. */
  #startMember(bracket: "[" | "{", tail: string): boolean {
    const [, key = ""] = /^(".*")\s*:\s*$/s.exec(this.#buffer + tail) ?? [];
    const name = tryParseJson(key);
    if (typeof name !== "string") throw this.#createError(`a field name and ':' expected before '${bracket}'`);
    const path = (this.#objectPaths.at(-1) ?? "") + name;
    if (bracket === "[") {
      if (path === this.options.itemsField || this.#arrayFields.size < MAX_LISTED_FIELDS) this.#arrayFields.add(path);
      this.#field = path;
      this.#state = "array";
    } else if (this.#objectPaths.push(`${path}.`) > MAX_DEPTH) throw createDepthError(this.#line);
    this.#isAfterComma = false;
    this.#buffer = "";
    this.#startLine = 0;
    return true;
  }

  #endObject(): void {
    this.#state = this.#objectPaths.pop() === undefined ? "end" : "after member";
    if (this.#state !== "end") return;
    const { itemsField = "" } = this.options;
    if (!this.#arrayFields.has(itemsField)) {
      const others = this.#arrayFields.size > 0 ? `, but in ${formatNames([...this.#arrayFields], " and ")}` : "";
      throw new ParseError(this.#documentLine, `the object has no array in ${JSON.stringify(itemsField)}${others}`);
    }
    this.#arrayFields.clear();
  }

  #endValue(tail: string): void {
    const { format, itemsField } = this.options;
    const text = (this.#buffer + tail).trimEnd();
    const value = this.#parse(text);
    if (this.#state !== "object" && this.#field === itemsField)
      this.#entries.push(toEntry(text, value, this.#startLine, format ? undefined : "json"));
    if (this.#state === "single value") this.#checkSingleValue(text, value);
    this.#buffer = "";
    this.#startLine = 0;
  }

  /** An object is often a listing, whose jobs are the elements of one field. */
  #checkSingleValue(text: string, value: unknown): void {
    if (Buffer.byteLength(text) > this.options.maxJobBytes) throw this.#createSizeError();
    const names = findArrayPaths(value).slice(0, MAX_LISTED_FIELDS);
    if (names.length > 0) this.options.onArrayFields?.(names);
  }

  /** If `isTooLong`, always throws: for a syntax error before the end of `text`, or else for the length. */
  #parse(text: string, isTooLong = false): unknown {
    const isMember = this.#state === "object";
    try {
      const value: unknown = JSON.parse(isMember ? `{${text}}` : text);
      if (!isTooLong) return value;
    } catch (error) {
      const { problem, offset, line, column } = parseSyntaxError(error);
      if (!isTooLong || (offset < text.length && !problem.startsWith("Unexpected end"))) {
        const location = column && !isMember ? ` at column ${column}${line === 1 ? " of the value" : ""}` : "";
        throw this.#createError(problem + location, this.#startLine + line - 1);
      }
    }
    throw this.#createSizeError();
  }

  #createSizeError(): ParseError {
    const remediation =
      this.#state === "single value" ? ". If one of its fields lists the jobs, add --items-field" : "";
    return new ParseError(this.#startLine, `the value is ${formatSizeLimit(this.options.maxJobBytes)}${remediation}`);
  }

  #createError(problem: string, line = this.#line): ParseError {
    const sentences = [`invalid JSON (${problem})`];
    if (line === this.#documentLine && this.options.mayBePlainText) sentences.push(READ_AS_LINES);
    else if (/^(text follows|Unexpected non-whitespace)/.test(problem) && this.#state !== "array")
      sentences.push("For several values, put each on one line, as jq -c does, and add --format jsonl");
    return new ParseError(line, sentences.join(". "));
  }
}

/** Returns the paths of the non-empty arrays in the object `value` and its nested objects. */
function findArrayPaths(value: unknown, prefix = ""): string[] {
  return Object.entries(typeof value === "object" ? (value ?? {}) : {}).flatMap(([name, member]) => {
    if (!Array.isArray(member)) return findArrayPaths(member, `${prefix}${name}.`);
    return member.length > 0 ? [prefix + name] : [];
  });
}
