// The web page imports this module, so it must not depend on Node.
import { formatNumber } from "../../util/format.js";

const MAX_LISTED_SOURCES = 10;

export interface SourceCount {
  /** Its name, or its URL if it is in another account or region. Undefined for the messages that record none. */
  queue: string | undefined;
  count: number;
}

/** Counts messages by their source queue. */
export class SourceCounter {
  readonly #counts = new Map<string | undefined, number>();

  add(queue: string | undefined): void {
    this.#counts.set(queue, (this.#counts.get(queue) ?? 0) + 1);
  }

  /** Sorted by `count`, descending. Empty if no message has a source. */
  get sources(): SourceCount[] {
    const sources = [...this.#counts].map(([queue, count]) => ({ queue, count }));
    if (sources.every(({ queue }) => queue === undefined)) return [];
    return sources.sort((a, b) => b.count - a.count || ((a.queue ?? "") < (b.queue ?? "") ? -1 : 1));
  }
}

/** Such as "5 from videos, 1 with no recorded source". */
export function formatSources(sources: readonly SourceCount[]): string {
  const parts = sources
    .slice(0, MAX_LISTED_SOURCES)
    .map(({ queue, count }) => `${formatNumber(count)} ${queue ? `from ${queue}` : "with no recorded source"}`);
  return parts.concat(sources.length > MAX_LISTED_SOURCES ? "…" : []).join(", ");
}
