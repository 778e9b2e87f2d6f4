import { createRequestError, ServiceError } from "../service-error.js";
import type { Account } from "../store/account.js";
import { formatArn, parseArnName } from "../store/arn.js";
import { MAX_LISTED_TASKS } from "../store/move-task-runner.js";
import type { LocalQueue } from "../store/queue.js";
import { parseObject } from "../store/settings.js";
import { type ApiRequest, type Output, omitIfEmpty } from "./action.js";
import { type Input, readInteger, readString, requireString } from "./input.js";

// Message move task actions, which identify queues by ARN.

const MAX_MESSAGES_PER_SECOND = 500;

export function startMessageMoveTask({ input, account, caller }: ApiRequest): Output {
  const source = getQueueByArn(account, "SourceArn", requireString(input, "SourceArn"));
  const destinationArn = readString(input, "DestinationArn");
  const destination = destinationArn ? getQueueByArn(account, "DestinationArn", destinationArn) : undefined;
  const ratePerSecond = readInteger(input, "MaxNumberOfMessagesPerSecond", 1, MAX_MESSAGES_PER_SECOND);
  if (!account.listQueues().some(({ settings }) => settings.redrive?.target === source.name)) {
    throw createRequestError("Source queue must be configured as a Dead Letter Queue.");
  }
  if (destination === source) throw createRequestError("DestinationArn must differ from SourceArn.");
  if (destination && destination.isFifo !== source.isFifo) {
    throw createRequestError("SourceArn and DestinationArn must both be FIFO queues or both be standard queues.");
  }
  const { id } = account.taskRunner.start(source, destination?.name, ratePerSecond);
  return { TaskHandle: encodeTaskHandle(id, formatArn(source.name, caller.region)) };
}

export function listMessageMoveTasks({ input, account, caller: { region } }: ApiRequest): Output {
  const source = getQueueByArn(account, "SourceArn", requireString(input, "SourceArn"));
  const SourceArn = formatArn(source.name, region);
  const results = source.moveTasks.slice(0, readInteger(input, "MaxResults", 1, MAX_LISTED_TASKS) ?? 1).map((task) => ({
    TaskHandle: task.status === "RUNNING" ? encodeTaskHandle(task.id, SourceArn) : undefined,
    Status: task.status,
    SourceArn,
    DestinationArn: task.destination && formatArn(task.destination, region),
    MaxNumberOfMessagesPerSecond: task.perSecond,
    ApproximateNumberOfMessagesMoved: task.moved,
    ApproximateNumberOfMessagesToMove: task.toMove,
    FailureReason: task.failureReason,
    StartedTimestamp: task.startedEpochMs,
  }));
  return { Results: omitIfEmpty(results) };
}

export function cancelMessageMoveTask({ input, account }: ApiRequest): Output {
  const { taskId, sourceArn } = readTaskHandle(input);
  const source = getQueueByArn(account, "SourceArn", sourceArn);
  const task = source.moveTasks.find(({ id }) => id === taskId);
  if (!task) throw new ServiceError("ResourceNotFoundException", "Task does not exist.");
  if (task.status !== "RUNNING") throw createRequestError("Only active tasks can be cancelled.");
  account.taskRunner.cancel(source);
  return { ApproximateNumberOfMessagesMoved: task.moved };
}

export function readTaskHandle(input: Input): { taskId: string; sourceArn: string } {
  const { taskId, sourceArn } = parseObject(Buffer.from(requireString(input, "TaskHandle"), "base64").toString()) ?? {};
  if (typeof taskId === "string" && typeof sourceArn === "string") return { taskId, sourceArn };
  throw createRequestError("Value for parameter TaskHandle is invalid.");
}

function encodeTaskHandle(taskId: string, sourceArn: string): string {
  return btoa(JSON.stringify({ taskId, sourceArn }));
}

function getQueueByArn(account: Account, parameter: string, arn: string): LocalQueue {
  const queue = account.findQueue(parseArnName(arn) ?? "");
  if (queue) return queue;
  const message = `The resource that you specified for the ${parameter} parameter doesn't exist.`;
  throw new ServiceError("ResourceNotFoundException", message);
}
