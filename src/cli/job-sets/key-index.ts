import { DatabaseSync } from "node:sqlite";
import { formatInputConflict } from "../../tracker/send/enqueue-decision.js";
import { ParseError } from "../jobs/entry.js";

interface KeyedLine {
  readonly key: string;
  readonly bodyHash: string;
  readonly line: number;
}

/** The keys of a job file. They are in a temporary database, which moves to disk when it outgrows its cache. */
export class KeyIndex {
  readonly #database = new DatabaseSync("");
  readonly #insert;
  readonly #select;

  constructor() {
    this.#database.exec("CREATE TABLE keys (key TEXT PRIMARY KEY, bodyHash TEXT, line INTEGER) WITHOUT ROWID; BEGIN");
    this.#insert = this.#database.prepare("INSERT OR IGNORE INTO keys VALUES (?, ?, ?)");
    this.#select = this.#database.prepare("SELECT bodyHash, line FROM keys WHERE key = ?");
  }

  /** Returns false if an earlier line has the key. Throws if that line has another body. */
  add({ key, bodyHash, line }: KeyedLine): boolean {
    if (this.#insert.run(key, bodyHash, line).changes > 0) return true;
    const first = this.#select.get(key);
    if (first?.bodyHash === bodyHash) return false;
    throw new ParseError(line, formatInputConflict(key, `lines ${first?.line} and ${line}`));
  }

  close(): void {
    this.#database.close();
  }
}
