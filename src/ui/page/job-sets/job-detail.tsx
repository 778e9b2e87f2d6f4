import type { JSX } from "preact";
import { formatDuration, formatNumber } from "../../../util/format.js";
import { useActions } from "../actions/action-provider.js";
import { Callout } from "../components/states.js";
import { Definition, formatKey, Text, Time } from "../components/text.js";
import { TextBlock } from "../components/text-block.js";
import { useQuery } from "../hooks.js";

const REFRESH_MS = 2000;

export function JobDetail({ name, jobKey: key }: { name: string; jobKey: string }): JSX.Element {
  const { version } = useActions();
  const { data: job, error } = useQuery("getJob", { name, key }, { getRefreshMs: () => REFRESH_MS, version });
  const renderBlock = (label: string, text: string | undefined): JSX.Element => (
    <Definition label={label} value={text === undefined ? undefined : <TextBlock text={text} />} />
  );
  return (
    <div class="detail">
      {error && <Callout severity="error" text={error.message} />}
      {job && (
        <>
          {job.error && <Text as="pre" class="reason" value={job.error} />}
          {job.resultError && <Callout severity="warning" text={job.resultError} />}
          <dl class="blocks">
            {renderBlock("Input", job.body ?? "Not stored, because of its size.")}
            {renderBlock("Result", job.result)}
            {renderBlock("Checkpoint", job.checkpoint)}
          </dl>
          <dl class="metadata">
            <Definition label="Key" value={formatKey(key)} />
            <Definition label="Attempts" value={formatNumber(job.attemptCount)} />
            <Definition label="Worker" value={job.worker} />
            <Definition label="Started" value={job.startedAtMs && <Time epochMs={job.startedAtMs} />} />
            <Definition
              label="Duration"
              value={job.durationMs === undefined ? undefined : formatDuration(job.durationMs)}
            />
          </dl>
        </>
      )}
    </div>
  );
}
