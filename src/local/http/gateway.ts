import type { IncomingMessage, ServerResponse } from "node:http";
import { readWithLimit } from "../../util/streams.js";
import type { Result } from "../actions/action.js";
import { ACTION_NAMES, type Authorizer, dispatchAction } from "../actions/dispatch.js";
import { ServiceError } from "../service-error.js";
import type { Account } from "../store/account.js";
import { HttpCaller } from "./caller.js";
import type { HostAllowlist } from "./host-allowlist.js";
import { jsonProtocol } from "./json.js";
import { type Protocol, splitTarget } from "./protocol.js";
import { queryJsonProtocol, queryProtocol } from "./query.js";
import type { ResponseWriter } from "./response-writer.js";
import { type LocalCredentials, verifySignature } from "./signature.js";

/** The maximum batch payload is 1 MiB, and escaping can expand it by a factor of 6. */
const MAX_BODY_BYTES = 8 * 1024 * 1024;

/** Handles each HTTP request: access checks, parsing, fault injection, dispatch and response. */
export class Gateway {
  constructor(
    private readonly account: Account,
    private readonly responseWriter: ResponseWriter,
    private readonly allowlist: HostAllowlist,
    private readonly credentials: LocalCredentials | undefined,
    private readonly allow: Authorizer | undefined,
  ) {}

  handle(request: IncomingMessage, response: ServerResponse): void {
    const protocol = detectProtocol(request);
    this.#respond(request, response, protocol).catch((error) => {
      this.responseWriter.sendError(response, protocol ?? queryProtocol, toServiceError(error));
    });
  }

  async #respond(request: IncomingMessage, response: ServerResponse, protocol: Protocol | undefined): Promise<void> {
    const { account } = this;
    this.allowlist.assertAllowed(request);
    const isTooLarge = Number(request.headers["content-length"]) > MAX_BODY_BYTES;
    const body = isTooLarge ? undefined : await readWithLimit(request, MAX_BODY_BYTES);
    if (!body)
      throw new ServiceError("RequestEntityTooLargeException", `Request body exceeds ${MAX_BODY_BYTES} bytes.`);
    if (!protocol) return this.responseWriter.sendUnknownProtocol(response);

    const { action, input } = protocol.parseRequest(request, body.toString());
    const isSqsAction = ACTION_NAMES.includes(action);
    if (isSqsAction) account.ledger.recordRequest(action);
    if (this.credentials) verifySignature(request, body, this.credentials, account.clock.epochMs());

    const apiRequest = { action, input, account, caller: new HttpCaller(request.headers) };
    const runAction = async (): Promise<Result> => {
      // Retry any failed journal write first, so that no further request is applied until it succeeds.
      account.listener?.commit();
      const result = await dispatchAction(apiRequest, splitTarget(request).path, this.allow);
      account.listener?.commit();
      return result;
    };
    const fault = isSqsAction ? account.faults.pickRequestFault(action) : undefined;
    switch (fault) {
      case undefined:
        return this.responseWriter.sendResult(response, protocol, action, await runAction());
      case "throttle":
        throw new ServiceError("RequestThrottled", "Request is throttled (injected fault).");
      case "serverError":
        throw new ServiceError("InternalFailure", "We encountered an internal error (injected fault).");
      case "drop":
      case "hang":
        // An error response is dropped like a successful one.
        if (account.faults.shouldApplyRequest()) await runAction().catch(() => undefined);
        if (fault === "drop") request.socket.destroy();
    }
  }
}

function toServiceError(error: unknown): ServiceError {
  if (error instanceof ServiceError) return error;
  return new ServiceError("InternalFailure", `The local server failed: ${error}`);
}

function detectProtocol({ headers, method, url }: IncomingMessage): Protocol | undefined {
  const contentType = headers["content-type"] ?? "";
  if (contentType.startsWith(jsonProtocol.contentType)) return jsonProtocol;
  const hasForm =
    contentType.startsWith("application/x-www-form-urlencoded") || (method === "GET" && url?.includes("?"));
  if (!hasForm) return undefined;
  return headers.accept === queryJsonProtocol.contentType ? queryJsonProtocol : queryProtocol;
}
