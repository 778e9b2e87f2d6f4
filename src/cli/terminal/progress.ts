import { formatDuration, formatNumber, formatRate, formatRemainingTime } from "../../util/format.js";
import { printStderr } from "./output.js";

const REDRAW_MS = 200;
const BAR_WIDTH = 20;

let eraseStatusLine: (() => void) | undefined;

/** Tracks the `count` of completed items. `total` can be an estimate, or undefined. */
export class Progress {
  count = 0;

  constructor(
    private readonly label: string,
    private readonly total?: number,
  ) {}

  /** Displays the progress on a terminal while `action` runs. */
  showWhile<T>(action: () => Promise<T>): Promise<T> {
    return showStatusLine((elapsedMs) => formatProgressLine(this.label, this.count, this.total, elapsedMs), action);
  }

  setCompletedCount(count: number): void {
    this.count = count;
  }
}

export function canRedraw(): boolean {
  return process.stderr.isTTY && process.env.TERM !== "dumb";
}

/** Redraws the result of `render` on a terminal while `action` runs. */
export async function showStatusLine<T>(render: (elapsedMs: number) => string, action: () => Promise<T>): Promise<T> {
  if (!canRedraw()) return action();
  const draw = (await import("log-update")).createLogUpdate(process.stderr, { showCursor: true });
  const startMs = performance.now();
  const timer = setInterval(() => draw(render(performance.now() - startMs)), REDRAW_MS);
  eraseStatusLine = () => draw.clear();
  try {
    return await action();
  } finally {
    clearInterval(timer);
    eraseStatusLine();
    eraseStatusLine = undefined;
  }
}

export function printAboveProgress(line: string): void {
  eraseStatusLine?.();
  printStderr(line);
}

export function formatProgressLine(label: string, count: number, total: number | undefined, elapsedMs: number): string {
  const perMs = count / elapsedMs;
  const rate = formatRate(perMs * 1000);
  if (!total || count > total)
    return `${label}  ${formatNumber(count)}  ${count > 0 ? rate : formatDuration(elapsedMs)}`;
  const estimate = count > 0 && count < total ? `  ${rate}  ${formatRemainingTime((total - count) / perMs)}` : "";
  return `${label} ${formatBarWithCount(count, total)}${estimate}`;
}

export function formatBarWithCount(count: number, total: number): string {
  return `${formatBar(count, total, BAR_WIDTH)} ${formatNumber(count)} of ${formatNumber(total)}`;
}

export function formatBar(value: number, total: number, width: number): string {
  return "█".repeat(total > 0 ? Math.round((width * value) / total) : 0).padEnd(width, "░");
}
