import { randomUUID } from "node:crypto";
import { addAbortListener, once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { createRequire } from "node:module";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { SqsError } from "../client/errors.js";
import { PartialResultError } from "../queue/scan/partial-result-error.js";
import type { Sqs } from "../queue/sqs.js";
import { TrackerError } from "../tracker/errors.js";
import type { Tracker } from "../tracker/tracker.js";
import { InFlightCounter } from "../util/in-flight-counter.js";
import { validateInteger } from "../util/options.js";
import { getErrorMessage } from "../util/text.js";
import { CancellationRegistry } from "./cancellation-registry.js";
import { CancellationError, HttpError } from "./errors.js";
import { authorizeRequest, createToken, readJsonBody } from "./guards.js";
import { sendReport } from "./job-sets/report.js";
import type { ApiInput, ApiMethod, Progress, ResponseLine } from "./protocol.js";

export interface UiOptions {
  /** The port on 127.0.0.1. The default, 0, selects a free one. */
  port?: number | undefined;
  readOnly?: boolean | undefined;
  /** The URLs of workers' health ports. */
  workers?: readonly string[] | undefined;
  /** The source of the job sets and the registered workers. The caller closes it. */
  tracker?: Tracker | undefined;
  /** Called with the partial result of each redrive or flush that `close` cancels. */
  onInterrupted?: ((summary: string) => void) | undefined;
}

export interface Ui {
  /** Contains the access token, so it grants the use of the server's credentials. */
  readonly url: string;
  /** Cancels pending requests, and resolves when they have released their messages. */
  close(): Promise<void>;
}

const HOST = "127.0.0.1";
const ASSETS = {
  "/": ["index.html", "text/html; charset=utf-8"],
  "/page.js": ["page.js", "text/javascript; charset=utf-8"],
  "/page.css": ["page.css", "text/css; charset=utf-8"],
  "/icon.svg": ["icon.svg", "image/svg+xml"],
} as const;
const SECURITY_HEADERS = new Headers({
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "cache-control": "no-store",
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  // The URL contains the token. With no-referrer, a browser may send `Origin: null` on same-origin requests.
  "referrer-policy": "same-origin",
  "x-content-type-options": "nosniff",
});
/** `close` waits only for these methods, which change messages or jobs. */
const AWAITED_METHODS: readonly ApiMethod[] = [
  "loadMessages",
  "sendMessage",
  "redriveMessages",
  "deleteMessages",
  "cancelJobs",
  "retryJobs",
];

/** Serves the page and its API. Sends no request to SQS before the page's first API request. */
export async function startUi(sqs: Sqs, options: UiOptions = {}): Promise<Ui> {
  const port = validateInteger("port", options.port ?? 0, 0, 65_535);
  // Imported lazily: they load zod, and the CLI imports this module for --help too.
  const [{ createHandlers }, { parseInput }] = await Promise.all([import("./handlers.js"), import("./schemas.js")]);
  const cancellations = new CancellationRegistry();
  const handlers = await createHandlers(sqs, cancellations, options);
  const assets = await readAssets();
  const token = createToken();
  const shutdown = new AbortController();
  const awaitedTasks = new InFlightCounter();

  const runTask = async (method: ApiMethod, input: ApiInput<ApiMethod>, response: ServerResponse): Promise<void> => {
    const { taskId = randomUUID() } = input;
    const controller = cancellations.getController(taskId);
    const shutdownListener = addAbortListener(shutdown.signal, () => controller.abort(shutdown.signal.reason));
    // Abort on disconnect, so that a deletion does not continue unattended.
    response.on("close", () => controller.abort()).setHeader("content-type", "application/jsonl");
    const onProgress = (progress: Progress): void => {
      if (!response.writableNeedDrain) response.write(toJsonLine({ progress }));
    };
    // After a disconnect or a shutdown, only the terminal can show a warning.
    const onWarning = (warning: string): void => {
      if (response.destroyed || shutdown.signal.aborted) sqs.client.log.write("warn", warning);
      response.write(toJsonLine({ warning }));
    };
    try {
      shutdown.signal.throwIfAborted();
      const result = await handlers[method](input as never, { signal: controller.signal, onProgress, onWarning });
      response.end(toJsonLine({ result: result ?? null }));
    } catch (error) {
      const hasPartialResult = error instanceof CancellationError || error instanceof PartialResultError;
      if (shutdown.signal.aborted && hasPartialResult) options.onInterrupted?.(error.message);
      sendError(response, error, AWAITED_METHODS.includes(method));
    } finally {
      shutdownListener[Symbol.dispose]();
      cancellations.deleteTask(taskId);
    }
  };
  const routeRequest = async (request: IncomingMessage, response: ServerResponse): Promise<unknown> => {
    const path = authorizeRequest(request, token);
    const asset = request.method === "GET" && assets.get(path);
    if (asset) return response.writeHead(200, { "content-type": asset.type }).end(asset.content);
    if (request.method === "GET" && path === "/report")
      return sendReport(options.tracker, new URL(request.url ?? "", `http://${HOST}`).searchParams, response);
    if (path === "") return response.writeHead(302, { location: `/${token}/` }).end();
    const method = /^\/api\/(\w+)$/.exec(path)?.[1] as ApiMethod;
    if (request.method !== "POST" || !Object.hasOwn(handlers, method))
      throw new HttpError(404, `No route for ${request.method} ${path}`);
    const input = parseInput(method, await readJsonBody(request));
    const startTask = (): Promise<void> => runTask(method, input, response);
    return AWAITED_METHODS.includes(method) ? awaitedTasks.track(startTask) : startTask();
  };
  const server = createServer((request, response) => {
    routeRequest(request, response.setHeaders(SECURITY_HEADERS)).catch((error) => sendError(response, error));
  });
  await once(server.listen(port, HOST), "listening");

  return {
    url: `http://${HOST}:${(server.address() as AddressInfo).port}/${token}/`,
    async close() {
      server.close();
      shutdown.abort(new HttpError(503, "sqs-crew ui is shutting down."));
      await awaitedTasks.waitUntilIdle();
      server.closeAllConnections();
    },
  };
}

async function readAssets(): Promise<Map<string, { type: string; content: Buffer }>> {
  // Resolved by package name, because the bundler may emit this module in any directory.
  const directory = join(createRequire(import.meta.url).resolve("sqs-crew/package.json"), "../dist/page");
  const entries = Object.entries(ASSETS).map(
    async ([path, [fileName, type]]) => [path, { type, content: await readFile(join(directory, fileName)) }] as const,
  );
  return new Map(await Promise.all(entries));
}

function sendError(response: ServerResponse, error: unknown, isWrite = false): void {
  const warning =
    isWrite && error instanceof SqsError && error.maybeApplied ? " SQS may still have applied the request." : "";
  const message = getErrorMessage(error) + warning;
  const undeletedIds = error instanceof PartialResultError ? [...error.undeletedIds] : undefined;
  const isGet = response.req.method === "GET";
  const contentType = isGet ? "text/plain; charset=utf-8" : "application/jsonl";
  if (!response.headersSent) response.writeHead(getStatusCode(error), { "content-type": contentType });
  const line = error instanceof CancellationError ? { cancelled: message } : { error: message, undeletedIds };
  response.end(isGet ? `${message}\n` : toJsonLine(line));
}

function getStatusCode(error: unknown): number {
  if (error instanceof CancellationError) return 200;
  if (error instanceof HttpError) return error.status;
  if (error instanceof TrackerError) return error.code === "StoreError" ? 502 : 400;
  if (error instanceof SqsError) return error.attempts > 0 ? 502 : 400;
  return error instanceof RangeError || error instanceof TypeError ? 400 : 500;
}

function toJsonLine(line: ResponseLine<unknown>): string {
  return `${JSON.stringify(line)}\n`;
}
