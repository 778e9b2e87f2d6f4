// The dialogs that act on selected messages.

import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { formatCount, formatNumber } from "../../../util/format.js";
import { isJson } from "../../../util/json.js";
import { UndeletedMessagesError } from "../../errors.js";
import type { MessageView } from "../../protocol.js";
import { callApi } from "../api.js";
import { createDraft } from "../messages/draft.js";
import { DialogButton, type Toast } from "./action-provider.js";
import { TextField } from "./fields.js";
import { QueueDialog } from "./queue-dialog.js";
import { createResultToast, redriveMessages } from "./removal.js";
import { MissingJobsNote } from "./warnings.js";

const SCAN_WARNING = "The queue is scanned for the selected messages, so others may be received and released.";

export function RedriveDialog({ queue, ids }: { queue: string; ids: string[] }): JSX.Element {
  const [to, setTo] = useState("");
  return (
    <QueueDialog
      queue={queue}
      ids={ids}
      title={`Redrive ${formatCount(ids.length, "message")}?`}
      submitLabel="Redrive"
      getSummary={() => ({ Messages: formatNumber(ids.length) })}
      consumesReceives
      onConfirm={(_, options) =>
        redriveMessages({ queue, ids, to }, options).then(
          (result) => createResultToast("Moved", result, { ids, to }),
          (error) => createUndeletedToast(queue, error),
        )
      }
    >
      <p>
        Each message is copied to {to.trim() || "its source queue"}, and then deleted here. {SCAN_WARNING}
      </p>
      <TextField label="Send to" placeholder="The queue that each came from" value={to} onChange={setTo} />
    </QueueDialog>
  );
}

export function EditDialog({ queue, message }: { queue: string; message: MessageView }): JSX.Element {
  const { id, sourceQueue } = message;
  const draft = useMemo(() => createDraft(message.text), [message]);
  const [editedText, setEditedText] = useState(draft.text);
  const [to, setTo] = useState("");
  const destination = to.trim() || (sourceQueue ? undefined : queue);
  const isInPlace = destination === queue;
  const ids = [id];
  return (
    <QueueDialog
      queue={queue}
      title={sourceQueue ? "Edit and redrive" : "Edit this job"}
      submitLabel={isInPlace ? "Replace the job" : "Redrive with this body"}
      isWide
      hasChanges={editedText !== draft.text}
      getSummary={() => ({ Messages: "1" })}
      consumesReceives
      onConfirm={async (_, options) => {
        const text = draft.toBody(editedText);
        if (isJson(message.text) && !isJson(text))
          throw new Error("The edited body must be valid JSON, like the original.");
        try {
          const result = await redriveMessages({ queue, ids, text, to: destination }, options);
          if (result.removedCount + result.failures.length === 0)
            throw new Error(`Message ${id} was not found: it may be in flight or deleted.`);
          return createResultToast(isInPlace ? "Replaced" : "Moved", result, isInPlace ? { ids } : { ids, to });
        } catch (error) {
          return createUndeletedToast(queue, error);
        }
      }}
    >
      <TextField label="Body" isMultiline required value={editedText} onChange={setEditedText} />
      <TextField label="Send to" placeholder={sourceQueue ?? queue} value={to} onChange={setTo} />
      <p>
        The edited copy gets a new id{isInPlace && queue.endsWith(".fifo") && ", and goes to the end of its group"}. The
        original is deleted once the copy has been sent. {SCAN_WARNING}
      </p>
    </QueueDialog>
  );
}

export function DeleteDialog({ queue, ids }: { queue: string; ids: string[] }): JSX.Element {
  return (
    <QueueDialog
      queue={queue}
      ids={ids}
      title={`Delete ${formatCount(ids.length, "message")}?`}
      submitLabel="Delete"
      isDestructive
      getSummary={() => ({ Messages: formatNumber(ids.length) })}
      consumesReceives
      onConfirm={async ({ describedAtMs: sentBeforeMs }, options) => {
        const result = await callApi("deleteMessages", { queue, ids, sentBeforeMs, force: true }, options);
        return createResultToast("Deleted", result, { ids });
      }}
    >
      <p>This cannot be undone. {SCAN_WARNING}</p>
      <MissingJobsNote />
    </QueueDialog>
  );
}

/** Offers to delete the originals that a redrive copied, since a retry would duplicate them. Rethrows other errors. */
export function createUndeletedToast(queue: string, error: unknown): Toast {
  if (!(error instanceof UndeletedMessagesError)) throw error;
  const ids = error.undeletedIds;
  const label = `Delete ${formatCount(ids.length, "original")}`;
  return {
    title: "The redrive failed",
    warnings: [error.message],
    action: <DialogButton label={label} dialog={<DeleteDialog queue={queue} ids={ids} />} />,
  };
}
