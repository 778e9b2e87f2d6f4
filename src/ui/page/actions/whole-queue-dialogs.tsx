// The dialogs that act on a whole queue, or on all of its dead letters from one source.

import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { formatSources } from "../../../queue/scan/sources.js";
import { formatNumber } from "../../../util/format.js";
import type { ConfirmationDetails } from "../../protocol.js";
import { callApi } from "../api.js";
import { useActions } from "./action-provider.js";
import { CheckboxField, TextField } from "./fields.js";
import { QueueDialog } from "./queue-dialog.js";
import { createResultToast, redriveMessages } from "./removal.js";
import { createUndeletedToast } from "./selection-dialogs.js";
import { MissingJobsNote, WholeQueueWarning } from "./warnings.js";

interface Props {
  queue: string;
  isDeadLetterQueue: boolean;
  /** Limits the action to the dead letters of this queue, unless the user includes the others. */
  defaultSource?: string | undefined;
}

/** `verb` is "Move" for waiting jobs, which have no source queue to return to. */
export function RedriveAllDialog(props: Props & { verb: "Redrive" | "Move" }): JSX.Element {
  const { queue, isDeadLetterQueue, defaultSource, verb } = props;
  const [to, setTo] = useState("");
  const [source, setSource] = useState(defaultSource);
  const destination = to.trim() || source || (isDeadLetterQueue ? "its source queue" : "the queue that you name");
  return (
    <QueueDialog
      queue={queue}
      title={`${verb} ${formatScope(queue, source)}?`}
      submitLabel={verb}
      getSummary={(details) => summarizeQueue(details, source)}
      consumesReceives={source !== undefined}
      warning={<WholeQueueWarning queue={queue} takesEverySource={isDeadLetterQueue && !source} />}
      onConfirm={async ({ redrivePolicy, cacheSummary }, options) => {
        // The attempt would fail for each job, and use one of its receives.
        if (redrivePolicy && !isDeadLetterQueue && !cacheSummary?.sources.length && !to.trim())
          throw new Error("Waiting jobs have no source queue. Specify the destination queue.");
        return redriveMessages({ queue, source, to }, options).then(
          (result) => createResultToast("Moved", result, { to }),
          (error) => createUndeletedToast(queue, error),
        );
      }}
    >
      <p>
        Each visible message{source && ` from ${source}`} is copied to {destination}, and then deleted here.
        {!isDeadLetterQueue &&
          ` If a worker sends its dead letters here, ${verb === "Move" ? "load them and " : ""}name no queue to return each to its source.`}
      </p>
      <TextField
        label="Send to"
        placeholder={isDeadLetterQueue ? "The queue that each came from" : "The name of a queue"}
        value={to}
        onChange={setTo}
      />
      <SourceField defaultSource={defaultSource} value={source} onChange={setSource} />
    </QueueDialog>
  );
}

export function FlushDialog({ queue, isDeadLetterQueue, defaultSource }: Props): JSX.Element {
  // The labels match the button that opens the dialog.
  const isDeleteAll = queue !== useActions().pageQueue;
  const [source, setSource] = useState(defaultSource);
  const [isPurgeChecked, setIsPurgeChecked] = useState(false);
  const purge = isPurgeChecked && !source;
  return (
    <QueueDialog
      queue={queue}
      title={isDeleteAll || source ? `Delete ${formatScope(queue, source)}?` : `Flush ${queue}?`}
      submitLabel={purge ? "Purge" : isDeleteAll ? "Delete all" : "Flush"}
      isDestructive
      getSummary={(details) => summarizeQueue(details, source)}
      consumesReceives={source !== undefined}
      warning={<WholeQueueWarning queue={queue} takesEverySource={isDeadLetterQueue && !source} />}
      onConfirm={async ({ describedAtMs: sentBeforeMs }, options) => {
        const result = await callApi("deleteMessages", { queue, source, sentBeforeMs, purge, force: true }, options);
        return createResultToast(purge ? "Purged about" : "Deleted", result);
      }}
    >
      <p>
        {purge
          ? "This deletes every message, and SQS may also delete what is sent in the next minute, even if you stop."
          : `This deletes the visible messages${source ? ` from ${source}` : ""} that were sent before this dialog read its count${isDeadLetterQueue ? ", even if SQS moves them here while it runs" : ""}. Those in flight or delayed stay.`}{" "}
        It cannot be undone. SQS's count can lag by a minute, so there may be more.
      </p>
      <MissingJobsNote isPurge={purge} />
      <SourceField defaultSource={defaultSource} value={source} onChange={setSource} />
      {!source && (
        <CheckboxField
          label="Purge those in flight and delayed too, which takes a minute"
          value={isPurgeChecked}
          onChange={setIsPurgeChecked}
        />
      )}
    </QueueDialog>
  );
}

type Source = string | undefined;

function SourceField(props: {
  defaultSource: Source;
  value: Source;
  onChange(value: Source): void;
}): JSX.Element | null {
  const { defaultSource, value, onChange } = props;
  if (defaultSource === undefined) return null;
  return (
    <CheckboxField
      label="Include those with another source or none"
      value={value === undefined}
      onChange={(isChecked) => onChange(isChecked ? undefined : defaultSource)}
    />
  );
}

function formatScope(queue: string, source: Source): string {
  return source ? `all dead letters of ${source}` : `all of ${queue}`;
}

/** The first row is what the action takes. SQS has no count by source, so that count comes from the last load. */
function summarizeQueue({ stats, cacheSummary }: ConfirmationDetails, source: Source): Record<string, string> {
  const { visible, inFlight, delayed } = stats;
  const counts = `About ${formatNumber(visible)} visible, ${formatNumber(inFlight)} in flight and ${formatNumber(delayed)} delayed`;
  const { messageCount = 0, sources = [], isPartial = true } = cacheSummary ?? {};
  if (!source) {
    const loaded = sources.length > 0 ? formatSources(sources) : messageCount > visible && formatNumber(messageCount);
    return { Messages: counts, ...(loaded && { Loaded: loaded }) };
  }
  const loadedCount = sources.find(({ queue }) => queue === source)?.count ?? 0;
  const otherSources = sources.filter(({ queue }) => queue !== source);
  return {
    Messages: formatSourceCount(source, loadedCount, isPartial || messageCount < visible),
    ...(otherSources.length > 0 && { Excluded: formatSources(otherSources) }),
    "Whole queue": counts,
  };
}

function formatSourceCount(source: string, loadedCount: number, isLowerBound: boolean): string {
  const count = formatSources([{ queue: source, count: loadedCount }]);
  if (!isLowerBound) return `${count}, at the last load`;
  if (loadedCount > 0) return `At least ${count}: there may be more than were loaded`;
  return `Only those from ${source}: load them for a count`;
}
