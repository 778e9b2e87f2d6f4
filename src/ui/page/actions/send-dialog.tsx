import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { callApi } from "../api.js";
import { CheckboxField, TextField } from "./fields.js";
import { QueueDialog } from "./queue-dialog.js";

export function SendDialog({ queue }: { queue: string }): JSX.Element {
  const isFifo = queue.endsWith(".fifo");
  const [text, setText] = useState("");
  const [isPlainText, setIsPlainText] = useState(false);
  const [delayText, setDelayText] = useState("");
  const [groupId, setGroupId] = useState("");
  return (
    <QueueDialog
      queue={queue}
      title="Send a job"
      submitLabel="Send"
      isWide
      hasChanges={text !== ""}
      onConfirm={async (_, options) => {
        const sendOptions = { delaySeconds: delayText ? Number(delayText) : undefined, groupId: groupId || undefined };
        const format = isPlainText ? "text" : "json";
        const { id } = await callApi("sendMessage", { queue, text, format, ...sendOptions }, options);
        return { title: `Sent job ${id}` };
      }}
    >
      <TextField
        label="Body"
        isMultiline
        required
        value={text}
        onChange={setText}
        placeholder={isPlainText ? "" : '{ "id": 1 }'}
      />
      <CheckboxField label="Plain text, not JSON" value={isPlainText} onChange={setIsPlainText} />
      {isFifo ? (
        <>
          <TextField label="Group" required value={groupId} onChange={setGroupId} />
          <p>
            If this queue deduplicates by content, SQS drops a repeat of the same body within five minutes, and still
            reports it as sent.
          </p>
        </>
      ) : (
        <TextField
          label="Delay in seconds"
          placeholder="Optional, up to 900"
          pattern="[0-9]*"
          value={delayText}
          onChange={setDelayText}
        />
      )}
    </QueueDialog>
  );
}
