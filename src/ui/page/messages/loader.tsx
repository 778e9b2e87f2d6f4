import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { formatNumber } from "../../../util/format.js";
import { CancellationError } from "../../errors.js";
import type { LoadFilter } from "../../protocol.js";
import { useActions } from "../actions/action-provider.js";
import { QueueDialog } from "../actions/queue-dialog.js";
import { callApi, type RequestOptions } from "../api.js";
import { Button } from "../components/button.js";
import { Select } from "../components/select.js";
import { type Task, useTask } from "../hooks.js";
import type { MessageQueue } from "./types.js";

const LOAD_LIMITS = [10, 100, 1000, 10_000].map((limit) => [limit, `Up to ${formatNumber(limit)}`] as const);
/** A batch of 10 messages takes one request to receive and one to release. */
const MESSAGES_PER_REQUEST = 5;

export interface MessageLoader {
  task: Task;
  error: Error | undefined;
  /** A scan could requeue or dead-letter a message, which `--read-only` forbids. */
  isDisabled: boolean;
  maxCount: number;
  setMaxCount(maxCount: number): void;
  /** The only function that receives messages without moving or deleting any. Only click handlers call it. */
  load(filter?: LoadFilter): void;
}

export function useMessageLoader({ queue, isDeadLetterQueue, hasRedrivePolicy }: MessageQueue): MessageLoader {
  const { openDialog, showToast, invalidateQueries, isReadOnly } = useActions();
  const [maxCount, setMaxCount] = useState(isDeadLetterQueue ? 1000 : 10);
  const [error, setError] = useState<Error>();
  const task = useTask();

  const confirmOrLoad = async (filter: LoadFilter | undefined, options: RequestOptions): Promise<void> => {
    const input = { queue, maxCount, ...filter };
    // Read at each load, because a dead-letter queue can also have a redrive policy.
    const { redrivePolicy } = await callApi("describeQueue", { queue }, { signal: options.signal });
    if (!redrivePolicy || isReadOnly) return void (await callApi("loadMessages", input, options));
    openDialog(
      <QueueDialog
        queue={queue}
        title={isDeadLetterQueue ? "Load dead letters?" : "Load waiting jobs?"}
        submitLabel="Load"
        getSummary={() => ({ Messages: filter ? "Every visible message" : `Up to ${formatNumber(maxCount)}` })}
        consumesReceives
        maxScanCount={filter ? undefined : maxCount}
        onConfirm={(_, options) => callApi("loadMessages", { ...input, force: true }, options).then(() => undefined)}
      >
        <p>They are hidden from workers while this runs, and then made visible again.</p>
      </QueueDialog>,
    );
  };
  const load = async (filter?: LoadFilter): Promise<void> => {
    const warnings: string[] = [];
    setError(undefined);
    try {
      await task.run((options) => confirmOrLoad(filter, options), warnings);
      invalidateQueries();
    } catch (cause) {
      if (!(cause instanceof CancellationError)) setError(cause as Error);
    }
    if (warnings.length > 0) showToast({ title: "The load had problems", warnings });
  };
  return { task, error, isDisabled: isReadOnly && hasRedrivePolicy, maxCount, setMaxCount, load };
}

export function LoadHint({ loader: { isDisabled, maxCount } }: { loader: MessageLoader }): JSX.Element {
  return (
    <p>
      SQS shows a message only by receiving it.{" "}
      {isDisabled
        ? "Loading is disabled by --read-only, because this queue has a redrive policy and a receive can dead-letter a job."
        : `Loading uses up one of each message's receives and hides it for a moment. Loading ${formatNumber(maxCount)} messages takes at least ${formatNumber(maxCount / MESSAGES_PER_REQUEST)} requests.`}
    </p>
  );
}

export function LoadButtons(props: { loader: MessageLoader; label: string; isPrimary?: boolean }): JSX.Element {
  const { loader, label, isPrimary } = props;
  return (
    <div class="buttons">
      {!loader.isDisabled && (
        <Select label="How many to load" options={LOAD_LIMITS} value={loader.maxCount} onChange={loader.setMaxCount} />
      )}
      <Button
        label={label}
        class={isPrimary ? "primary" : ""}
        disabled={loader.isDisabled}
        onClick={() => loader.load()}
      />
    </div>
  );
}
