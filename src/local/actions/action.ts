import type { Account } from "../store/account.js";
import type { LocalQueue } from "../store/queue.js";
import type { Input } from "./input.js";

/** A response body in the JSON protocol's structure. Undefined members are omitted when it is serialized. */
export type Output = Record<string, unknown>;

/** Undefined for an action that has no result. */
export type Result = Output | undefined;

/** Values derived from the request headers. */
export interface Caller {
  /** The server's origin according to the `Host` header. */
  readonly origin: string;
  /** The region that the request was signed for. */
  readonly region: string;
  readonly traceHeader: string | undefined;
}

export interface ApiRequest {
  readonly action: string;
  readonly input: Input;
  readonly account: Account;
  readonly caller: Caller;
}

export type AccountAction = (request: ApiRequest) => Result;
export type QueueAction = (queue: LocalQueue, request: ApiRequest) => Result | Promise<Result>;

/** SQS omits empty lists, even those that its API model marks as required. */
export function omitIfEmpty<T>(items: T[]): T[] | undefined {
  return items.length > 0 ? items : undefined;
}

export function isRequested(attributeNames: readonly string[], name: string): boolean {
  return attributeNames.includes("All") || attributeNames.includes(name);
}
