import { LineSplitter } from "../../util/line-splitter.js";
import { CancellationError, UndeletedMessagesError } from "../errors.js";
import type { ApiInput, ApiMethod, ApiResults, Progress, ResponseLine } from "../protocol.js";

export interface RequestOptions {
  signal?: AbortSignal;
  /** Identifies this request to `cancelTask`. */
  taskId?: string;
  onProgress?(progress: Progress): void;
  onWarning?(warning: string): void;
}

export class ConnectionLostError extends Error {
  constructor() {
    super("Connection to sqs-crew ui lost. If it was restarted, open the new URL that it printed.");
  }
}

/** The URL is relative, so it includes the token in the page's path. */
export async function callApi<Method extends ApiMethod>(
  method: Method,
  input: ApiInput<Method>,
  { signal, taskId, onProgress, onWarning }: RequestOptions = {},
): Promise<ApiResults[Method]> {
  let lastLine: ResponseLine<ApiResults[Method]> | undefined;
  try {
    const body = JSON.stringify({ ...input, taskId });
    const response = await fetch(`api/${method}`, { method: "POST", body, signal });
    for await (const line of readLines(response)) {
      lastLine = JSON.parse(line) as ResponseLine<ApiResults[Method]>;
      if ("progress" in lastLine) onProgress?.(lastLine.progress);
      if ("warning" in lastLine) onWarning?.(lastLine.warning);
    }
  } catch {
    signal?.throwIfAborted();
  }
  if (lastLine && "result" in lastLine) return lastLine.result;
  if (lastLine && "cancelled" in lastLine) throw new CancellationError(lastLine.cancelled);
  if (!lastLine || !("error" in lastLine)) throw new ConnectionLostError();
  const { error, undeletedIds = [] } = lastLine;
  throw undeletedIds.length > 0 ? new UndeletedMessagesError(error, undeletedIds) : new Error(error);
}

async function* readLines({ body }: Response): AsyncGenerator<string> {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  const splitter = new LineSplitter();
  for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) yield* splitter.push(chunk.value);
}
