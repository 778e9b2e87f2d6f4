import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { formatCount, formatNumber } from "../../../util/format.js";
import { CancellationError } from "../../errors.js";
import { ConnectionLostError, type RequestOptions } from "../api.js";
import { Button } from "../components/button.js";
import { Callout } from "../components/states.js";
import { Definition, Text } from "../components/text.js";
import { type Task, useTask } from "../hooks.js";
import { useExitConfirmation } from "../route.js";
import { type Toast, useActions } from "./action-provider.js";

const PURGE_SECONDS = 60;

export interface DialogProps {
  title: string;
  submitLabel: string;
  dismissLabel?: string;
  isDestructive?: boolean;
  /** False if the action runs to its end once it has started. */
  isStoppable?: boolean;
  isWide?: boolean;
  /** Whether closing the dialog would discard user input. */
  hasChanges?: boolean;
  /** What the action applies to, by label. */
  summary: Record<string, string>;
  /** False while `summary` is incomplete. */
  isReady?: boolean;
  /** The reason why `summary` is incomplete. */
  error?: Error | undefined;
  warnings?: ComponentChildren;
  /** If it rejects, the dialog stays open and keeps its input. */
  onConfirm(options: RequestOptions): Promise<Toast | undefined>;
  children: ComponentChildren;
}

/** Calls `onConfirm` on submit, and renders its progress. */
export function ConfirmDialog(props: DialogProps): JSX.Element {
  const {
    title,
    submitLabel,
    isDestructive,
    summary,
    isReady = true,
    isStoppable = true,
    dismissLabel = "Cancel",
  } = props;
  const { closeDialog, invalidateQueries } = useActions();
  const [failure, setFailure] = useState<{ error: Error; warnings: string[] }>();
  const [isConfirmingDiscard, setIsConfirmingDiscard] = useState(false);
  const task = useTask();
  const cancelButtonRef = useRef<HTMLButtonElement>(null);
  const dialogRef = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const element = dialogRef.current;
    element?.showModal();
    // `close` restores the focus to the button that opened the dialog.
    return () => element?.close();
  }, []);

  const discardQuestion = props.hasChanges ? "Leave, and discard what you typed?" : undefined;
  useExitConfirmation(task.progress && isStoppable ? "Leave, and stop the action that is running?" : discardQuestion);

  const onSubmit = async (event: Event): Promise<void> => {
    event.preventDefault();
    if (!isReady || task.progress) return;
    setFailure(undefined);
    setIsConfirmingDiscard(false);
    // The other controls are about to be disabled, which would lose the focus.
    cancelButtonRef.current?.focus();
    const warnings: string[] = [];
    try {
      const toast = await task.run(props.onConfirm, warnings);
      warnings.push(...(toast?.warnings ?? []));
      closeDialog(warnings.length > 0 ? { title: "Finished with problems", ...toast, warnings } : toast);
    } catch (error) {
      if (error instanceof CancellationError) closeDialog({ title: "Stopped", warnings: [error.message, ...warnings] });
      else setFailure({ error: error as Error, warnings });
    }
    invalidateQueries();
  };
  const onCancel = (): void => (task.progress ? task.stop() : closeDialog());
  // Esc never stops a running action: only the Stop button does.
  const onDismiss = (event: Event): void => {
    event.preventDefault();
    if (task.progress) return;
    if (props.hasChanges) setIsConfirmingDiscard(!isConfirmingDiscard);
    else closeDialog();
  };

  const error = failure?.error ?? props.error;
  return (
    <dialog
      ref={dialogRef}
      class={props.isWide ? "wide" : ""}
      aria-labelledby="dialog-title"
      onCancel={onDismiss}
      // Browsers honor `preventDefault` only for the first of two consecutive cancel events.
      onKeyDown={(event) => event.key === "Escape" && !event.isComposing && onDismiss(event)}
    >
      <form onSubmit={onSubmit} onInput={() => setIsConfirmingDiscard(false)}>
        <h2 id="dialog-title">{title}</h2>
        <dl class="summary">
          {Object.entries(summary).map(([label, value]) => (
            <Definition key={label} label={label} value={value} />
          ))}
        </dl>
        <fieldset disabled={task.progress !== undefined}>{props.children}</fieldset>
        {props.warnings}
        {error && (
          <Callout severity="error">
            <Text value={error.message} />
            {failure?.error instanceof ConnectionLostError && " Some or all of this may have been applied."}
            {failure?.warnings.map((warning) => (
              <Text key={warning} as="p" value={warning} />
            ))}
          </Callout>
        )}
        {isStoppable ? (
          <ScanProgress task={task} />
        ) : (
          task.progress && <div class="indeterminate" role="progressbar" aria-label="Working" />
        )}
        {isConfirmingDiscard && (
          <Callout severity="error">Discard what you typed? Choose Discard, or press Esc to keep it.</Callout>
        )}
        <div class="buttons">
          <button
            ref={cancelButtonRef}
            type="button"
            autofocus={!props.isWide}
            disabled={task.progress && !isStoppable}
            onClick={onCancel}
          >
            {task.progress && isStoppable ? getStopLabel(task) : isConfirmingDiscard ? "Discard" : dismissLabel}
          </button>
          <Button
            type="submit"
            label={submitLabel}
            class={isDestructive ? "danger" : "primary"}
            disabled={!isReady || task.progress !== undefined}
          />
        </div>
      </form>
    </dialog>
  );
}

export function getStopLabel({ isStopping }: Task): string {
  return isStopping ? "Stopping…" : "Stop";
}

/** A scan's bar is indeterminate, because SQS's message count can lag by 60 s. */
export function ScanProgress({ task: { progress, isStopping } }: { task: Task }): JSX.Element | null {
  if (!progress) return null;
  const { processedCount, scannedCount, remainingSeconds } = progress;
  if (remainingSeconds !== undefined) {
    return (
      <div class="scan-progress">
        <progress max={PURGE_SECONDS} value={PURGE_SECONDS - remainingSeconds} aria-label="Purging" />
        <span>Purged. Sending is safe again in {remainingSeconds} s.</span>
      </div>
    );
  }
  const scannedText = scannedCount > processedCount ? `, of ${formatNumber(scannedCount)} scanned` : "";
  return (
    <div class="scan-progress">
      <div class="indeterminate" role="progressbar" aria-label="Working" />
      <span>
        {scannedCount > 0 ? `${formatCount(processedCount, "message")} so far${scannedText}` : "Waiting for SQS"}
      </span>
      {isStopping && <span role="status">Stopping, once the pending requests have finished.</span>}
    </div>
  );
}
