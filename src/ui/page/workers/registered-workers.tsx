import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { formatDuration, formatNumber } from "../../../util/format.js";
import type { RegisteredWorkerView } from "../../job-sets/protocol.js";
import { Icon } from "../components/icon.js";
import { formatKey, Text, Time } from "../components/text.js";
import { getJobSetLink, getQueueLink } from "../route.js";

const STATUS_BADGES = {
  working: ["success", "working"],
  idle: ["", "idle"],
  stopped: ["", "stopped"],
  dead: ["error", "not responding"],
} as const;

export function RegisteredWorkers({
  title,
  workers,
}: {
  title: string;
  workers: RegisteredWorkerView[];
}): JSX.Element | null {
  if (workers.length === 0) return null;
  return (
    <section class="card list workers" aria-label={title}>
      <div class="card-header">
        <h2>{title}</h2>
        <span class="muted">{formatNumber(workers.length)}</span>
      </div>
      <ul>
        {workers.map((worker, index) => (
          <WorkerItem key={worker.id} worker={worker} isFirst={index === 0} />
        ))}
      </ul>
    </section>
  );
}

function WorkerItem({ worker, isFirst }: { worker: RegisteredWorkerView; isFirst: boolean }): JSX.Element {
  const { id, status, host, pid, version, queues, concurrency, runningCount, seenAtMs, jobs } = worker;
  const isActive = status === "active";
  const [isExpanded, setIsExpanded] = useState(isFirst && isActive);
  const [severity, statusLabel] = STATUS_BADGES[isActive ? (runningCount > 0 ? "working" : "idle") : status];
  return (
    <li>
      <div class="row">
        <button type="button" aria-expanded={isExpanded} onClick={() => setIsExpanded(!isExpanded)}>
          <Icon name="chevron" />
          <span class="worker-name">
            <b>
              <Text value={host} />
            </b>
            <Text as="span" class="muted" value={`pid ${pid} · ${queues.join(", ")}`} />
          </span>
          {isActive ? (
            <span class="worker-slots">
              <progress max={concurrency} value={runningCount} aria-label="Slots in use" />
              <span>{`${formatNumber(runningCount)} of ${formatNumber(concurrency)} slots`}</span>
            </span>
          ) : (
            <span class="worker-slots muted">
              <span>
                Last seen <Time epochMs={seenAtMs} />
              </span>
            </span>
          )}
          <span class={`badge ${severity}`}>{statusLabel}</span>
        </button>
      </div>
      {isExpanded && (
        <div class="detail">
          <Text
            as="p"
            class="muted"
            value={`${id} · sqs-crew ${version}${!isActive && jobs.length > 0 ? " · its last jobs:" : ""}`}
          />
          <div class="worker-jobs">
            {jobs.map((job) => (
              <a key={job.id} href={job.jobSet ? getJobSetLink(job.jobSet, job.key) : getQueueLink(job.queue)}>
                <Text
                  as="span"
                  value={job.jobSet ? `${job.jobSet} / ${formatKey(job.key ?? "")}` : `${job.queue} / ${job.id}`}
                />
                {isActive && <span class="muted">{formatDuration(job.runningMs)}</span>}
              </a>
            ))}
          </div>
          {runningCount > jobs.length && (
            <p class="muted">{formatNumber(runningCount - jobs.length)} more started later.</p>
          )}
        </div>
      )}
    </li>
  );
}
