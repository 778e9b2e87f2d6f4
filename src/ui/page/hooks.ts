import { useEffect, useRef, useState } from "preact/hooks";
import type { ApiInput, ApiMethod, ApiResults, Progress } from "../protocol.js";
import { ConnectionLostError, callApi, type RequestOptions } from "./api.js";

const RETRY_DELAY_MS = 2000;
const SLOW_RESPONSE_MS = 4000;

export interface QueryState<T> {
  /** The latest result. Retained after an error, and while a request for a new input is pending. */
  data?: T;
  /** The epoch time at which `data` arrived. */
  receivedAtMs?: number;
  error?: Error;
  isSlow?: boolean;
  /** Whether `data` is for an earlier input. */
  isStale: boolean;
  refresh(): void;
}

interface QueryOptions<T> {
  /** Returns the delay before the next request, or undefined to stop polling. */
  getRefreshMs?(result: T): number | undefined;
  /** Delays the first request, so that typing does not send one per keystroke. */
  debounceMs?: number;
  /** Changing it triggers a new request. */
  version?: number;
}

/** Calls `method` when `input` changes, after a failure and after each `getRefreshMs` delay, but not while `document.hidden`. */
export function useQuery<Method extends ApiMethod>(
  method: Method,
  input: ApiInput<Method>,
  { getRefreshMs, debounceMs = 0, version }: QueryOptions<ApiResults[Method]> = {},
): QueryState<ApiResults[Method]> {
  const key = JSON.stringify([method, input, version]);
  const [state, setState] = useState<Omit<QueryState<ApiResults[Method]>, "isStale" | "refresh"> & { key?: string }>(
    {},
  );
  const [refreshCount, setRefreshCount] = useState(0);

  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    const runPollLoop = async (): Promise<void> => {
      for (let waitMs: number | undefined = debounceMs; waitMs !== undefined;) {
        if (waitMs > 0) await new Promise((resolve) => setTimeout(resolve, waitMs));
        await waitUntilVisible(signal);
        if (signal.aborted) return;
        const slowTimer = setTimeout(() => setState((previous) => ({ ...previous, isSlow: true })), SLOW_RESPONSE_MS);
        try {
          const data = await callApi(method, input, { signal });
          if (!signal.aborted) setState({ data, key, receivedAtMs: Date.now() });
          waitMs = getRefreshMs?.(data);
        } catch (error) {
          if (!signal.aborted) setState((previous) => ({ ...previous, error: error as Error, isSlow: false }));
          waitMs = RETRY_DELAY_MS;
        }
        clearTimeout(slowTimer);
      }
    };
    void runPollLoop();
    return () => controller.abort();
  }, [key, refreshCount]);

  return { ...state, isStale: state.key !== key, refresh: () => setRefreshCount((count) => count + 1) };
}

async function waitUntilVisible(signal: AbortSignal): Promise<void> {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true, signal }));
  }
}

/** Returns the epoch time, and renders the component again each second. */
export function useCurrentTimeMs(): number {
  const [nowMs, setNowMs] = useState(Date.now());
  useEffect(() => {
    const timer = setInterval(() => setNowMs(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  return nowMs;
}

export interface Task {
  /** Defined while the request is pending. */
  progress: Progress | undefined;
  /** True from `stop` until the server's final response line. */
  isStopping: boolean;
  /** Rejects with `CancellationError` after `stop`. The server's warnings are appended to `warnings`. */
  run<T>(sendRequest: (options: RequestOptions) => Promise<T>, warnings: string[]): Promise<T>;
  stop(): void;
}

/** Tracks a long-running, cancellable request, and aborts it when the component unmounts. */
export function useTask(): Task {
  const [progress, setProgress] = useState<Progress>();
  const [isStopping, setIsStopping] = useState(false);
  const activeTask = useRef<{ taskId: string; connection: AbortController } | undefined>(undefined);
  useEffect(() => () => activeTask.current?.connection.abort(), []);
  return {
    progress,
    isStopping,
    stop() {
      if (!activeTask.current || isStopping) return;
      const { taskId, connection } = activeTask.current;
      setIsStopping(true);
      // Aborting the connection also cancels the task, but loses the partial count.
      callApi("cancelTask", { targetTaskId: taskId }).catch(() => connection.abort(new ConnectionLostError()));
    },
    run(sendRequest, warnings) {
      const taskId = crypto.randomUUID();
      const connection = new AbortController();
      activeTask.current = { taskId, connection };
      setProgress({ processedCount: 0, scannedCount: 0 });
      const onWarning = (warning: string): void => void warnings.push(warning);
      return sendRequest({ signal: connection.signal, taskId, onProgress: setProgress, onWarning }).finally(() => {
        activeTask.current = undefined;
        setProgress(undefined);
        setIsStopping(false);
      });
    },
  };
}
