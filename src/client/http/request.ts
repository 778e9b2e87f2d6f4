import type { Dispatcher } from "undici";
import type { Cancel, Clock } from "../../util/clock.js";
import { IndexedSet } from "../../util/indexed-set.js";
import { setImmediate } from "../../util/timers.js";
import { getErrorCode } from "../error-codes.js";
import { ResponseBufferLimiter } from "./response-buffer-limiter.js";
import { suppressRootSpan } from "./span-suppression.js";

/** Larger than 10 messages of 1 MiB with every character escaped. */
const MAX_RESPONSE_BYTES = 80 * 1024 * 1024;

export interface HttpResponse {
  status: number;
  headers: Record<string, string | string[] | undefined>;
  text: string;
}

export interface RequestOptions {
  clock: Clock;
  timeoutMs: number;
  signal?: AbortSignal;
  /** Called when the request has a connection. */
  onSend?: () => void;
  /** The request gets no HTTP span, even inside an active span. */
  isUntraced?: boolean;
}

export interface Transport extends Pick<Dispatcher, "dispatch"> {
  /** The polls that wait for a connection, if the transport makes any wait. */
  readonly waitingPollCount?: number | undefined;
}

/** No complete response was received. */
export class TransportError extends Error {
  readonly code: string;
  /** False only if the request was definitely not sent. */
  readonly maybeDelivered: boolean;

  constructor(cause: Error, maybeDelivered: boolean) {
    super(cause.message, { cause });
    this.code = getErrorCode(cause);
    this.maybeDelivered = maybeDelivered;
  }
}

export function getRetryAfterMs(headers: HttpResponse["headers"]): number | undefined {
  return Number(headers["x-amz-retry-after"]) || Number(headers["retry-after"]) * 1000 || undefined;
}

const limiters = new WeakMap<Transport, ResponseBufferLimiter>();

/** Sends `request` and buffers the response, within `options.timeoutMs`. Rejects with a `TransportError`. */
export function sendRequest(
  dispatcher: Transport,
  request: Dispatcher.DispatchOptions,
  options: RequestOptions,
): Promise<HttpResponse> {
  return new Promise((resolve, reject) => {
    const limiter = limiters.getOrInsertComputed(dispatcher, () => new ResponseBufferLimiter());
    const handler = new ResponseHandler(options, limiter, resolve, reject);
    if (options.signal?.aborted) handler.abort();
    else suppressRootSpan(() => dispatcher.dispatch(request, handler), options.isUntraced);
  });
}

const handlersBySignal = new WeakMap<AbortSignal, IndexedSet<ResponseHandler>>();

/** One listener serves all requests of `signal`: a worker has hundreds, and `addEventListener` is O(n) in listeners. */
function createAbortGroup(signal: AbortSignal): IndexedSet<ResponseHandler> {
  const handlers = new IndexedSet<ResponseHandler>();
  signal.addEventListener("abort", () => {
    for (const handler of handlers.values()) handler.abort();
  });
  return handlers;
}

// A dispatch handler, because undici's `request()` creates a stream per response and is much slower.
class ResponseHandler implements Dispatcher.DispatchHandler {
  setIndex = 0;
  readonly #abortGroup: IndexedSet<ResponseHandler> | undefined;
  readonly #cancelTimeout: Cancel;
  readonly #onSend: RequestOptions["onSend"];
  readonly #chunks: Buffer[] = [];
  #byteCount = 0;
  #status = 0;
  #headers: HttpResponse["headers"] = {};
  #controller: Dispatcher.DispatchController | undefined;
  #abortReason: Error | undefined;
  #isSettled = false;

  constructor(
    { clock, timeoutMs, signal, onSend }: RequestOptions,
    private readonly limiter: ResponseBufferLimiter,
    private readonly resolve: (response: HttpResponse) => void,
    private readonly reject: (error: TransportError) => void,
  ) {
    this.#onSend = onSend;
    this.#abortGroup = signal && handlersBySignal.getOrInsertComputed(signal, createAbortGroup);
    this.#abortGroup?.add(this);
    // After the event loop was blocked, timers run before socket reads. Defer, so a received response is read first.
    this.#cancelTimeout = clock.after(timeoutMs, () =>
      setImmediate(() => this.#fail("RequestTimeout", `Timed out after ${timeoutMs} ms`)),
    );
  }

  abort(): void {
    this.#fail("Aborted", "The request was aborted");
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (this.#abortReason) controller.abort(this.#abortReason);
    else this.#onSend?.();
  }

  onResponseStart(_controller: unknown, status: number, headers: HttpResponse["headers"]): void {
    this.#status = status;
    this.#headers = headers;
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    if (this.#isSettled) return;
    this.#chunks.push(chunk);
    this.#byteCount += chunk.length;
    this.limiter.onChunk(controller, chunk.length, this.#byteCount);
    if (this.#byteCount > MAX_RESPONSE_BYTES)
      this.#fail("InvalidResponse", `Response body exceeds the limit of ${MAX_RESPONSE_BYTES} bytes`);
  }

  onResponseEnd(): void {
    if (!this.#settle()) return;
    const response = { status: this.#status, headers: this.#headers, text: Buffer.concat(this.#chunks).toString() };
    // undici frees the connection in an immediate that it sets next. An earlier request would open a new connection.
    void Promise.resolve().then(() => setImmediate(this.resolve, response));
  }

  onResponseError(_controller: unknown, error: Error): void {
    if (this.#settle()) this.reject(new TransportError(error, this.#controller !== undefined));
  }

  #fail(code: string, message: string): void {
    if (this.#isSettled) return;
    const error = Object.assign(new Error(message), { code });
    this.#abortReason = error;
    this.onResponseError(undefined, error);
    this.#controller?.abort(error);
  }

  #settle(): boolean {
    if (this.#isSettled) return false;
    this.#isSettled = true;
    this.#cancelTimeout();
    if (this.#controller) this.limiter.onEnd(this.#controller, this.#byteCount);
    this.#abortGroup?.delete(this);
    return true;
  }
}
