import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { CANCELLABLE_STATUSES, JOB_STATUSES, type JobStatus, RETRYABLE_STATUSES } from "../../../tracker/statuses.js";
import { formatCount, formatDuration, formatNumber, formatPercentage } from "../../../util/format.js";
import type { JobSetView, TrackedJobRow } from "../../job-sets/protocol.js";
import { DialogButton, useActions } from "../actions/action-provider.js";
import { Button } from "../components/button.js";
import { Icon } from "../components/icon.js";
import { SearchBox } from "../components/search-box.js";
import { Tabs } from "../components/select.js";
import { Callout, EmptyState } from "../components/states.js";
import { formatKey, Text } from "../components/text.js";
import { useQuery } from "../hooks.js";
import { moveRowFocus, RowCheckbox, SelectAllCheckbox, type Selection, useSelection } from "../selection.js";
import { CancelDialog, RetryDialog } from "./dialogs.js";
import { JobDetail } from "./job-detail.js";

const SEARCH_DEBOUNCE_MS = 300;
const PREVIEW_PREFIXES: Record<string, string> = { body: "Input: ", resultError: "Result not stored: " };

interface JobFilter {
  search: string;
  status: JobStatus | undefined;
  /** The `afterIndex` of each page after the first, up to the current one. */
  cursors: number[];
}

export function JobsPanel({ jobSet, initialKey }: { jobSet: JobSetView; initialKey: string | undefined }): JSX.Element {
  const { name, counts } = jobSet;
  const { version } = useActions();
  const [filter, setFilter] = useState<JobFilter>({ search: initialKey ?? "", status: undefined, cursors: [] });
  const [expandedKey, setExpandedKey] = useState(initialKey);
  const { search, status, cursors } = filter;
  const {
    data: page,
    error,
    isStale,
  } = useQuery(
    "listJobs",
    { name, search, status, afterIndex: cursors.at(-1) },
    { getRefreshMs: ({ refreshMs }) => refreshMs, debounceMs: search ? SEARCH_DEBOUNCE_MS : 0, version },
  );
  const rows = page?.rows ?? [];
  const selection = useSelection(rows.map(({ key }) => key));
  const updateFilter = (changes: Partial<JobFilter>): void => setFilter({ ...filter, cursors: [], ...changes });
  const statusTabs = JOB_STATUSES.filter((name) => counts[name] > 0 || name === status).map(
    (name) => [name, `${name[0]?.toUpperCase()}${name.slice(1)} ${formatNumber(counts[name])}`] as const,
  );
  return (
    <section class="card jobs" aria-label="Jobs">
      <div class="toolbar">
        <Tabs
          label="Status"
          options={[[undefined, "All"], ...statusTabs]}
          value={status}
          onChange={(status) => updateFilter({ status })}
        />
        <SearchBox label="Search by key" value={search} onChange={(search) => updateFilter({ search })} />
        <a class="button" href={`report?${new URLSearchParams({ name, ...(status && { status }) })}`} download>
          <Icon name="download" />
          {status ? `Report of ${status} jobs` : "Report"}
        </a>
      </div>
      {error && <Callout severity="error" text={error.message} />}
      <div class={`list ${isStale ? "dimmed" : ""}`}>
        {rows.length > 0 && <ListHeader name={name} rows={rows} selection={selection} />}
        <ul aria-label="Jobs" onKeyDown={moveRowFocus}>
          {rows.map((row) => (
            <li key={row.key} class={selection.has(row.key) ? "selected" : ""}>
              <JobRow
                row={row}
                selection={selection}
                isExpanded={expandedKey === row.key}
                onToggle={() => setExpandedKey(expandedKey === row.key ? undefined : row.key)}
              />
              {expandedKey === row.key && <JobDetail name={name} jobKey={row.key} />}
            </li>
          ))}
        </ul>
        {!page && <div class="empty" />}
        {page && rows.length === 0 && (
          <EmptyState icon="search" title="No job matches">
            {search && <p>The search is for part of a key, and is case-sensitive.</p>}
          </EmptyState>
        )}
      </div>
      {(cursors.length > 0 || page?.nextIndex !== undefined) && (
        <nav class="card-note pager" aria-label="Pages">
          <span>Page {formatNumber(cursors.length + 1)}, in the order of the input</span>
          <div class="buttons">
            <Button
              label="Previous"
              disabled={cursors.length === 0}
              onClick={() => updateFilter({ cursors: cursors.slice(0, -1) })}
            />
            <Button
              label="Next"
              disabled={isStale || page?.nextIndex === undefined}
              onClick={() => updateFilter({ cursors: cursors.concat(page?.nextIndex ?? []) })}
            />
          </div>
        </nav>
      )}
    </section>
  );
}

function ListHeader({
  name,
  rows,
  selection,
}: {
  name: string;
  rows: TrackedJobRow[];
  selection: Selection;
}): JSX.Element {
  const { isReadOnly } = useActions();
  const getDialogProps = (statuses: readonly JobStatus[]): { name: string; keys: string[]; onDone(): void } => {
    const keys = rows
      .filter(({ key, status }) => selection.has(key) && statuses.includes(status))
      .map(({ key }) => key);
    return { name, keys, onDone: () => selection.setSelected(keys, false) };
  };
  const [retry, cancel] = [getDialogProps(RETRYABLE_STATUSES), getDialogProps(CANCELLABLE_STATUSES)];
  return (
    <div class="list-header">
      {isReadOnly ? <span>{formatCount(rows.length, "job")}</span> : <SelectAllCheckbox selection={selection} />}
      <div class="buttons align-end">
        {retry.keys.length > 0 && (
          <DialogButton class="primary" label={`Retry ${retry.keys.length}`} dialog={<RetryDialog {...retry} />} />
        )}
        {cancel.keys.length > 0 && (
          <DialogButton label={`Cancel ${cancel.keys.length}`} dialog={<CancelDialog {...cancel} />} />
        )}
      </div>
    </div>
  );
}

function JobRow(props: {
  row: TrackedJobRow;
  selection: Selection;
  isExpanded: boolean;
  onToggle(): void;
}): JSX.Element {
  const { key, status, preview, attemptCount, progress, durationMs } = props.row;
  const { isReadOnly } = useActions();
  return (
    <div class="row">
      {!isReadOnly && <RowCheckbox selection={props.selection} id={key} />}
      <button type="button" aria-expanded={props.isExpanded} onClick={props.onToggle}>
        <Icon name="chevron" />
        <Text as="code" class="job-key" value={formatKey(key)} />
        <span class={`job-status status-${status}`}>{status}</span>
        <span class="job-preview" data-field={preview?.field}>
          {preview && <Text value={(PREVIEW_PREFIXES[preview.field] ?? "") + preview.text} />}
        </span>
        {attemptCount > 1 && <span class="badge warning">{formatCount(attemptCount, "attempt")}</span>}
        <span class="job-progress">
          {status === "running" && progress !== undefined ? (
            <>
              <progress value={progress} aria-label="Progress" />
              <span>{formatPercentage(progress)}</span>
            </>
          ) : (
            durationMs !== undefined && formatDuration(durationMs)
          )}
        </span>
      </button>
    </div>
  );
}
