import { createMissingError } from "../service-error.js";
import type { LocalQueue } from "../store/queue.js";
import { MAX_VISIBILITY_SECONDS } from "../store/settings.js";
import type { ApiRequest, Output } from "./action.js";
import { readEntries, runEntries } from "./batch.js";
import { type Input, readInteger, requireString } from "./input.js";

// The actions that take a receipt handle.

export function deleteMessage(queue: LocalQueue, { input }: { input: Input }): undefined {
  queue.delete(requireString(input, "ReceiptHandle"));
}

export function changeMessageVisibility(queue: LocalQueue, { input }: { input: Input }): undefined {
  const seconds = readInteger(input, "VisibilityTimeout", 0, MAX_VISIBILITY_SECONDS);
  if (seconds === undefined) throw createMissingError("VisibilityTimeout");
  queue.changeVisibility(requireString(input, "ReceiptHandle"), seconds);
}

export function createBatchAction(action: typeof deleteMessage): (queue: LocalQueue, request: ApiRequest) => Output {
  return (queue, request) =>
    runEntries(request, readEntries(request.input), (input) => {
      action(queue, { input });
      return { Id: input.Id };
    });
}
