import type { JSX } from "preact";
import { formatCount, formatNumber, formatRemainingTime, formatRoundedDuration } from "../../../util/format.js";
import type { QueueView } from "../../protocol.js";
import { Text } from "../components/text.js";
import { getQueueLink } from "../route.js";
import { DepthRate } from "./depth-rate.js";
import { Sparkline } from "./sparkline.js";

/** A row that is older than SQS's own count lag shows its age. */
const MAX_UNMARKED_AGE_MS = 60_000;

export function QueueTable({ queues, isDimmed }: { queues: QueueView[]; isDimmed: boolean }): JSX.Element {
  return (
    <div class={`card ${isDimmed ? "dimmed" : ""}`}>
      <table class="queues">
        <thead>
          <tr>
            <th>Queue</th>
            <th class="depth">Depth</th>
            <th class="number">Visible</th>
            <th class="number">In flight</th>
            <th class="number">Delayed</th>
            <th class="number dead-letters">Dead letters</th>
            <th class="number depth-rate">Rate</th>
          </tr>
        </thead>
        <tbody>
          {queues.map((queue) => (
            <QueueRow key={queue.name} queue={queue} />
          ))}
        </tbody>
      </table>
    </div>
  );
}

function QueueRow({ queue }: { queue: QueueView }): JSX.Element {
  const { name, stats, depth = 0, errorMessage, deadLetter, history, sourceQueues, secondsLeft, ageMs = 0 } = queue;
  return (
    <tr>
      <th scope="row">
        <a href={getQueueLink(name)}>{name}</a>
        {sourceQueues.length > 0 ? (
          <small>Dead letters of {sourceQueues.join(", ")}</small>
        ) : (
          deadLetter && <small>Dead letters go to {deadLetter.queue}</small>
        )}
      </th>
      {stats ? (
        <>
          <td class="depth">
            <div>
              <span>{formatNumber(depth)}</span>
              <Sparkline history={history} />
            </div>
          </td>
          <CountCell label="Visible" value={stats.visible} />
          <CountCell label="In flight" value={stats.inFlight} />
          <CountCell label="Delayed" value={stats.delayed} />
          <td class="number dead-letters" data-label="Dead">
            <DeadLetterCount queue={queue} />
          </td>
          <td class="number depth-rate">
            {ageMs > MAX_UNMARKED_AGE_MS ? (
              <span class="muted">{formatRoundedDuration(ageMs)} ago</span>
            ) : (
              <>
                <DepthRate queue={queue} />
                <small>{secondsLeft && formatRemainingTime(secondsLeft * 1000)}</small>
              </>
            )}
          </td>
        </>
      ) : (
        <td class={`full-width ${errorMessage ? "error-message" : "muted"}`} colSpan={6}>
          <Text as="span" value={errorMessage ?? "Not read yet"} />
        </td>
      )}
    </tr>
  );
}

function DeadLetterCount({ queue: { name, depth, deadLetter, sourceQueues } }: { queue: QueueView }): JSX.Element {
  const isDeadLetterQueue = sourceQueues.length > 0;
  const count = isDeadLetterQueue ? depth : deadLetter?.count;
  if (!count) {
    return (
      <span class="muted" title={deadLetter?.errorMessage}>
        {count ?? (deadLetter ? "unknown" : "–")}
      </span>
    );
  }
  if (!isDeadLetterQueue && deadLetter?.otherSources.length)
    return <span class="muted">{formatNumber(count)} shared</span>;
  return (
    <a class="badge error" href={getQueueLink(name)} aria-label={`${formatCount(count, "dead letter")} of ${name}`}>
      {formatNumber(count)}
    </a>
  );
}

function CountCell({ label, value }: { label: string; value: number }): JSX.Element {
  return (
    <td class={`number ${value ? "" : "muted"}`} data-label={label}>
      {formatNumber(value)}
    </td>
  );
}
