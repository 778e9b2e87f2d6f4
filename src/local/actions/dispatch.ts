import { createActionError, createMissingError, ServiceError, truncateValue } from "../service-error.js";
import { ACCOUNT_ID, formatArn, parseArnName } from "../store/arn.js";
import type { AccountAction, ApiRequest, QueueAction, Result } from "./action.js";
import * as admin from "./admin.js";
import { type Input, readString, requireString } from "./input.js";
import * as moves from "./moves.js";
import { addPermission, removePermission } from "./permissions.js";
import { receiveMessage } from "./receive.js";
import { sendMessage, sendMessageBatch } from "./send.js";
import { changeMessageVisibility, createBatchAction, deleteMessage } from "./settle.js";
import { listQueueTags, tagQueue, untagQueue } from "./tags.js";

/** Simulates an IAM policy. `action` has no `sqs:` prefix and no `Batch` suffix. */
export type Authorizer = (action: string, queueName: string | undefined) => boolean;

/** The only action that is not part of the SQS API. */
export const RESET_ACTION = "ResetQueues";

/** Reads the `queueName` argument of the `Authorizer` from a request. */
type QueueNameReader = (input: Input) => string | undefined;

const readQueueName: QueueNameReader = (input) => readString(input, "QueueName");
const readSourceName: QueueNameReader = (input) => parseArnName(requireString(input, "SourceArn"));
const readTaskSourceName: QueueNameReader = (input) => parseArnName(moves.readTaskHandle(input).sourceArn);

const ACCOUNT_ACTIONS = new Map<string, [AccountAction, QueueNameReader]>([
  ["CreateQueue", [admin.createQueue, readQueueName]],
  ["GetQueueUrl", [admin.getQueueUrl, readQueueName]],
  ["ListQueues", [admin.listQueues, readQueueName]],
  ["StartMessageMoveTask", [moves.startMessageMoveTask, readSourceName]],
  ["ListMessageMoveTasks", [moves.listMessageMoveTasks, readSourceName]],
  ["CancelMessageMoveTask", [moves.cancelMessageMoveTask, readTaskSourceName]],
  [RESET_ACTION, [admin.resetQueues, readQueueName]],
]);

const QUEUE_ACTIONS = new Map<string, QueueAction>([
  ["SendMessage", sendMessage],
  ["SendMessageBatch", sendMessageBatch],
  ["ReceiveMessage", receiveMessage],
  ["DeleteMessage", deleteMessage],
  ["DeleteMessageBatch", createBatchAction(deleteMessage)],
  ["ChangeMessageVisibility", changeMessageVisibility],
  ["ChangeMessageVisibilityBatch", createBatchAction(changeMessageVisibility)],
  ["PurgeQueue", admin.purgeQueue],
  ["DeleteQueue", admin.deleteQueue],
  ["GetQueueAttributes", admin.getQueueAttributes],
  ["SetQueueAttributes", admin.setQueueAttributes],
  ["ListDeadLetterSourceQueues", admin.listDeadLetterSourceQueues],
  ["TagQueue", tagQueue],
  ["UntagQueue", untagQueue],
  ["ListQueueTags", listQueueTags],
  ["AddPermission", addPermission],
  ["RemovePermission", removePermission],
]);

/** The SQS API actions. Only these are counted and subject to fault injection. */
export const ACTION_NAMES: readonly string[] = [...QUEUE_ACTIONS.keys(), ...ACCOUNT_ACTIONS.keys()].filter(
  (name) => name !== RESET_ACTION,
);

/** Resolves the action and queue of `request`, authorizes it with `allow`, and runs the action. */
export function dispatchAction(request: ApiRequest, path: string, allow?: Authorizer): Result | Promise<Result> {
  const { action, input, account } = request;
  const accountAction = ACCOUNT_ACTIONS.get(action);
  if (accountAction) {
    const [runAction, readResourceName] = accountAction;
    const queueName = readResourceName(input);
    if (allow) authorizeRequest(allow, request, queueName);
    return runAction(request);
  }
  const queueAction = QUEUE_ACTIONS.get(action);
  if (!queueAction) throw createActionError(action);
  const name = parseQueueName(readString(input, "QueueUrl") || path);
  if (allow) authorizeRequest(allow, request, name);
  const queue = account.getQueue(name);
  queue.processDueEvents();
  const result = queueAction(queue, request);
  queue.processDueEvents();
  return result;
}

/** `address` is a queue's URL on any host, its path, or its bare name. */
function parseQueueName(address: string): string {
  if (address === "/") throw createMissingError("QueueUrl");
  if (!address.includes("/")) return address;
  const [, accountId, name] = /^(?:https?:\/\/[^/]+)?\/(\d+)\/([^/]+)\/?$/.exec(address) ?? [];
  if (accountId === ACCOUNT_ID && name) return name;
  const message = `QueueUrl must have the path /${ACCOUNT_ID}/<name>, got ${truncateValue(address)}.`;
  throw new ServiceError("InvalidAddress", message);
}

function authorizeRequest(allow: Authorizer, { action, caller }: ApiRequest, queueName: string | undefined): void {
  const iamAction = action.replace(/Batch$/, "");
  if (allow(iamAction, queueName)) return;
  const resource = formatArn(queueName ?? "", caller.region);
  const message = `User: arn:aws:iam::${ACCOUNT_ID}:user/local is not authorized to perform: sqs:${iamAction}`;
  throw new ServiceError("AccessDeniedException", `${message} on resource: ${resource}`);
}
