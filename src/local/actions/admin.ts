import { createMissingError, createValueError } from "../service-error.js";
import { ACCOUNT_ID, formatArn } from "../store/arn.js";
import type { LocalQueue } from "../store/queue.js";
import { createUnknownAttributeError, formatRedrivePolicy } from "../store/settings.js";
import { type ApiRequest, type Caller, isRequested, type Output, omitIfEmpty } from "./action.js";
import { readInteger, readList, readString, readStringMap, requireString, toText } from "./input.js";
import { readTags } from "./tags.js";

const MAX_PAGE_SIZE = 1000;
const PAGE_TOKEN_PREFIX = "after:";

export function createQueue({ input, account, caller }: ApiRequest): Output {
  const name = requireString(input, "QueueName");
  account.createQueue(name, readStringMap(input, "Attributes"), readTags(input, "tags"));
  return { QueueUrl: formatQueueUrl(name, caller) };
}

export function getQueueUrl({ input, account, caller }: ApiRequest): Output {
  const queue = account.getQueue(requireString(input, "QueueName"), readString(input, "QueueOwnerAWSAccountId"));
  return { QueueUrl: formatQueueUrl(queue.name, caller) };
}

export function listQueues(request: ApiRequest): Output {
  const prefix = readString(request.input, "QueueNamePrefix") ?? "";
  return listQueuePage(request, "QueueUrls", ({ name }) => name.startsWith(prefix));
}

export function listDeadLetterSourceQueues(queue: LocalQueue, request: ApiRequest): Output {
  return listQueuePage(request, "queueUrls", ({ settings }) => settings.redrive?.target === queue.name);
}

export function deleteQueue(queue: LocalQueue, { account }: ApiRequest): undefined {
  account.deleteQueue(queue);
}

export function purgeQueue(queue: LocalQueue): undefined {
  queue.purge();
}

/** Not an SQS action. `sqs-crew reset` checks `Server` to verify that the endpoint is a local server. */
export function resetQueues({ input, account }: ApiRequest): Output {
  return { Server: "sqs-crew", Removed: account.resetQueues(readString(input, "QueueName")) };
}

export function getQueueAttributes(queue: LocalQueue, { input, caller: { region } }: ApiRequest): Output {
  const { attributes, redrive } = queue.settings;
  const depth = queue.approximateDepth;
  const allAttributes: Record<string, string | undefined> = {
    QueueArn: formatArn(queue.name, region),
    ApproximateNumberOfMessages: String(depth.visible),
    ApproximateNumberOfMessagesNotVisible: String(depth.inFlight),
    ApproximateNumberOfMessagesDelayed: String(depth.delayed),
    CreatedTimestamp: String(Math.floor(queue.createdEpochMs / 1000)),
    LastModifiedTimestamp: String(Math.floor(queue.modifiedEpochMs / 1000)),
    ...attributes,
    RedrivePolicy: redrive && formatRedrivePolicy(redrive, region),
  };
  const names = readList(input, "AttributeNames", toText);
  const unknownName = names.find((name) => name !== "All" && !Object.hasOwn(allAttributes, name));
  if (unknownName !== undefined) throw createUnknownAttributeError(unknownName);
  const requestedEntries = Object.entries(allAttributes).filter(([name, value]) => value && isRequested(names, name));
  return { Attributes: requestedEntries.length > 0 ? Object.fromEntries(requestedEntries) : undefined };
}

export function setQueueAttributes(queue: LocalQueue, { input, account }: ApiRequest): undefined {
  const attributes = readStringMap(input, "Attributes");
  if (attributes.size === 0) throw createMissingError("Attribute.Name");
  account.configureQueue(queue, attributes);
}

function formatQueueUrl(name: string, { origin }: Caller): string {
  return `${origin}/${ACCOUNT_ID}/${name}`;
}

function listQueuePage(request: ApiRequest, member: string, predicate: (queue: LocalQueue) => boolean): Output {
  const { input, account, caller } = request;
  const pageSize = readInteger(input, "MaxResults", 1, MAX_PAGE_SIZE);
  const cursor = readPageToken(readString(input, "NextToken"));
  const queues = account.listQueues().filter((queue) => queue.name > cursor && predicate(queue));
  const names = queues.map(({ name }) => name).sort();
  const page = names.slice(0, pageSize ?? MAX_PAGE_SIZE);
  // Without MaxResults, SQS truncates the list and returns no NextToken.
  const hasNextPage = pageSize !== undefined && names.length > pageSize;
  return {
    [member]: omitIfEmpty(page.map((name) => formatQueueUrl(name, caller))),
    NextToken: hasNextPage ? btoa(PAGE_TOKEN_PREFIX + page.at(-1)) : undefined,
  };
}

function readPageToken(token: string | undefined): string {
  if (token === undefined) return "";
  const tokenText = Buffer.from(token, "base64").toString();
  if (tokenText.startsWith(PAGE_TOKEN_PREFIX)) return tokenText.slice(PAGE_TOKEN_PREFIX.length);
  throw createValueError("NextToken", token, "Must be the NextToken of a previous response");
}
