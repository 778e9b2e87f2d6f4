import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { formatCount, formatNumber, formatRoundedDuration } from "../../../util/format.js";
import type { QueueStats, QueueView, ServerConfig } from "../../protocol.js";
import { ActionProvider, DialogButton } from "../actions/action-provider.js";
import { SendDialog } from "../actions/send-dialog.js";
import { FlushDialog } from "../actions/whole-queue-dialogs.js";
import { Icon } from "../components/icon.js";
import { QueueLinks } from "../components/queue-links.js";
import { Tabs } from "../components/select.js";
import { Callout, ConnectionStatus, Fallback, StaleWarning } from "../components/states.js";
import { Definition, Text } from "../components/text.js";
import { TimeChart } from "../components/time-chart.js";
import { useQuery } from "../hooks.js";
import { MessagesPanel } from "../messages/panel.js";
import { QUEUES_LINK } from "../route.js";
import { DepthRate } from "./depth-rate.js";

/** Exceeds every refresh interval, so a longer gap means that the page was hidden or closed. */
const MAX_SAMPLE_GAP_MS = 20_000;
const SERIES = [
  { key: "depth", label: "Depth" },
  { key: "inFlightCount", label: "In flight" },
  { key: "deadLetterCount", label: "Dead letters" },
] as const;

interface SectionProps {
  queue: QueueView & { stats: QueueStats };
}

export function QueuePage({ name, config }: { name: string; config: ServerConfig }): JSX.Element {
  const query = useQuery("getQueue", { queue: name }, { getRefreshMs: ({ refreshMs }) => refreshMs });
  const queue = query.data?.stats && { ...query.data, stats: query.data.stats };
  const error = !queue && query.data?.errorMessage ? new Error(query.data.errorMessage) : query.error;
  return (
    <ActionProvider pageQueue={name} config={config}>
      <a class="back" href={QUEUES_LINK}>
        <Icon name="chevron" />
        All queues
      </a>
      <div class="heading">
        <div>
          <Text as="h1" value={name} />
          <p>
            {queue && <QueueDescription queue={queue} />}
            {(queue || !query.data) && <ConnectionStatus query={query} />}
          </p>
        </div>
        {queue && !config.isReadOnly && <QueueButtons queue={queue} />}
      </div>
      {!queue && <Fallback errorTitle="Cannot read this queue" error={error} onRetry={query.refresh} />}
      {queue && (
        <>
          <StaleWarning query={query} />
          {queue.deadLetter?.errorMessage && <Callout severity="warning" text={queue.deadLetter.errorMessage} />}
          {/* Messages come first for a dead-letter queue, and metrics for any other. */}
          {queue.sourceQueues.length > 0 && <MessagesSection queue={queue} />}
          <section class={`card ${query.error ? "dimmed" : ""}`} aria-label="Counts">
            <Metrics queue={queue} />
            <TimeChart
              label="The queue's depth over time"
              series={SERIES}
              history={queue.history}
              maxGapMs={MAX_SAMPLE_GAP_MS}
            />
          </section>
          {queue.sourceQueues.length === 0 && <MessagesSection queue={queue} />}
        </>
      )}
    </ActionProvider>
  );
}

function QueueDescription({ queue: { name, sourceQueues, deadLetter } }: SectionProps): JSX.Element {
  if (!deadLetter && sourceQueues.length === 0)
    return <span>{name.endsWith(".fifo") ? "FIFO" : "Standard"} queue with no redrive policy</span>;
  return (
    <>
      {sourceQueues.length > 0 && (
        <span>
          Holds the dead letters of <QueueLinks names={sourceQueues} />
        </span>
      )}
      {deadLetter && (
        <span>
          Moves a job to <QueueLinks names={[deadLetter.queue]} /> after{" "}
          {formatCount(deadLetter.maxReceives, "receive")}
          {deadLetter.otherSources.length > 0 && [
            ", shared with ",
            <QueueLinks key="" names={deadLetter.otherSources} />,
          ]}
        </span>
      )}
    </>
  );
}

function QueueButtons({ queue: { name, sourceQueues } }: SectionProps): JSX.Element {
  const flushDialog = <FlushDialog queue={name} isDeadLetterQueue={sourceQueues.length > 0} />;
  return (
    <div class="buttons">
      <DialogButton icon="trash" label="Flush" dialog={flushDialog} />
      <DialogButton class="primary" icon="plus" label="Send a job" dialog={<SendDialog queue={name} />} />
    </div>
  );
}

function Metrics({ queue }: SectionProps): JSX.Element {
  const { stats, deadLetter, secondsLeft } = queue;
  const isShared = Boolean(deadLetter?.otherSources.length);
  return (
    <dl class="metrics">
      <Definition label="Visible" value={formatNumber(stats.visible)} />
      <Definition label="In flight" value={formatNumber(stats.inFlight)} />
      <Definition label="Delayed" value={formatNumber(stats.delayed)} />
      <Definition
        label="Dead letters"
        value={
          deadLetter?.count && (
            <span class={isShared ? "" : "error-text"}>
              {formatNumber(deadLetter.count)} {isShared && <small class="muted">shared</small>}
            </span>
          )
        }
      />
      <Definition label="Rate" value={<DepthRate queue={queue} />} />
      <Definition
        label="Time left"
        value={secondsLeft ? formatRoundedDuration(secondsLeft * 1000) : <span class="muted">–</span>}
      />
    </dl>
  );
}

/** Defaults to the tab that shows dead letters, because receiving those cannot dead-letter a healthy job. */
function MessagesSection({ queue: { name, sourceQueues, stats, depth = 0, deadLetter } }: SectionProps): JSX.Element {
  const isDeadLetterQueue = sourceQueues.length > 0;
  const [showsOwnMessages, setShowsOwnMessages] = useState(isDeadLetterQueue);
  const ownTarget = {
    queue: name,
    messageCount: isDeadLetterQueue ? depth : stats.visible,
    isDeadLetterQueue,
    hasRedrivePolicy: deadLetter !== undefined,
  };
  if (deadLetter?.count === undefined)
    return <MessagesPanel target={ownTarget} title={<h2>{isDeadLetterQueue ? "Dead letters" : "Messages"}</h2>} />;
  const { queue, count: messageCount, otherSources, hasRedrivePolicy } = deadLetter;
  const deadLetterTarget = { queue, messageCount, otherSources, hasRedrivePolicy, isDeadLetterQueue: true };
  const tabs: [boolean, string][] = isDeadLetterQueue
    ? [
        [true, "Dead letters"],
        [false, `Moved on to ${queue}`],
      ]
    : [
        [false, "Dead letters"],
        [true, "Waiting jobs"],
      ];
  return (
    <MessagesPanel
      target={showsOwnMessages ? ownTarget : deadLetterTarget}
      title={<Tabs label="Messages to show" options={tabs} value={showsOwnMessages} onChange={setShowsOwnMessages} />}
    />
  );
}
