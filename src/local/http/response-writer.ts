import { randomUUID } from "node:crypto";
import type { OutgoingHttpHeaders, ServerResponse } from "node:http";
import type { Cancel, Clock } from "../../util/clock.js";
import type { Result } from "../actions/action.js";
import type { ConsistencyModel } from "../consistency-model.js";
import type { ServiceError } from "../service-error.js";
import { jsonProtocol } from "./json.js";
import type { Protocol } from "./protocol.js";
import { queryProtocol } from "./query.js";

/** Writes each HTTP response after the simulated latency. */
export class ResponseWriter {
  readonly #latencyTimers = new Set<Cancel>();
  #dateCache = { epochSeconds: Number.NaN, header: "" };

  constructor(
    private readonly clock: Clock,
    private readonly consistency: ConsistencyModel,
  ) {}

  sendResult(response: ServerResponse, protocol: Protocol, action: string, result: Result): void {
    this.#send(response, 200, protocol, (requestId) => protocol.serializeResult(action, result, requestId));
  }

  sendError(response: ServerResponse, protocol: Protocol, error: ServiceError): void {
    if (protocol === jsonProtocol) response.setHeader("x-amzn-query-error", `${error.queryCode};${error.faultType}`);
    this.#send(response, error.status, protocol, (requestId) => protocol.serializeError(error, requestId));
  }

  /** Sends SQS's response to a request that uses neither the JSON nor the Query protocol. */
  sendUnknownProtocol(response: ServerResponse): void {
    this.#send(response, 404, queryProtocol, () => "<UnknownOperationException/>");
  }

  cancelAll(): void {
    for (const cancel of this.#latencyTimers) cancel();
  }

  #send(response: ServerResponse, status: number, protocol: Protocol, serialize: (requestId: string) => string): void {
    if (response.req.socket.destroyed) return;
    const requestId = randomUUID();
    const body = serialize(requestId);
    const headers: OutgoingHttpHeaders = { "Content-Type": protocol.contentType, "x-amzn-RequestId": requestId };
    const writeResponse = (): void => {
      headers.Date = this.#getDateHeader();
      headers["Content-Length"] = Buffer.byteLength(body);
      response.writeHead(status, headers).end(body);
    };
    const latencyMs = this.consistency.sampleLatencyMs();
    if (latencyMs === 0) return void writeResponse();
    const cancel = this.clock.after(latencyMs, writeResponse);
    this.#latencyTimers.add(cancel);
    response.on("close", () => {
      cancel();
      this.#latencyTimers.delete(cancel);
    });
  }

  #getDateHeader(): string {
    const epochSeconds = Math.floor(this.clock.epochMs() / 1000);
    if (epochSeconds !== this.#dateCache.epochSeconds) {
      this.#dateCache = { epochSeconds, header: new Date(epochSeconds * 1000).toUTCString() };
    }
    return this.#dateCache.header;
  }
}
