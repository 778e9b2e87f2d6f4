import { redactSecrets } from "../../util/redact.js";

const TAIL_BYTES = 1000;
/** A secret is recognized by the name before it, and a session token alone can be longer than the tail. */
const WINDOW_BYTES = 16 * 1024;
/** The remainder of a secret whose name was before the start of the window. */
const PARTIAL_TOKEN = /^[\w%+/=.~-]{1,8192}(?![\w%+/=.~-])/;

/** The end of a child process's output, for the reason of its failure. */
export class OutputTail {
  #window = Buffer.alloc(0);

  append(chunk: Buffer): void {
    this.#window = Buffer.concat([this.#window, chunk.subarray(-WINDOW_BYTES)]).subarray(-WINDOW_BYTES);
  }

  clear(): void {
    this.#window = Buffer.alloc(0);
  }

  /** Returns the last `TAIL_BYTES` that remain after redaction. */
  format(): string {
    const isWindowFull = this.#window.length === WINDOW_BYTES;
    const text = this.#window.toString();
    const redacted = Buffer.from(redactSecrets(isWindowFull ? text.replace(PARTIAL_TOKEN, "") : text));
    const tail = redacted.subarray(-TAIL_BYTES).toString().trim();
    // The truncation may have split a character.
    return tail && (isWindowFull || redacted.length > TAIL_BYTES) ? tail.replace(/^\uFFFD*/, "…") : tail;
  }
}
