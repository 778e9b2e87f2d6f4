import { type Clock, systemClock } from "../util/clock.js";
import { InFlightCounter } from "../util/in-flight-counter.js";
import { type Log, type Logger, STDERR_LOG } from "../util/log.js";
import { assertKnownKeys, validateEnum, validateNumber } from "../util/options.js";
import type { Action, FailedEntry, Input, Output, Protocol, ProtocolName } from "./api.js";
import { assertMd5Available } from "./checksums.js";
import { CredentialCache, type CredentialProvider, type Credentials, getRemainingMs } from "./config/credentials.js";
import { EndpointResolver, type Target } from "./config/endpoint-resolver.js";
import { SharedConfig } from "./config/shared-config.js";
import { isRetryable, normalizeErrorCode } from "./error-codes.js";
import { createClosedError, SqsError } from "./errors.js";
import { Connections } from "./http/connections.js";
import type { AnyDispatcher } from "./http/custom-dispatcher.js";
import { getRetryAfterMs, type HttpResponse, sendRequest, type TransportError } from "./http/request.js";
import { createSignedPoll, createSignedRequest } from "./http/sign.js";
import { resolveRequestTrace, TRACE_HEADER } from "./lambda-trace.js";
import { parseErrorResponse } from "./protocols/error-response.js";
import { jsonProtocol } from "./protocols/json.js";
import { validateResponse } from "./protocols/validate-response.js";
import { createInvalidResponseError, createRequestError, type RequestContext } from "./request-error.js";
import { type RetryOptions, RetryPolicy } from "./retry.js";
import { loadSdkLocation, type SdkClient, validateSdkClient } from "./sdk/sdk-client.js";
import type { SdkTransport } from "./sdk/sdk-transport.js";

export interface SqsOptions {
  /** Default: `AWS_REGION`, `AWS_DEFAULT_REGION`, the profile, then EC2 metadata. A queue URL or ARN overrides it. */
  region?: string | undefined;
  /** Default: `AWS_ENDPOINT_URL_SQS`, `AWS_ENDPOINT_URL`, the profile, then the regional endpoint. */
  endpoint?: string | undefined;
  /** Default: `AWS_PROFILE`. */
  profile?: string | undefined;
  /** Default: keys in the environment, then the AWS SDK's chain. */
  credentials?: Credentials | CredentialProvider;
  /** Default "json". Older SQS-compatible servers support only "query". */
  protocol?: ProtocolName;
  retry?: RetryOptions;
  /** The timeout of one attempt, in addition to a long poll's wait time. Default 15,000. */
  timeoutMs?: number;
  /** False skips the MD5 checks, for hosts where MD5 is disabled. */
  checksums?: boolean;
  /** A dispatcher from undici 7 or 8, to replace the built-in connection pools. The caller must close it. */
  dispatcher?: AnyDispatcher;
  /** The application's `SQSClient`, through which every request is then sent. The caller must destroy it. */
  sdkClient?: SdkClient | undefined;
  /** Such as pino. It is also the default of this client's workers. Default: warnings and errors go to standard error. */
  logger?: Logger | undefined;
  /** For tests: the source of time for this client and its workers. */
  clock?: Clock;
}

export interface CallOptions {
  signal?: AbortSignal | undefined;
  timeoutMs?: number;
  /** Called when the request no longer waits for credentials or a connection. */
  onSend?: () => void;
  /** Called on success with the server's time, rounded down to the second. */
  onServerTime?: (epochMs: number) => void;
}

/** SQS allows 15 minutes of skew, so a smaller difference is never the cause of an error. */
const MIN_CORRECTED_SKEW_MS = 240_000;
/** Polls, deletes and heartbeats serve many jobs, so they do not belong to whichever span is active. */
const UNTRACED_ACTION = /^(Receive|Delete|Change)Message/;

/** Sends signed requests to SQS. Every failure is an `SqsError`. */
export class Client {
  readonly clock: Clock;
  readonly log: Log;
  readonly endpointResolver: EndpointResolver;
  readonly retry: RetryPolicy;
  readonly timeoutMs: number;
  readonly checksums: boolean;
  /** The sends, deletes and visibility changes that `close` waits for. */
  readonly inFlightOperations = new InFlightCounter();
  /** Called when a batch is sent. `outcomes` resolves to a message ID or an error for each entry. */
  readonly sendListeners = new Set<(queueName: string, outcomes: Promise<readonly unknown[]>) => void>();
  /** Incremented when this client changes a queue's attributes, to invalidate the cached ones. */
  attributesVersion = 0;
  readonly #protocolName: ProtocolName;
  readonly #connections: Connections;
  readonly #credentials: CredentialCache;
  readonly #sdkClient: SdkClient | undefined;
  #sdkTransport: Promise<SdkTransport> | undefined;
  #protocol: Protocol | undefined;
  #region: string | undefined;
  #skewMs = 0;
  #lastHeaders: HttpResponse["headers"] | undefined;
  #lastResponseAtMs = 0;
  #isClosed = false;

