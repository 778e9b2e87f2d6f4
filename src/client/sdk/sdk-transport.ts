import type * as sqs from "@aws-sdk/client-sqs";
import { type Clock, withDeadline } from "../../util/clock.js";
import { registerSecrets } from "../../util/redact.js";
import { getErrorMessage } from "../../util/text.js";
import { yieldToEventLoop } from "../../util/timers.js";
import type { Action } from "../api.js";
import { type Credentials, createCredentialsError } from "../config/credentials.js";
import { getErrorCode, isRetryable, normalizeErrorCode } from "../error-codes.js";
import { createClosedError, SqsError } from "../errors.js";
import { getRetryAfterMs, type HttpResponse } from "../http/request.js";
import { isLambda, resolveRequestTrace, TRACE_HEADER } from "../lambda-trace.js";
import { createRequestError, type RequestContext } from "../request-error.js";
import {
  addMissingDigests,
  convertAttributeDigests,
  fromSdkOutput,
  type SdkInput,
  type SdkOutput,
  toSdkInput,
} from "./convert.js";
import { reservePollSocket } from "./poll-sockets.js";
import type { SdkClient } from "./sdk-client.js";
import { StubValidator } from "./stub-validator.js";
import { restoreTraceAttributes, runInRequestContext } from "./tracing.js";

/** What was observed of one request. A mock of `send` runs no middleware, and leaves it empty. */
interface Exchange {
  /** The input after all middleware. */
  sentInput?: SdkInput;
  response?: { statusCode: number; headers: HttpResponse["headers"] };
}

type SdkRequest = { headers: Record<string, string> };
type SmithyContext = { selectedHttpAuthScheme?: { identity?: Partial<Credentials> } };

interface AttemptOptions {
  timeoutMs: number;
  signal: AbortSignal | undefined;
  isUntraced: boolean;
}

/** Sends single attempts through the application's `SQSClient`. Every failure is an `SqsError`. */
export class SdkTransport {
  readonly #openRequests = new Set<AbortController>();
  readonly #stubValidator = new StubValidator();
  #hasSucceeded = false;
  #isClosed = false;

  constructor(
    private readonly sdkClient: SdkClient,
    private readonly clock: Clock,
    private readonly verifiesChecksums: boolean,
  ) {}

  async send(
    context: RequestContext,
    input: object,
    { timeoutMs, signal, isUntraced }: AttemptOptions,
  ): Promise<{ output: object; headers: HttpResponse["headers"] }> {
    const exchange: Exchange = {};
    const command = await createCommand(context.action, input, exchange);
    if (this.#isClosed) throw createClosedError();
    const controller = new AbortController();
    const abortSignal = signal ? AbortSignal.any([signal, controller.signal]) : controller.signal;
    let isPending = true;
    const callSdk = (): unknown => this.sdkClient.send(command as never, { abortSignal } as never);
    const sendCommand = (): Promise<unknown> =>
      Promise.try(() => runInRequestContext(input, isUntraced, callSdk)).finally(() => {
        isPending = false;
      });
    this.#openRequests.add(controller);
    const releaseSocket = context.action === "ReceiveMessage" ? reservePollSocket(this.sdkClient) : undefined;
    let output: SdkOutput | undefined;
    try {
      output = (await withDeadline(this.clock, timeoutMs, sendCommand, abortSignal)) as SdkOutput | undefined;
    } catch (error) {
      if (!isPending) throw await this.#convertError(context, error, exchange);
      const code = this.#isClosed ? "ClientClosed" : signal?.aborted ? "Aborted" : "RequestTimeout";
      controller.abort();
      const text = code === "RequestTimeout" ? `Timed out after ${timeoutMs} ms` : "The request was aborted";
      throw createRequestError(context, text, { code, retryable: isRetryable(code), maybeApplied: true });
    } finally {
      this.#openRequests.delete(controller);
      releaseSocket?.();
      // A mock settles without I/O, so a worker's loop would otherwise starve timers and signals.
      await yieldToEventLoop();
    }
    this.#hasSucceeded = true;
    const { sentInput, response } = exchange;
    if (!sentInput) this.#stubValidator.validate(context, output);
    else if (this.verifiesChecksums && output) convertAttributeDigests(input, sentInput, output);
    return { output: fromSdkOutput(output), headers: response?.headers ?? {} };
  }

  /** Aborts the open requests. The application destroys its `SQSClient`. */
  close(): void {
    this.#isClosed = true;
    for (const controller of this.#openRequests) controller.abort();
  }

  /** The SDK's error is not kept as `cause`, because it references the response, which can quote the session token. */
  async #convertError(context: RequestContext, error: unknown, { sentInput, response }: Exchange): Promise<SqsError> {
    const { name, $fault, $metadata = {} } = Object(error) as Partial<sqs.SQSServiceException>;
    if (name?.endsWith("ProviderError")) return this.#convertCredentialsError(error);
    const status = response?.statusCode ?? $metadata.httpStatusCode;
    const code = classifyError(error, status);
    const isServerError = status === undefined ? $fault === "server" : status >= 500;
    const isTransient = isRetryable(code, status ?? (isServerError ? 500 : 0)) || "clockSkewCorrected" in $metadata;
    const wasSent = sentInput !== undefined && !UNSENT_CODES.includes(code);
    return createRequestError(context, getErrorMessage(error), {
      code,
      // A status of 200 would mean that only one entry of a batch failed.
      status: status === 200 ? undefined : status,
      requestId: $metadata.requestId,
      // SQS has stored a corrupted send, so only a receive is repeated.
      retryable: isTransient || (code === "ChecksumMismatch" && context.action === "ReceiveMessage"),
      retryAfterMs: response && getRetryAfterMs(response.headers),
      maybeApplied: isServerError || (wasSent && (status ?? 200) === 200),
    });
  }

  async #convertCredentialsError(error: unknown): Promise<SqsError> {
    const { diagnoseChainError } = await import("../config/credential-chain.js");
    return createCredentialsError(await diagnoseChainError(error), this.#hasSucceeded);
  }
}

/** These errors occur before a connection exists. */
const UNSENT_CODES = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "NetConnectNotAllowedError"];

