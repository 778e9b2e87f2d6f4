import { SqsError } from "../../client/errors.js";
import type { Queue } from "../../queue/queue.js";
import { assertKnownKeys, createOptionError } from "../../util/options.js";
import { getErrorMessage } from "../../util/text.js";
import { MAX_STORED_BYTES } from "../job-input.js";
import type { SetRecord } from "../records.js";
import type { Repository } from "../repository.js";
import { hashBody } from "./keys.js";

// biome-ignore lint/suspicious/noExplicitAny: a queue is invariant in its body types, so no other type matches every queue
export interface OnComplete<Body = any> {
  // biome-ignore lint/suspicious/noExplicitAny: only the type that the queue sends matters
  queue: Queue<any, Body>;
  body: NoInfer<Body>;
}

/** Validates and encodes the message now, because the process that sends it has neither the queue's options nor its hooks. */
export async function encodeOnComplete(
  repository: Repository,
  setName: string,
  onComplete: OnComplete,
): Promise<SetRecord["onComplete"]> {
  const { queue, body } = assertKnownKeys("onComplete option", onComplete, ["queue", "body"]);
  if (!queue?.queueClient)
    throw createOptionError({ option: "onComplete.queue", rule: "must be a Queue, from sqs.queue(name)" }, TypeError);
  const queueUrl = await queue.url();
  repository.registerQueue(queue.queueClient, queueUrl);
  const encoded = queue.codec.encoder.encode(body, queue.isFifo ? { groupId: hashBody(setName) } : {});
  const { entry, bytes, upload } = encoded;
  const error = entry instanceof SqsError ? entry : await encoded.validation;
  if (error || entry instanceof SqsError)
    throw createOptionError({ option: "onComplete.body", rule: `cannot be sent: ${getErrorMessage(error?.cause)}` });
  if (upload || bytes > MAX_STORED_BYTES)
    throw createOptionError({ option: "onComplete.body", rule: `must have at most ${MAX_STORED_BYTES} bytes` });
  return { queueUrl, entry };
}
