import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { getEndedCount } from "../../../tracker/statuses.js";
import { formatCount, formatNumber, formatRate, formatRemainingTime } from "../../../util/format.js";
import type { JobSetView } from "../../job-sets/protocol.js";
import type { ServerConfig } from "../../protocol.js";
import { SearchBox } from "../components/search-box.js";
import { ConnectionStatus, EmptyState, Fallback, StaleWarning } from "../components/states.js";
import { Text, Time } from "../components/text.js";
import { useQuery } from "../hooks.js";
import { getJobSetLink } from "../route.js";
import { OutcomeBar, StateBadge } from "./progress.js";

const MIN_REFRESH_MS = 2000;
/** Each unfinished set costs the store one read. */
const REFRESH_MS_PER_SET = 100;
const MAX_ROWS = 100;

export function JobSetsPage({ config }: { config: ServerConfig }): JSX.Element {
  const [search, setSearch] = useState("");
  const getRefreshMs = ({ length }: JobSetView[]): number | undefined =>
    config.trackerUrl ? Math.max(MIN_REFRESH_MS, length * REFRESH_MS_PER_SET) : undefined;
  const query = useQuery("listJobSets", {}, { getRefreshMs });
  const { data: jobSets, error } = query;
  const matches = jobSets?.filter(({ name }) => name.toLowerCase().includes(search.trim().toLowerCase())) ?? [];
  matches.sort((a, b) => Number(a.state === "complete") - Number(b.state === "complete"));
  return (
    <>
      <div class="heading">
        <div>
          <h1>Job sets</h1>
          {config.trackerUrl && (
            <p>
              {jobSets && <span>{`${formatCount(jobSets.length, "set")} in ${config.trackerUrl}`}</span>}
              <ConnectionStatus query={query} />
            </p>
          )}
        </div>
        {Boolean(jobSets?.length) && <SearchBox label="Find a job set" value={search} onChange={setSearch} />}
      </div>
      <StaleWarning query={query} />
      {jobSets ? (
        <div class="card">
          {matches.slice(0, MAX_ROWS).map((jobSet) => (
            <JobSetRow key={jobSet.name} jobSet={jobSet} />
          ))}
          {matches.length > MAX_ROWS && (
            <p class="card-note">Search by name to find the other {formatNumber(matches.length - MAX_ROWS)}.</p>
          )}
          {jobSets.length === 0 && <NoJobSets hasTracker={config.trackerUrl !== undefined} />}
          {jobSets.length > 0 && matches.length === 0 && <EmptyState icon="search" title="No job set matches" />}
        </div>
      ) : (
        <Fallback errorTitle="Cannot list the job sets" error={error} onRetry={query.refresh} />
      )}
    </>
  );
}

function NoJobSets({ hasTracker }: { hasTracker: boolean }): JSX.Element {
  const sendCommand = "sqs-crew send videos jobs.csv --job-set launch";
  return (
    <EmptyState icon="list" title={hasTracker ? "There are no job sets yet" : "Job sets need a tracker"}>
      <p>
        A job set records what became of each job of a file. Give the sender, the workers and this page one tracker.
      </p>
      <pre>{hasTracker ? sendCommand : `export SQS_CREW_TRACKER=sqlite:jobs.db\n${sendCommand}\nsqs-crew ui`}</pre>
    </EmptyState>
  );
}

function JobSetRow({ jobSet }: { jobSet: JobSetView }): JSX.Element {
  const { name, counts, queues, perSecond, secondsLeft, createdAtMs, completedAtMs } = jobSet;
  return (
    <a class="job-set" href={getJobSetLink(name)}>
      <div>
        <b>
          <Text value={name} />
        </b>
        <small>
          {queues.join(", ")} · <Time epochMs={createdAtMs} />
        </small>
      </div>
      <div class="job-set-progress">
        <OutcomeBar counts={counts} />
        <small>
          {formatNumber(getEndedCount(counts))} of {formatNumber(counts.total)}
          {(["failed", "missing", "cancelled"] as const).map(
            (status) =>
              counts[status] > 0 && (
                <span
                  key={status}
                  class={`status-text status-${status}`}
                >{`${formatNumber(counts[status])} ${status}`}</span>
              ),
          )}
        </small>
      </div>
      <div class="job-set-time">
        {secondsLeft && formatRemainingTime(secondsLeft * 1000)}
        <small>
          {perSecond ? formatRate(perSecond) : completedAtMs && ["Ended ", <Time key="" epochMs={completedAtMs} />]}
        </small>
      </div>
      <StateBadge jobSet={jobSet} />
    </a>
  );
}
