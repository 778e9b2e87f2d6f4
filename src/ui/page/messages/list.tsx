import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { sumBy } from "../../../util/collections.js";
import { formatCount, formatNumber } from "../../../util/format.js";
import type { ReasonGroup, SearchResult } from "../../protocol.js";
import { DialogButton, useActions } from "../actions/action-provider.js";
import { DeleteDialog, RedriveDialog } from "../actions/selection-dialogs.js";
import { Button } from "../components/button.js";
import { Icon } from "../components/icon.js";
import { Text, Time } from "../components/text.js";
import { moveRowFocus, RowCheckbox, SelectAllCheckbox, type Selection } from "../selection.js";
import { MessageDetail } from "./message.js";

interface ReasonFilterProps {
  reasons: ReasonGroup[];
  selectedLabel: string | undefined;
  onSelect(label: string | undefined): void;
}

const MAX_LISTED_REASONS = 200;
/** On a narrow screen the reasons are above the messages, so the others are collapsed. */
const INITIAL_REASON_COUNT = 5;

export function ReasonFilter({ reasons, selectedLabel, onSelect }: ReasonFilterProps): JSX.Element {
  const totalCount = sumBy(reasons, (group) => group.count);
  const [isExpanded, setIsExpanded] = useState(false);
  return (
    <nav class="reasons" aria-label="Reasons">
      <button type="button" aria-pressed={selectedLabel === undefined} onClick={() => onSelect(undefined)}>
        <span>All reasons</span> <b>{formatNumber(totalCount)}</b>
      </button>
      {reasons.slice(0, MAX_LISTED_REASONS).map(({ label, count }, index) => (
        <button
          key={label}
          type="button"
          class={isExpanded || index < INITIAL_REASON_COUNT || selectedLabel === label ? "" : "collapsed"}
          aria-pressed={selectedLabel === label}
          title={label}
          onClick={() => onSelect(label)}
        >
          <span>{label.slice(1, -1)}</span> <b>{formatNumber(count)}</b>
          <i style={{ width: `${(count / totalCount) * 100}%` }} />
        </button>
      ))}
      {reasons.length > INITIAL_REASON_COUNT && (
        <Button
          label={isExpanded ? "Show fewer reasons" : `Show all ${formatNumber(reasons.length)} reasons`}
          class="link"
          aria-expanded={isExpanded}
          onClick={() => setIsExpanded(!isExpanded)}
        />
      )}
      {reasons.length > MAX_LISTED_REASONS && (
        <p class={isExpanded ? "muted" : "muted collapsed"}>
          and {formatCount(reasons.length - MAX_LISTED_REASONS, "rarer reason")}
        </p>
      )}
    </nav>
  );
}

interface MessageListProps {
  queue: string;
  result: SearchResult;
  selection: Selection;
  showsSources: boolean;
  onShowMore(): void;
}

export function MessageList(props: MessageListProps): JSX.Element {
  const { queue, result, selection, showsSources } = props;
  const { isReadOnly } = useActions();
  const [expandedId, setExpandedId] = useState<string>();
  const { ids } = selection;
  return (
    <div class="list">
      <div class="list-header">
        {isReadOnly ? (
          <span>{formatCount(result.ids.length, "message")}</span>
        ) : (
          <SelectAllCheckbox selection={selection} />
        )}
        {ids.length === 0 && <span class="muted align-end">Sent</span>}
        {ids.length > 0 && (
          <div class="buttons align-end">
            <DialogButton
              class="primary"
              label={`Redrive ${formatNumber(ids.length)}`}
              dialog={<RedriveDialog queue={queue} ids={ids} />}
            />
            <DialogButton
              label={`Delete ${formatNumber(ids.length)}`}
              dialog={<DeleteDialog queue={queue} ids={ids} />}
            />
          </div>
        )}
      </div>
      <ul aria-label="Messages" onKeyDown={moveRowFocus}>
        {result.rows.map(({ id, preview, sentAtMs, sourceQueue, groupId }) => (
          <li key={id} class={selection.has(id) ? "selected" : ""}>
            <div class="row">
              {!isReadOnly && <RowCheckbox selection={selection} id={id} />}
              <button
                type="button"
                aria-expanded={expandedId === id}
                onClick={() => setExpandedId(expandedId === id ? undefined : id)}
              >
                <Icon name="chevron" />
                <code>{preview}</code>
                {groupId !== undefined && <Text as="span" class="group" value={`group ${groupId}`} />}
                {sourceQueue && showsSources && (
                  <span class="source">
                    from <Text value={sourceQueue} />
                  </span>
                )}
                <Time epochMs={sentAtMs} />
              </button>
            </div>
            {expandedId === id && <MessageDetail queue={queue} id={id} />}
          </li>
        ))}
      </ul>
      {result.rows.length < result.ids.length && (
        <p class="card-note">
          Showing {formatNumber(result.rows.length)} of {formatNumber(result.ids.length)}.{" "}
          <Button label="Show more" class="link" onClick={props.onShowMore} />
        </p>
      )}
    </div>
  );
}
