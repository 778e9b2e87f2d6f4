// Selects and orders the rows of the queue list.
import type { ApiInput, QueueView } from "../protocol.js";

type OverviewInput = ApiInput<"getOverview">;

/** Each key is sorted in descending order. Rows with equal keys stay in the order of their names. */
const SORT_KEYS: Record<OverviewInput["sort"], ((queue: QueueView) => number)[]> = {
  attention: [getOwnDeadLetterCount, ({ errorMessage }) => Number(errorMessage !== undefined), getDepth],
  deadLetters: [getOwnDeadLetterCount],
  depth: [getDepth],
  name: [],
};

const FILTERS: Record<OverviewInput["filter"], (queue: QueueView) => boolean> = {
  all: () => true,
  deadLetters: (queue) => getOwnDeadLetterCount(queue) > 0,
  nonEmpty: (queue) => getDepth(queue) > 0,
};

/** `queues` must be sorted by name. */
export function selectRows(queues: QueueView[], { search, filter, sort }: OverviewInput): QueueView[] {
  const matches = queues.filter(({ name }) => name.toLowerCase().includes(search.trim().toLowerCase()));
  const matchesByName = new Map(matches.map((queue) => [queue.name, queue]));
  /** A dead-letter queue shares the row of its only source, unless either of them needs that row for itself. */
  const sharesRow = ({ sourceQueues, stats, deadLetter }: QueueView): boolean =>
    sourceQueues.length === 1 &&
    stats !== undefined &&
    !deadLetter &&
    matchesByName.get(sourceQueues[0] ?? "")?.sourceQueues.length === 0;
  const compareRows = (a: QueueView, b: QueueView): number =>
    SORT_KEYS[sort].map((getKey) => getKey(b) - getKey(a)).find((difference) => difference !== 0) ?? 0;
  return matches.filter((queue) => !sharesRow(queue) && FILTERS[filter](queue)).sort(compareRows);
}

function getDepth({ depth }: QueueView): number {
  return depth ?? 0;
}

/** A shared count belongs to the row of the dead-letter queue, and not to each of its sources. */
function getOwnDeadLetterCount(queue: QueueView): number {
  if (queue.sourceQueues.length > 0) return getDepth(queue);
  return queue.deadLetter?.otherSources.length === 0 ? (queue.deadLetter.count ?? 0) : 0;
}
