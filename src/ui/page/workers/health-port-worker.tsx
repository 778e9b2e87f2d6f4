import type { JSX } from "preact";
import { formatCount, formatDuration, formatNumber, formatPercentage } from "../../../util/format.js";
import type { JobView, WorkerView } from "../../protocol.js";
import { Text } from "../components/text.js";
import { getQueueLink } from "../route.js";

const MAX_JOB_ROWS = 50;
const STATUS_LABELS = new Map([
  ["cannotPoll", "cannot poll"],
  ["cannotRun", "cannot run jobs"],
]);

export function HealthPortWorker({ worker: { url, status, isOk, reason, jobs } }: { worker: WorkerView }): JSX.Element {
  const severity = !isOk ? "error" : reason ? "warning" : status === "working" ? "success" : "";
  return (
    <section class="card" aria-label={url}>
      <div class="card-header">
        <h2>{url.replace(/^http:\/\//, "")}</h2>
        <span class={`badge ${severity}`}>
          {status === undefined ? "unreachable" : (STATUS_LABELS.get(status) ?? status)}
        </span>
        {status && <span class="muted align-end">{formatCount(jobs.length, "job")} running</span>}
      </div>
      {reason && <Text as="p" class="card-note" value={reason} />}
      {jobs.slice(0, MAX_JOB_ROWS).map((job) => (
        <JobRow key={job.id} job={job} />
      ))}
      {jobs.length > MAX_JOB_ROWS && (
        <p class="card-note">{formatNumber(jobs.length - MAX_JOB_ROWS)} more started later.</p>
      )}
    </section>
  );
}

function JobRow({ job: { id, queue, receiveCount, runningMs, progress, note } }: { job: JobView }): JSX.Element {
  return (
    <div class="job">
      <span class="job-name">
        <a href={getQueueLink(queue)}>{queue}</a>
        <code class="muted" title={id}>
          {id.slice(0, 8)}
        </code>
        {receiveCount > 1 && <span class="badge warning">receive {receiveCount}</span>}
      </span>
      <span class="job-note">{note && <Text value={note} />}</span>
      {progress === undefined ? (
        <span class="job-progress muted">No progress reported</span>
      ) : (
        <span class="job-progress">
          <progress value={progress} aria-label={`Progress of ${id}`} />
          <span>{formatPercentage(progress)}</span>
        </span>
      )}
      <span class="job-time muted">{formatDuration(runningMs)}</span>
    </div>
  );
}
