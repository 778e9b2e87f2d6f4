import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { formatCoverage } from "../../../queue/scan/coverage.js";
import { formatCount, formatNumber } from "../../../util/format.js";
import type { SearchResult } from "../../protocol.js";
import { DialogButton, useActions } from "../actions/action-provider.js";
import { getStopLabel, ScanProgress } from "../actions/confirm-dialog.js";
import { FlushDialog, RedriveAllDialog } from "../actions/whole-queue-dialogs.js";
import { Button } from "../components/button.js";
import { SearchBox } from "../components/search-box.js";
import { Select } from "../components/select.js";
import { Callout, EmptyState } from "../components/states.js";
import { escapeText, Text, Time } from "../components/text.js";
import { useQuery } from "../hooks.js";
import { useSelection } from "../selection.js";
import { MessageList, ReasonFilter } from "./list.js";
import { LoadButtons, LoadHint, useMessageLoader } from "./loader.js";
import type { MessageQueue, SourceFilter } from "./types.js";

const INITIAL_ROW_COUNT = 50;

export function MessagesPanel({ target, title }: { target: MessageQueue; title: JSX.Element }): JSX.Element {
  const { isReadOnly, pageQueue } = useActions();
  const { queue, isDeadLetterQueue, hasRedrivePolicy } = target;
  const verb = hasRedrivePolicy && !isDeadLetterQueue ? "Move" : "Redrive";
  const ownSource = queue === pageQueue ? undefined : pageQueue;
  const dialogProps = { queue, isDeadLetterQueue, defaultSource: ownSource };
  const panelRef = useRef<HTMLElement>(null);
  // A load or a delete unmounts the focused button.
  const restoreFocus = (): void => {
    if (document.activeElement === document.body) panelRef.current?.focus({ preventScroll: true });
  };
  return (
    <section ref={panelRef} tabIndex={-1} class="card messages" aria-label={`Messages of ${queue}`}>
      <div class="card-header">
        {title}
        {/* Rendered for any queue and count: a worker can name any queue for its dead letters, and counts lag. */}
        {!isReadOnly && (
          <div class="buttons align-end">
            <DialogButton
              icon="redrive"
              label={`${verb} all`}
              dialog={<RedriveAllDialog {...dialogProps} verb={verb} />}
            />
            {ownSource && <DialogButton icon="trash" label="Delete all" dialog={<FlushDialog {...dialogProps} />} />}
          </div>
        )}
      </div>
      <MessageBrowser key={queue} target={target} ownSource={ownSource} onRender={restoreFocus} />
    </section>
  );
}