function classifyError(error: unknown, status: number | undefined): string {
  if (getErrorMessage(error).startsWith("Invalid MD5 checksum")) return "ChecksumMismatch";
  const code = getErrorCode(error);
  if (code === "TimeoutError") return "RequestTimeout";
  if (!/^(Unknown|(Syntax|Type)?Error)$/.test(code)) return normalizeErrorCode(code);
  return status === undefined ? "ClientError" : status === 200 ? "InvalidResponse" : `Http${status}`;
}

/** The middleware is added to the command alone, so the application's other calls are unaffected. */
async function createCommand(action: Action, input: object, exchange: Exchange): Promise<object> {
  const traceHeader = resolveRequestTrace(input);
  const Command = (await loadSdk())[`${action}Command`] as typeof sqs.ListQueuesCommand;
  const command = new Command(toSdkInput(input) as object);
  // An instrumentation modifies the input before any middleware runs.
  command.middlewareStack.add(
    (next) => (args) => {
      if (action === "SendMessageBatch") restoreTraceAttributes(input, args.input as SdkInput);
      return next(args);
    },
    { step: "initialize", priority: "high" },
  );
  // Replaces the SDK's retries, which would multiply with the caller's.
  command.middlewareStack.add(
    (next) => async (args) => {
      const { headers } = args.request as SdkRequest;
      if (action === "SendMessageBatch" && isLambda()) replaceTraceHeader(headers, traceHeader);
      const result = await next(args);
      addMissingDigests(args.input as SdkInput, result.output as SdkOutput);
      return result;
    },
    { name: "retryMiddleware", step: "finalizeRequest", priority: "high", override: true },
  );
  command.middlewareStack.add(
    (next, context) => async (args) => {
      exchange.sentInput = args.input as SdkInput;
      // The credentials that signed this request.
      const { identity } = (context.__smithy_context as SmithyContext | undefined)?.selectedHttpAuthScheme ?? {};
      registerSecrets(identity?.sessionToken, identity?.secretAccessKey, identity?.accessKeyId);
      const result = await next(args);
      exchange.response = result.response as Exchange["response"];
      return result;
    },
    { step: "deserialize", priority: "low" },
  );
  return command;
}

/** The SDK adds the current invocation's header to every request, including a requeue or another invocation's batch. */
function replaceTraceHeader(headers: Record<string, string>, traceHeader: string | undefined): void {
  for (const name of Object.keys(headers)) if (name.toLowerCase() === TRACE_HEADER) delete headers[name];
  if (traceHeader) headers[TRACE_HEADER] = traceHeader;
}

async function loadSdk(): Promise<typeof sqs> {
  // Inside `try`, so that a bundler accepts an application that has not installed this optional peer.
  try {
    return await import("@aws-sdk/client-sqs");
  } catch (cause) {
    const message = "sdkClient needs @aws-sdk/client-sqs, which could not be loaded. Install it beside sqs-crew.";
    throw new SqsError(message, { code: "ClientError", cause });
  }
}
