import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { formatNumber } from "../../../util/format.js";
import type { MessageView } from "../../protocol.js";
import { DialogButton, useActions } from "../actions/action-provider.js";
import { DeleteDialog, EditDialog, RedriveDialog } from "../actions/selection-dialogs.js";
import { Button } from "../components/button.js";
import { Callout } from "../components/states.js";
import { Definition, formatKey, Text } from "../components/text.js";
import { TextBlock } from "../components/text-block.js";
import { useQuery } from "../hooks.js";
import { getJobSetLink } from "../route.js";

export function MessageDetail({ queue, id }: { queue: string; id: string }): JSX.Element {
  const { data: message, error } = useQuery("getMessage", { queue, id });
  return (
    <div class="detail">
      {error && <Callout severity="error" text={error.message} />}
      {message && <MessageContent queue={queue} message={message} />}
    </div>
  );
}

function MessageContent({ queue, message }: { queue: string; message: MessageView }): JSX.Element {
  const { isReadOnly, hasTracker } = useActions();
  const { id, text, reason, sourceQueue, errorMessage, groupId, receiveCount, attributes, largeBody, jobSet } = message;
  const [isCopied, setIsCopied] = useState(false);
  const copyBody = (): Promise<void> => navigator.clipboard.writeText(text).then(() => setIsCopied(true));
  return (
    <>
      {errorMessage && <Callout severity="error" text={errorMessage} />}
      {reason && <Text as="pre" class="reason" value={reason} />}
      {largeBody && (
        <p class="muted">
          The body is in S3, at <Text as="code" value={`s3://${largeBody.bucket}/${largeBody.key}`} />. This message
          only points to it, so it cannot be edited. A redrive or a delete leaves the object alone.
        </p>
      )}
      <TextBlock text={text} />
      <dl class="metadata">
        <Definition label="Id" value={id} />
        <Definition label="From" value={sourceQueue} />
        {jobSet && (
          <>
            <Definition
              label="Job set"
              value={
                hasTracker ? (
                  <a href={getJobSetLink(jobSet.name, jobSet.key)}>
                    <Text value={jobSet.name} />
                  </a>
                ) : (
                  jobSet.name
                )
              }
            />
            <Definition label="Key" value={formatKey(jobSet.key)} />
          </>
        )}
        <Definition label="Group" value={groupId} />
        <Definition label="Receives" value={formatNumber(receiveCount)} />
        {Object.entries(attributes).map(([name, value]) => (
          <Definition key={name} label={<code>{name}</code>} value={value} />
        ))}
      </dl>
      {sourceQueue && !reason && (
        <p class="muted">
          SQS's redrive policy moved this message, and records no reason. Look for its id in the workers' logs.
        </p>
      )}
      <div class="buttons">
        {!isReadOnly && (
          <>
            <DialogButton icon="redrive" label="Redrive" dialog={<RedriveDialog queue={queue} ids={[id]} />} />
            {!largeBody && (
              <DialogButton icon="edit" label="Edit" dialog={<EditDialog queue={queue} message={message} />} />
            )}
            <DialogButton icon="trash" label="Delete" dialog={<DeleteDialog queue={queue} ids={[id]} />} />
          </>
        )}
        <Button icon={isCopied ? "check" : "copy"} label={isCopied ? "Copied" : "Copy body"} onClick={copyBody} />
      </div>
    </>
  );
}
