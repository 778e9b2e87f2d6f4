// Number and time formatting, shared by the CLI and the web page.

export function formatNumber(value: number): string {
  const rounded = Math.round(value);
  // The first `toLocaleString` of a process takes 15 ms to load ICU's data.
  return Math.abs(rounded) < 1000 ? String(rounded) : rounded.toLocaleString("en-US");
}

export function formatCount(value: number, noun: string): string {
  return `${formatNumber(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** Rounds down, so that 100% means finished. */
export function formatPercentage(fraction: number): string {
  return `${Math.floor(fraction * 100 + 1e-9)}%`;
}

export function formatRate(perSecond: number): string {
  if (Math.abs(perSecond) < 0.1) return `${(perSecond * 60).toFixed(1)}/min`;
  return `${Math.abs(perSecond) < 10 ? perSecond.toFixed(1) : formatNumber(perSecond)}/s`;
}

export function formatDuration(ms: number): string {
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 9950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 60) return `${seconds} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60
    ? `${minutes} min ${seconds % 60} s`
    : `${formatNumber(Math.floor(minutes / 60))} h ${minutes % 60} min`;
}

/** `ms` is an estimate, so it is rounded to a single unit. */
export function formatRemainingTime(ms: number): string {
  return `${formatRoundedDuration(ms)} left`;
}

export function formatRoundedDuration(ms: number): string {
  if (ms < 120_000) return `${Math.ceil(ms / 1000)} s`;
  return ms < 7_200_000 ? `${formatNumber(ms / 60_000)} min` : `${formatNumber(ms / 3_600_000)} h`;
}

export function formatTimeOfDay(time: Date): string {
  return time.toTimeString().slice(0, 8);
}

export function formatDay(time: Date): string {
  return time.toLocaleDateString("en-US", { month: "short", day: "numeric" });
}
