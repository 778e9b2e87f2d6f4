import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { formatCount, formatNumber, formatRoundedDuration } from "../../../util/format.js";
import type { ApiInput, Overview, ServerConfig } from "../../protocol.js";
import { Button } from "../components/button.js";
import { SearchBox } from "../components/search-box.js";
import { Select, Tabs } from "../components/select.js";
import { ConnectionStatus, EmptyState, Fallback, StaleWarning } from "../components/states.js";
import { useQuery } from "../hooks.js";
import { getQueueLink } from "../route.js";
import { QueueTable } from "./queue-table.js";

const SEARCH_DEBOUNCE_MS = 250;

const FILTERS = [
  ["all", "All"],
  ["deadLetters", "With dead letters"],
  ["nonEmpty", "Not empty"],
] as const;
const SORTS = [
  ["attention", "Needs attention first"],
  ["deadLetters", "Most dead letters first"],
  ["depth", "Deepest first"],
  ["name", "By name"],
] as const;

/** Module state, so that navigating back from a queue restores the list. */
let lastInput: ApiInput<"getOverview"> = { search: "", filter: "all", sort: "attention", pageIndex: 0 };

export function OverviewPage({ config }: { config: ServerConfig }): JSX.Element {
  const [input, setInput] = useState(lastInput);
  lastInput = input;
  const query = useQuery("getOverview", input, {
    getRefreshMs: ({ refreshMs }) => refreshMs,
    debounceMs: input.search ? SEARCH_DEBOUNCE_MS : 0,
  });
  const { data: overview, error } = query;
  const name = input.search.trim();
  const directLink = /^[\w-]+(\.fifo)?$/.test(name) && (
    <a class="button" href={getQueueLink(name)}>
      Open {name} by its name
    </a>
  );
  const updateInput = (changes: Partial<typeof input>): void => setInput({ ...input, pageIndex: 0, ...changes });
  const onPageChange = (pageIndex: number): void => {
    updateInput({ pageIndex });
    scrollTo(0, 0);
  };

  return (
    <>
      <div class="heading">
        <div>
          <h1>Queues</h1>
          <p>
            {overview && formatCount(overview.queueCount, "queue")}
            {overview?.account && ` in account ${overview.account}`}
            {overview &&
              overview.readCount < overview.queueCount &&
              `, ${formatNumber(overview.readCount)} read so far`}
            <ConnectionStatus query={query} />
          </p>
        </div>
      </div>
      <div class="filters">
        <SearchBox label="Find a queue" value={input.search} onChange={(search) => updateInput({ search })} />
        <Tabs
          label="Queues to show"
          options={FILTERS}
          value={input.filter}
          onChange={(filter) => updateInput({ filter })}
        />
        <Select label="Order" options={SORTS} value={input.sort} onChange={(sort) => updateInput({ sort })} />
      </div>
      <StaleWarning query={query} />
      {!overview && <Fallback errorTitle="Cannot list the queues" error={error} onRetry={query.refresh} />}
      {!overview && error && (
        <p class="footnote">{directLink || "To open a queue without the list, type its name above."}</p>
      )}
      {overview?.matchCount === 0 && (
        <div class="card">
          {overview.queueCount === 0 ? (
            <EmptyState icon="inbox" title={`There are no queues in ${config.region}`}>
              <p>Create one and it appears here, or start this page with another region.</p>
              <pre>sqs-crew create-queue videos --dead-letter</pre>
            </EmptyState>
          ) : (
            <EmptyState icon="search" title="No queue matches">
              <p>SQS can take a minute to list a new queue, or to count a new message.</p>
              {directLink}
            </EmptyState>
          )}
        </div>
      )}
      {overview && overview.matchCount > 0 && (
        <>
          <QueueTable queues={overview.queues} isDimmed={query.isStale || error !== undefined} />
          <Pager overview={overview} onPageChange={onPageChange} />
        </>
      )}
    </>
  );
}

function Pager({ overview, onPageChange }: { overview: Overview; onPageChange(index: number): void }): JSX.Element {
  const { pageIndex, pageCount, oldestAgeMs } = overview;
  return (
    <div class="footnote pager">
      <span>
        SQS's counts can lag by a minute.
        {oldestAgeMs > 10_000 &&
          ` The queues are read in turn, and the oldest count is from ${formatRoundedDuration(oldestAgeMs)} ago.`}
      </span>
      {pageCount > 1 && (
        <nav aria-label="Pages">
          <span>
            Page {pageIndex + 1} of {formatNumber(pageCount)}
          </span>
          <Button label="Previous" disabled={pageIndex === 0} onClick={() => onPageChange(pageIndex - 1)} />
          <Button label="Next" disabled={pageIndex === pageCount - 1} onClick={() => onPageChange(pageIndex + 1)} />
        </nav>
      )}
    </div>
  );
}
