/** Splits text at LF, CRLF or CR. Unlike `node:readline`, it exposes an unterminated line and runs in a browser. */
export class LineSplitter {
  /** The text after the last line break. The caller may limit its length. */
  remainder = "";
  #endedWithCr = false;

  /** Returns the lines that `chunk` completes. */
  push(chunk: string): string[] {
    // A CRLF can span two chunks.
    const text = this.#endedWithCr && chunk.startsWith("\n") ? chunk.slice(1) : chunk;
    if (chunk !== "") this.#endedWithCr = chunk.endsWith("\r");
    // A string separator is faster than a pattern.
    const lines = text.split(text.includes("\r") ? /\r\n?|\n/ : "\n");
    lines[0] = this.remainder + lines[0];
    this.remainder = lines.pop() as string;
    return lines;
  }
}
