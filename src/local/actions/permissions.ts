import { createMissingError, createValueError, ServiceError } from "../service-error.js";
import { formatArn, getPartition } from "../store/arn.js";
import type { LocalQueue } from "../store/queue.js";
import type { ApiRequest } from "./action.js";
import { type Input, readList, requireString, toText } from "./input.js";

// These actions edit the statements of a queue's Policy attribute, which the server does not enforce.

const MAX_ACTIONS = 7;

type Statement = { Sid?: unknown } | null;

export function addPermission(queue: LocalQueue, { input, caller: { region } }: ApiRequest): undefined {
  const label = requireString(input, "Label");
  if (!/^[\w-]{1,80}$/.test(label)) throw createValueError("Label", label, "Must be 1 to 80 of A-Z, a-z, 0-9, - and _");
  const accountIds = requireList(input, "AWSAccountIds", /^\d{12}$/, "Must be 12 digits");
  const actions = requireList(input, "Actions", /^(\*|[A-Za-z]+)$/, "Must be an action name or *");
  if (actions.length > MAX_ACTIONS) {
    throw new ServiceError("OverLimit", `${actions.length} Actions were found, maximum allowed is ${MAX_ACTIONS}.`);
  }
  const { policy, statements } = readPolicy(queue);
  if (statements.some((statement) => statement?.Sid === label))
    throw createValueError("Label", label, "Already exists");
  const arn = formatArn(queue.name, region);
  const newStatement = {
    Sid: label,
    Effect: "Allow",
    Principal: { AWS: unwrapSingleton(accountIds.map((id) => `arn:${getPartition(region)}:iam::${id}:root`)) },
    Action: unwrapSingleton(actions.map((action) => `SQS:${action}`)),
    Resource: arn,
  };
  writePolicy(queue, policy ?? { Version: "2008-10-17", Id: `${arn}/SQSDefaultPolicy` }, [...statements, newStatement]);
}

export function removePermission(queue: LocalQueue, { input }: ApiRequest): undefined {
  const label = requireString(input, "Label");
  const { policy, statements } = readPolicy(queue);
  const remainingStatements = statements.filter((statement) => statement?.Sid !== label);
  if (remainingStatements.length === statements.length) throw createValueError("Label", label, "can't find label");
  writePolicy(queue, policy, remainingStatements);
}

function requireList(input: Input, name: string, pattern: RegExp, rule: string): string[] {
  const items = readList(input, name, toText);
  if (items.length === 0) throw createMissingError(name);
  const invalidItem = items.find((item) => !pattern.test(item));
  if (invalidItem !== undefined) throw createValueError(name, invalidItem, rule);
  return items;
}

function readPolicy({ settings: { attributes } }: LocalQueue): { policy: object | undefined; statements: Statement[] } {
  const policy = attributes.Policy ? JSON.parse(attributes.Policy) : undefined;
  return { policy, statements: [policy?.Statement ?? []].flat() };
}

function writePolicy(queue: LocalQueue, policy: object | undefined, statements: Statement[]): void {
  const text = statements.length > 0 ? JSON.stringify({ ...policy, Statement: statements }) : "";
  queue.configure(queue.settings.with(new Map([["Policy", text]])));
}

function unwrapSingleton(items: string[]): string | string[] | undefined {
  return items.length === 1 ? items[0] : items;
}
