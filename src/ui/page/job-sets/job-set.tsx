import type { JSX } from "preact";
import { getEndedCount } from "../../../tracker/statuses.js";
import { formatNumber, formatPercentage, formatRate, formatRoundedDuration } from "../../../util/format.js";
import type { JobSetView } from "../../job-sets/protocol.js";
import { DialogButton, useActions } from "../actions/action-provider.js";
import { Icon } from "../components/icon.js";
import { QueueLinks } from "../components/queue-links.js";
import { Callout, ConnectionStatus, Fallback, StaleWarning } from "../components/states.js";
import { Definition, Text, Time } from "../components/text.js";
import { TimeChart } from "../components/time-chart.js";
import { useQuery } from "../hooks.js";
import { JOB_SETS_LINK } from "../route.js";
import { CancelDialog, RetryDialog } from "./dialogs.js";
import { JobsPanel } from "./jobs.js";
import { OutcomeBar, StateBadge } from "./progress.js";

const REFRESH_MS = 2000;
const SERIES = [
  { key: "succeeded", label: "Succeeded" },
  { key: "failed", label: "Failed" },
  { key: "missing", label: "Missing" },
  { key: "cancelled", label: "Cancelled" },
] as const;

export function JobSetPage({ name, initialKey }: { name: string; initialKey: string | undefined }): JSX.Element {
  const { version, isReadOnly } = useActions();
  const query = useQuery("getJobSet", { name }, { getRefreshMs: () => REFRESH_MS, version });
  const { data: jobSet, error } = query;
  return (
    <>
      <a class="back" href={JOB_SETS_LINK}>
        <Icon name="chevron" />
        All job sets
      </a>
      <div class="heading">
        <div>
          <div class="title">
            <Text as="h1" value={name} />
            {jobSet && <StateBadge jobSet={jobSet} />}
          </div>
          <p>
            {jobSet && (
              <span>
                Sent to <QueueLinks names={jobSet.queues} /> at <Time epochMs={jobSet.createdAtMs} />
              </span>
            )}
            <ConnectionStatus query={query} />
          </p>
        </div>
        {jobSet && !isReadOnly && <JobSetButtons jobSet={jobSet} />}
      </div>
      <StaleWarning query={query} />
      {!jobSet && <Fallback errorTitle="Cannot read this job set" error={error} onRetry={query.refresh} />}
      {jobSet?.state === "interrupted" && (
        <Callout
          severity="warning"
          text="The last send did not finish, so the set may lack some jobs. Send the same input again."
        />
      )}
      {jobSet && (
        <>
          <section class={`card ${error ? "dimmed" : ""}`} aria-label="Progress">
            <Metrics jobSet={jobSet} />
            <OutcomeBar counts={jobSet.counts} />
            <TimeChart
              label="The outcomes of the jobs over time"
              series={SERIES}
              history={jobSet.history}
              isFinal={jobSet.state === "complete"}
            />
          </section>
          <JobsPanel jobSet={jobSet} initialKey={initialKey} />
        </>
      )}
    </>
  );
}

function JobSetButtons({ jobSet: { name, counts, state } }: { jobSet: JobSetView }): JSX.Element {
  const retryCount = counts.failed + counts.missing;
  const cancelCount = counts.pending + counts.running + counts.missing;
  return (
    <div class="buttons">
      {(cancelCount > 0 || state !== "complete") && (
        <DialogButton icon="close" label="Cancel all" dialog={<CancelDialog name={name} count={cancelCount} />} />
      )}
      {retryCount > 0 && (
        <DialogButton
          icon="redrive"
          label={counts.missing > 0 ? "Retry failed and missing" : "Retry failed"}
          dialog={<RetryDialog name={name} count={retryCount} />}
        />
      )}
    </div>
  );
}

function Metrics({ jobSet }: { jobSet: JobSetView }): JSX.Element {
  const { counts, perSecond, secondsLeft, createdAtMs, completedAtMs } = jobSet;
  const endedCount = getEndedCount(counts);
  const placeholder = <span class="muted">–</span>;
  return (
    <dl class="metrics">
      <Definition
        label="Progress"
        value={counts.total > 0 ? formatPercentage(endedCount / counts.total) : placeholder}
      />
      <Definition label="Jobs" value={formatNumber(counts.total)} />
      <Definition label="Running" value={formatNumber(counts.running)} />
      <Definition
        label="Failed"
        value={counts.failed && <span class="error-text">{formatNumber(counts.failed)}</span>}
      />
      <Definition label="Rate" value={perSecond ? formatRate(perSecond) : placeholder} />
      {completedAtMs ? (
        <Definition label="Duration" value={formatRoundedDuration(completedAtMs - createdAtMs)} />
      ) : (
        <Definition label="Time left" value={secondsLeft ? formatRoundedDuration(secondsLeft * 1000) : placeholder} />
      )}
    </dl>
  );
}