  constructor(options: SqsOptions) {
    // biome-ignore format: one list
    assertKnownKeys("Sqs option", options, ["region", "endpoint", "profile", "credentials", "protocol", "retry", "timeoutMs", "checksums", "dispatcher", "sdkClient", "logger", "clock"]);
    const { sdkClient } = options;
    if (sdkClient !== undefined) validateSdkClient(sdkClient, options);
    this.#sdkClient = sdkClient;
    const config = new SharedConfig(options.profile);
    this.clock = options.clock ?? systemClock;
    this.log = STDERR_LOG.withLogger(options.logger);
    this.timeoutMs = validateNumber("timeoutMs", options.timeoutMs ?? 15_000, 1, 3_600_000);
    // The SDK verifies bodies itself, and a mock supplies no digests.
    this.checksums = options.checksums ?? !sdkClient;
    if (this.checksums) assertMd5Available();
    this.retry = new RetryPolicy(options.retry ?? {}, config, this.clock);
    this.#protocolName = validateEnum("protocol", options.protocol ?? "json", ["json", "query"]);
    this.#protocol = this.#protocolName === "json" ? jsonProtocol : undefined;
    this.#connections = new Connections(options.dispatcher, config);
    const loadLocation = sdkClient && (() => loadSdkLocation(sdkClient));
    this.endpointResolver = new EndpointResolver(options, config, this.#connections, this.clock, loadLocation);
    const provider = this.#createCredentialProvider(options.credentials, config.profileName);
    this.#credentials = new CredentialCache(provider, this.clock);
  }

  /** Calls `action`, with retries. */
  async call<A extends Action>(target: Target, action: A, input: Input<A>, options?: CallOptions): Promise<Output<A>> {
    let maybeApplied = false;
    for (let attempts = 1; ; attempts++) {
      try {
        return await this.attempt(target, action, input, options);
      } catch (error) {
        if (!(error instanceof SqsError)) throw error;
        maybeApplied ||= error.maybeApplied;
        if (await this.retry.waitForRetry(error, attempts, options?.signal)) continue;
        if (!error.retryable || !options?.signal?.aborted) throw Object.assign(error, { attempts, maybeApplied });
        throw new SqsError(`${action} was aborted.`, { code: "Aborted", cause: error, attempts, maybeApplied });
      }
    }
  }

  /** Calls `action` once, with a new signature. For callers that implement their own retries. */
  async attempt<A extends Action>(
    target: Target,
    action: A,
    input: Input<A>,
    { signal, timeoutMs = this.timeoutMs, onSend, onServerTime }: CallOptions = {},
  ): Promise<Output<A>> {
    if (this.#sdkClient)
      return this.#attemptWithSdk(target, action, input, { signal, timeoutMs, onSend, onServerTime });
    const { route } = target;
    this.#region = route.region;
    this.#protocol ??= (await import("./protocols/query.js")).queryProtocol;
    const credentials = await this.#credentials.get(this.clock.epochMs() + this.#skewMs);
    if (this.#isClosed) throw createClosedError();

    const context = { action, target, protocol: this.#protocolName, credentials };
    const skewMs = this.#skewMs;
    const traceHeader = action === "SendMessageBatch" && resolveRequestTrace(input);
    const encoded = this.#protocol.encode(action, { QueueUrl: target.queueUrl, ...input });
    if (traceHeader) encoded.headers[TRACE_HEADER] = traceHeader;
    const sign = action === "ReceiveMessage" ? createSignedPoll : createSignedRequest;
    const request = sign(route, encoded, credentials, this.clock.epochMs() + skewMs);

    let response: HttpResponse;
    try {
      const isUntraced = UNTRACED_ACTION.test(action);
      response = await sendRequest(route.dispatcher, request, {
        clock: this.clock,
        timeoutMs,
        signal,
        isUntraced,
        onSend,
      });
    } catch (error) {
      const { code, message, maybeDelivered: maybeApplied, cause } = error as TransportError;
      throw createRequestError(context, message, { code, retryable: isRetryable(code), maybeApplied, cause });
    }
    if (response.status !== 200) throw await this.#handleErrorResponse(context, skewMs, response);
    const protocol = this.#protocol;
    return this.#handleResponse(context, response, () => protocol.decode(action, response.text), onServerTime);
  }

  /** Creates the error for a batch entry that SQS rejected or, if `entry` is undefined, omitted from the response. */
  createEntryError(target: Target, action: Action, entry: FailedEntry | undefined): SqsError {
    const context = { action, target, protocol: this.#sdkClient ? undefined : this.#protocolName };
    if (!entry) return createInvalidResponseError(context, "The batch response omits this entry");
    const code = normalizeErrorCode(String(entry.Code));
    const retryable = !entry.SenderFault || isRetryable(code);
    return createRequestError(context, entry.Message ?? "", { code, status: 200, retryable });
  }

  get hasSdkClient(): boolean {
    return this.#sdkClient !== undefined;
  }

  get hasResponded(): boolean {
    return this.#lastHeaders !== undefined;
  }

  /** Returns the local time, or SQS's time according to the last response if that is later. */
  getLatestEpochMs(): number {
    const elapsedMs = this.clock.monotonicMs() - this.#lastResponseAtMs;
    return Math.max(this.clock.epochMs(), getServerTimeMs({ headers: this.#lastHeaders ?? {} }) + elapsedMs || 0);
  }

  async close(): Promise<void> {
    await this.inFlightOperations.waitUntilIdle();
    this.#isClosed = true;
    (await this.#sdkTransport)?.close();
    await this.#connections.close();
  }

  async #attemptWithSdk<A extends Action>(
    target: Target,
    action: A,
    input: Input<A>,
    { signal, timeoutMs, onSend, onServerTime }: CallOptions & { timeoutMs: number },
  ): Promise<Output<A>> {
    if (this.#isClosed) throw createClosedError();
    this.#sdkTransport ??= import("./sdk/sdk-transport.js").then(
      ({ SdkTransport }) => new SdkTransport(this.#sdkClient as SdkClient, this.clock, this.checksums),
    );
    const context = { action, target };
    const sdkInput = target.queueUrl ? { QueueUrl: target.queueUrl, ...input } : input;
    onSend?.();
    const options = { signal, timeoutMs, isUntraced: UNTRACED_ACTION.test(action) };
    const response = await (await this.#sdkTransport).send(context, sdkInput, options);
    return this.#handleResponse(context, response, () => response.output, onServerTime);
  }

  #handleResponse<A extends Action>(
    context: RequestContext,
    response: Pick<HttpResponse, "headers">,
    decode: () => object,
    onServerTime: CallOptions["onServerTime"],
  ): Output<A> {
    this.retry.recordSuccess();
    this.#recordResponse(response);
    onServerTime?.(getServerTimeMs(response) || this.clock.epochMs());
    try {
      const output = decode();
      validateResponse(context.action, output);
      return output as Output<A>;
    } catch {
      throw createInvalidResponseError(context, "The response body is not a valid result", getRequestId(response));
    }
  }

  async #handleErrorResponse(
    context: RequestContext & { credentials: Credentials },
    signedSkewMs: number,
    response: HttpResponse,
  ) {
    const { credentials } = context;
    const { status, headers } = response;
    this.#recordResponse(response);
    const skewMs = getServerTimeMs(response) - this.clock.epochMs();
    const { code, text, requestId = getRequestId(response) } = await parseErrorResponse(response);
    let retryable = isRetryable(code, status);
    if (Math.abs(skewMs - signedSkewMs) >= MIN_CORRECTED_SKEW_MS && /Signature|RequestExpired|Skew/.test(code)) {
      this.#skewMs = skewMs;
      retryable = true;
    }
    const isPastExpiry = getRemainingMs(credentials, this.clock.epochMs() + this.#skewMs) <= 0;
    if (code === "ExpiredTokenException" || (code === "UnrecognizedClientException" && isPastExpiry)) {
      retryable = await this.#credentials.replace(credentials);
    }
    const retryAfterMs = getRetryAfterMs(headers);
    const maybeApplied = status >= 500;
    return createRequestError(context, text, { code, status, requestId, retryable, retryAfterMs, maybeApplied });
  }

  #recordResponse({ headers }: Pick<HttpResponse, "headers">): void {
    this.#lastHeaders = headers;
    this.#lastResponseAtMs = this.clock.monotonicMs();
  }

  #createCredentialProvider(credentials: SqsOptions["credentials"], profile: string | undefined): CredentialProvider {
    if (credentials) return typeof credentials === "function" ? credentials : () => credentials;
    return async () => {
      const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = process.env;
      if (!profile && accessKeyId && secretAccessKey) {
        return { accessKeyId, secretAccessKey, sessionToken: process.env.AWS_SESSION_TOKEN };
      }
      const { loadChainCredentials } = await import("./config/credential-chain.js");
      return loadChainCredentials(this.#connections, profile, this.#region);
    };
  }
}

/** Returns NaN if the response has no Date header. */
function getServerTimeMs({ headers }: Pick<HttpResponse, "headers">): number {
  return Date.parse(String(headers.date));
}

function getRequestId({ headers }: Pick<HttpResponse, "headers">): string | undefined {
  return headers["x-amzn-requestid"]?.toString();
}
