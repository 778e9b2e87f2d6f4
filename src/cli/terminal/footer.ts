import { fstatSync } from "node:fs";
import { OutputWriter } from "../../util/output-writer.js";
import { escapeControlCharacters, truncateText } from "../../util/text.js";
import { interceptWrites } from "./intercept.js";

const REDRAW_MS = 200;
const LINE_FEED = 0x0a;
const CARRIAGE_RETURN = 0x0d;

const SAVE_CURSOR = "\x1b7";
const RESTORE_CURSOR = "\x1b8";
/** Preserves the column, and scrolls at the bottom of the screen. */
const CURSOR_DOWN = "\x1bD";
const ERASE_BELOW = "\x1b[J";
const ERASE_REST_OF_LINE = "\x1b[K";
const RESET_STYLE_AND_DISABLE_WRAP = "\x1b[0m\x1b[?7l";
const ENABLE_WRAP = "\x1b[?7h";
const moveCursorUp = (rowCount: number): string => `\x1b[${rowCount}A`;

export type Size = { height: number; width: number };
type Stream = NodeJS.WriteStream & { fd: number };

/**
 * Status lines below all terminal output of this process. The cursor stays at the end of that output, so a job can
 * write a partial line or overwrite it, as ffmpeg does. log-update supports only complete lines.
 */
export class Footer {
  // A pipe can write to the same terminal, as with `| tee`.
  readonly #streams: Stream[] = [process.stdout, process.stderr].filter((s) => s.isTTY || fstatSync(s.fd).isFIFO());
  readonly #timer = setInterval(() => this.#refresh(), REDRAW_MS).unref();
  #lines: string[] = [];
  #redraw: NodeJS.Immediate | undefined;
  #lastByte: number | undefined = LINE_FEED;
  #wasIdle = true;
  #isVisible = false;
  #isWriting = false;

  /** `render` returns at most `height` lines, which are truncated to the terminal's width. */
  constructor(private readonly render: (size: Size) => string[]) {
    for (const stream of this.#streams) interceptWrites(stream, (chunk) => this.#eraseBeforeWrite(stream, chunk));
    process.once("exit", () => this.close());
  }

  close(): void {
    clearInterval(this.#timer);
    this.#lines = [];
    this.#erase(process.stderr);
  }

  #eraseBeforeWrite(stream: Stream, chunk: string | Uint8Array): void {
    if (this.#isWriting || !chunk?.length) return;
    // Prefer the same stream: writes to different streams are unordered under backpressure.
    this.#erase(stream.isTTY ? stream : process.stderr);
    if (stream.isTTY) this.#recordOutput(chunk);
  }

  #recordOutput(chunk: string | Uint8Array): void {
    this.#lastByte = typeof chunk === "string" ? chunk.charCodeAt(chunk.length - 1) : chunk.at(-1);
    this.#wasIdle = false;
    if (this.#lines.length === 0) return;
    this.#redraw ??= setImmediate(() => {
      this.#redraw = undefined;
      this.#draw();
    });
  }

  #refresh(): void {
    const { rows, columns } = process.stderr;
    const width = (columns || 80) - 1;
    const lines = this.render({ height: Math.floor((rows || 24) / 2), width });
    this.#lines = lines.map((line) => truncateText(escapeControlCharacters(line), width));
    if (lines.length === 0) this.#erase(process.stderr);
    else this.#draw();
    this.#wasIdle = true;
  }

  #draw(): void {
    const { length } = this.#lines;
    // A recent partial line may end inside a multi-byte character or an escape sequence.
    const isSafeToDraw = this.#wasIdle || this.#lastByte === LINE_FEED || this.#lastByte === CARRIAGE_RETURN;
    if (length === 0 || !isSafeToDraw || this.#streams.some((stream) => stream.isTTY && stream.writableLength > 0))
      return;
    // Scroll first, because scrolling would invalidate the saved cursor position.
    const reserveRows = CURSOR_DOWN.repeat(length) + moveCursorUp(length);
    const text = this.#lines.map((line) => `\r\n${ERASE_REST_OF_LINE}${line}`).join("");
    const frame = `${SAVE_CURSOR}${RESET_STYLE_AND_DISABLE_WRAP}${text}${ERASE_BELOW}${ENABLE_WRAP}${RESTORE_CURSOR}`;
    this.#write(process.stderr, reserveRows + frame);
    this.#isVisible = true;
  }

  #erase(stream: Stream): void {
    if (!this.#isVisible) return;
    this.#isVisible = false;
    const eraseAfterLine = `${SAVE_CURSOR}\r\n${ERASE_BELOW}${RESTORE_CURSOR}`;
    this.#write(stream, this.#lastByte === LINE_FEED ? ERASE_BELOW : eraseAfterLine);
  }

  #write(stream: Stream, text: string): void {
    this.#isWriting = true;
    OutputWriter.getInstance(stream).write(text, () => {});
    this.#isWriting = false;
  }
}
