// Dialog warnings about messages that an action affects but the list does not show.

import type { JSX } from "preact";
import { formatCount, formatNumber } from "../../../util/format.js";
import type { ConfirmationDetails } from "../../protocol.js";
import { Callout } from "../components/states.js";
import { useActions } from "./action-provider.js";

export function WholeQueueWarning(props: { queue: string; takesEverySource: boolean }): JSX.Element | null {
  const { queue, takesEverySource } = props;
  const isFiltered = useActions().filteredQueue === queue;
  if (!takesEverySource && !isFiltered) return null;
  return (
    <Callout severity="warning">
      {takesEverySource && (
        <p>
          This takes the dead letters of <b>every source queue</b>.
        </p>
      )}
      {isFiltered && (
        <p>
          <b>It ignores the filters of the list.</b> To take only the matches, cancel and select them.
        </p>
      )}
    </Callout>
  );
}

/** A purge does not receive the messages, so it cannot tell the tracker which jobs it deleted. */
export function MissingJobsNote({ isPurge }: { isPurge?: boolean }): JSX.Element | null {
  if (!useActions().hasTracker) return null;
  return (
    <p>
      A pending job of a job set becomes missing{" "}
      {isPurge ? "later, when a worker or a wait detects the purge" : "when its message is deleted"}. You can retry it
      from its set's page.
    </p>
  );
}

/** `maxScanCount` is the number of messages after which the scan ends, if it has such a limit. */
export function ReceiveCountWarning(props: {
  details: ConfirmationDetails;
  maxScanCount?: number;
}): JSX.Element | null {
  const { redrivePolicy, receiveRisk, stats } = props.details;
  if (!redrivePolicy || !receiveRisk) return null;
  const { maxReceives, deadLetterArn } = redrivePolicy;
  const { canRequeue, exhaustedCount, lastReceiveCount } = receiveRisk;
  const deadLetterName = deadLetterArn.split(":").at(-1);
  const receives = formatCount(maxReceives, "receive");
  const requeuedJobs =
    maxReceives === 1 ? "A job has only 1 receive, so each" : `A job that has used half of its ${receives}`;
  // SQS shows a receive count only to a receive, so any message that no scan has returned may be at its limit.
  const unknownCount = Math.min(stats.visible - exhaustedCount - lastReceiveCount, props.maxScanCount ?? stats.visible);
  const isCertain = exhaustedCount + lastReceiveCount > 0 || (!canRequeue && maxReceives === 1);
  return (
    <Callout severity={isCertain ? "error" : "warning"}>
      <p>
        This uses a receive of each job that it scans.{" "}
        {canRequeue
          ? `${requeuedJobs} is requeued, unless it already has 10 attributes or 1 MiB.`
          : `After ${receives}, SQS moves a job to ${deadLetterName}. These jobs cannot be requeued, because ${
              deadLetterName?.endsWith(".fifo") ? "the queue is FIFO" : "sqs:SendMessage is denied"
            }.`}
      </p>
      {exhaustedCount > 0 && (
        <p>
          <b>This can dead-letter {formatCount(exhaustedCount, "job")}</b> with no receive left, even one that you
          selected.
        </p>
      )}
      {lastReceiveCount > 0 && (
        <p>
          <b>This can use the last receive of {formatCount(lastReceiveCount, "job")}.</b> Any that stay then go to{" "}
          {deadLetterName} without reaching a worker.
        </p>
      )}
      {!canRequeue && unknownCount > 0 && (
        <p>
          {maxReceives === 1 ? (
            <b>This can dead-letter about {formatCount(unknownCount, "job")}.</b>
          ) : (
            `Up to about ${formatNumber(unknownCount)} may be one receive from that limit, which only a scan can show.`
          )}
        </p>
      )}
    </Callout>
  );
}
