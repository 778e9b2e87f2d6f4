import type { JSX } from "preact";
import { getEndedCount, type JobCounts, type JobStatus } from "../../../tracker/statuses.js";
import { formatNumber } from "../../../util/format.js";
import type { JobSetView } from "../../job-sets/protocol.js";

/** Only the ended statuses, so that the filled part equals the percentage. */
const BAR_STATUSES: JobStatus[] = ["succeeded", "failed", "missing", "cancelled"];

export function OutcomeBar({ counts }: { counts: JobCounts }): JSX.Element {
  const label = `${formatNumber(getEndedCount(counts))} of ${formatNumber(counts.total)} jobs have ended`;
  return (
    <div class="outcome-bar" role="img" aria-label={label}>
      {BAR_STATUSES.filter((status) => counts[status] > 0).map((status) => (
        <i key={status} class={`status-${status}`} style={{ width: `${(100 * counts[status]) / counts.total}%` }} />
      ))}
    </div>
  );
}

export function StateBadge({ jobSet: { state, counts } }: { jobSet: JobSetView }): JSX.Element {
  if (state === "complete" && counts.failed + counts.missing > 0)
    return <span class="badge warning">complete with failures</span>;
  const completeSeverity = counts.succeeded === counts.total ? "success" : "";
  const severity = { sending: "info", working: "info", interrupted: "warning", complete: completeSeverity }[state];
  return <span class={`badge ${severity}`}>{state === "interrupted" ? "send interrupted" : state}</span>;
}
