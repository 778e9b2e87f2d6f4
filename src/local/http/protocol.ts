import type { IncomingMessage } from "node:http";
import type { Result } from "../actions/action.js";
import type { Input } from "../actions/input.js";
import type { ServiceError } from "../service-error.js";

/** A wire format for requests and responses. */
export interface Protocol {
  readonly contentType: string;
  parseRequest(request: IncomingMessage, body: string): { action: string; input: Input };
  serializeResult(action: string, result: Result, requestId: string): string;
  serializeError(error: ServiceError, requestId: string): string;
}

export function splitTarget({ url = "/" }: IncomingMessage): { path: string; search: string } {
  const queryIndex = url.indexOf("?");
  return queryIndex === -1
    ? { path: url, search: "" }
    : { path: url.slice(0, queryIndex), search: url.slice(queryIndex + 1) };
}