function MessageBrowser(props: { target: MessageQueue; ownSource: string | undefined; onRender(): void }): JSX.Element {
  const { target, ownSource, onRender } = props;
  const { queue, messageCount, isDeadLetterQueue } = target;
  const { version, setFilteredQueue } = useActions();
  const [search, setSearch] = useState("");
  const [source, setSource] = useState<SourceFilter>(ownSource);
  const [label, setLabel] = useState<string>();
  const [rowCount, setRowCount] = useState(INITIAL_ROW_COUNT);
  const loader = useMessageLoader(target);
  const query = useQuery("searchMessages", { queue, search, source, label, rowCount }, { version });
  // Immediately after a load, `data` is still the stale null: treat that as loading.
  const result = query.data === null && query.isStale ? undefined : query.data;
  const selection = useSelection(result?.ids ?? [], result?.hiddenIds);
  const error = loader.error ?? query.error;
  useEffect(onRender, [result, loader.task.progress === undefined]);
  useEffect(() => setLabel(undefined), [result?.loadedAtMs]);
  const isFiltered = Boolean(result && (search || label || result.loadFilter?.search || source !== ownSource));
  useEffect(() => setFilteredQueue(isFiltered ? queue : undefined), [isFiltered]);

  if (loader.task.progress) {
    return (
      <EmptyState icon="inbox" title={`Reading ${queue}`}>
        <ScanProgress task={loader.task} />
        <Button label={getStopLabel(loader.task)} onClick={loader.task.stop} />
      </EmptyState>
    );
  }
  const isEmpty = result?.isExhausted || (result?.cachedCount === 0 && !result.loadFilter && !result.reachedLimit);
  return (
    <>
      {error && <Callout severity="error" text={error.message} />}
      {result === undefined && !error && <div class="empty" />}
      {(result === null || isEmpty) && (
        <EmptyState
          icon={messageCount === 0 && isDeadLetterQueue && !result?.isExhausted ? "check" : "inbox"}
          title={getEmptyTitle(target, result)}
        >
          {result && (
            <p>
              Load again to see whether there are more.
              {queue.endsWith(".fifo") && " A FIFO queue shows only the first few messages of each group at a time."}
            </p>
          )}
          <LoadHint loader={loader} />
          <LoadButtons
            loader={loader}
            label={isDeadLetterQueue ? "Load dead letters" : "Load messages"}
            isPrimary={messageCount > 0}
          />
        </EmptyState>
      )}
      {result && !isEmpty && (
        <>
          <div class="toolbar">
            <SearchBox label="Search bodies, attributes, reasons and ids" value={search} onChange={setSearch} />
            <SourceSelect result={result} value={source} onChange={setSource} />
            <LoadButtons loader={loader} label="Load again" />
            <p>
              <LoadSummary result={result} /> Loading again uses up another receive of each.{" "}
              {(search || source !== undefined) && (result.reachedLimit || result.loadFilter) && (
                <Button
                  label="Search the whole queue, receiving every message"
                  class="link"
                  onClick={() => loader.load({ search, source })}
                />
              )}
            </p>
          </div>
          <div class={`browser ${result.reasons.length > 0 ? "with-reasons" : ""}`}>
            {result.reasons.length > 0 && (
              <ReasonFilter reasons={result.reasons} selectedLabel={label} onSelect={setLabel} />
            )}
            {result.ids.length > 0 ? (
              <MessageList
                queue={queue}
                result={result}
                selection={selection}
                showsSources={source === undefined && result.sources.length > 1}
                onShowMore={() => setRowCount(Math.min(rowCount * 2, result.cachedCount))}
              />
            ) : (
              <EmptyState icon="search" title="No loaded message matches">
                {search && <p>The search is for exact text, and is case-sensitive.</p>}
                {label && <Button label="Show all reasons" onClick={() => setLabel(undefined)} />}
                {!label && source !== undefined && (
                  <Button label="Show all sources" onClick={() => setSource(undefined)} />
                )}
              </EmptyState>
            )}
          </div>
        </>
      )}
    </>
  );
}

/** Renders nothing if every choice would show the same messages. */
function SourceSelect(props: {
  result: SearchResult;
  value: SourceFilter;
  onChange(value: SourceFilter): void;
}): JSX.Element | null {
  const { result, value, onChange } = props;
  const counts = new Map(result.sources.map(({ queue, count }) => [queue ?? null, count]));
  if (value !== undefined && !counts.has(value)) counts.set(value, 0);
  if (counts.size < 2 && !result.loadFilter?.source) return null;
  const options = [...counts].map(([queue, count]): [SourceFilter, string] => [
    queue,
    `${queue === null ? "No recorded source" : `From ${escapeText(queue)}`} (${formatNumber(count)})`,
  ]);
  options.push([undefined, `All sources (${formatNumber(result.cachedCount)})`]);
  return <Select label="Source queue" options={options} value={value} onChange={onChange} />;
}

function getEmptyTitle(target: MessageQueue, result?: SearchResult | null): string {
  const { queue, messageCount, isDeadLetterQueue, otherSources = [] } = target;
  const noun = isDeadLetterQueue ? "dead letter" : "visible message";
  if (result) return result.isExhausted ? "No loaded messages remain" : `The last load found no ${noun}s`;
  if (messageCount === 0) return `No ${noun}s`;
  const sharing = otherSources.length > 0 ? `, shared with ${formatCount(otherSources.length, "other queue")}` : "";
  return `${formatCount(messageCount, noun)} in ${queue}${sharing}`;
}

function LoadSummary({ result }: { result: SearchResult }): JSX.Element {
  const { cachedCount, loadedAtMs, loadFilter, reachedLimit, coverage } = result;
  const sentences = coverage ? formatCoverage(coverage).map((sentence) => sentence.replace(/\.?$/, ".")) : [];
  const limitText =
    reachedLimit === "size" ? "A load ends at 32 MiB." : "The load reached its limit, so there may be more.";
  return (
    <>
      A copy of {formatCount(cachedCount, "message")}
      {loadFilter?.source && <Text value={` from ${loadFilter.source}`} />}
      {loadFilter?.search && ` with “${loadFilter.search}”`}, made at <Time epochMs={loadedAtMs} />.{" "}
      {reachedLimit ? <b>{limitText}</b> : <Text value={sentences.join(" ")} />}
    </>
  );
}
