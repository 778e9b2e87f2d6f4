import type { JSX } from "preact";
import { formatCount, formatNumber } from "../../../util/format.js";
import { ConfirmDialog } from "../actions/confirm-dialog.js";
import { callApi } from "../api.js";
import { formatKey } from "../components/text.js";

const MAX_LISTED_KEYS = 5;

/** With `keys`, the action takes those jobs. Otherwise it takes the whole set, of which `count` jobs qualify now. */
type Props = { name: string; keys?: string[]; count?: number; onDone?(): void };

export function CancelDialog({ name, keys, count = 0, onDone }: Props): JSX.Element {
  return (
    <ConfirmDialog
      title={keys ? `Cancel ${formatCount(keys.length, "job")}?` : "Cancel every unfinished job?"}
      submitLabel={keys?.length === 1 ? "Cancel the job" : "Cancel the jobs"}
      dismissLabel="Keep running"
      isDestructive
      isStoppable={false}
      summary={summarizeJobs(name, keys, count)}
      onConfirm={async (options) => {
        const result = await callApi("cancelJobs", { name, keys }, options);
        onDone?.();
        return { title: `Cancelled ${formatCount(result.count, "job")}`, warnings: formatSkipped(keys, result.count) };
      }}
    >
      <p>
        A running job is aborted within seconds, and a waiting one will not run. You can retry a cancelled job later.
      </p>
    </ConfirmDialog>
  );
}

export function RetryDialog({ name, keys, count = 0, onDone }: Props): JSX.Element {
  return (
    <ConfirmDialog
      title={keys ? `Retry ${formatCount(keys.length, "job")}?` : "Retry every failed or missing job?"}
      submitLabel="Retry"
      isStoppable={false}
      summary={summarizeJobs(name, keys, count)}
      onConfirm={async (options) => {
        const result = await callApi("retryJobs", { name, keys }, options);
        onDone?.();
        return { title: `Sent ${formatCount(result.count, "job")} again`, warnings: formatSkipped(keys, result.count) };
      }}
    >
      <p>Each job is sent to its queue again, with the input that the tracker has stored.</p>
      <p>
        If a job has a dead letter, that stays in the dead-letter queue. You can delete it: after this retry, a worker
        would discard it if it were redriven.
      </p>
    </ConfirmDialog>
  );
}

function summarizeJobs(name: string, keys: string[] | undefined, count: number): Record<string, string> {
  if (!keys) return { "Job set": name, Jobs: `${formatNumber(count)} at the moment, in the whole set` };
  const omittedCount = keys.length - MAX_LISTED_KEYS;
  const suffix = omittedCount > 0 ? ` and ${formatNumber(omittedCount)} more` : "";
  return { "Job set": name, Keys: keys.slice(0, MAX_LISTED_KEYS).map(formatKey).join(", ") + suffix };
}

function formatSkipped(keys: string[] | undefined, count: number): string[] {
  const skippedCount = (keys?.length ?? 0) - count;
  return skippedCount > 0 ? [`Skipped ${formatCount(skippedCount, "job")} whose status had changed.`] : [];
}
