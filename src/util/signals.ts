import { hasNpmExited, wasStartedByNpm } from "./npm-parent.js";
import { clearInterval, performance, setInterval, setTimeout } from "./timers.js";

/** One Ctrl-C can arrive twice, from the terminal and from npm. One signal can also stop both npm and this process. */
const DUPLICATE_WINDOW_MS = 100;
const NPM_POLL_MS = 250;

type StopCause = NodeJS.Signals | "npmExited";

/** Subscribers share one listener per signal, because Node warns at more than 10 listeners. */
const subscribers = new Set<(cause: StopCause) => void>();
let npmPollTimer: NodeJS.Timeout | undefined;

/**
 * Calls `onFirstSignal` on SIGINT or SIGTERM and `onSecondSignal` on the next; a third gets Node's default handling.
 * If npm started the process, npm's exit counts as a first signal, never as a second. Returns an unsubscribe function.
 */
export function onStopSignals(onFirstSignal: () => void, onSecondSignal: () => void): () => void {
  let firstSignal: { cause: StopCause; atMs: number } | undefined;
  const subscriber = (cause: StopCause): void => {
    if (!firstSignal) {
      firstSignal = { cause, atMs: performance.now() };
      onFirstSignal();
      return;
    }
    const isRecent = performance.now() - firstSignal.atMs <= DUPLICATE_WINDOW_MS;
    const isDuplicate = isRecent && (cause === "SIGINT" || firstSignal.cause === "npmExited");
    if (cause === "npmExited" || isDuplicate) return;
    // Delayed, or a duplicate of this signal would kill the process.
    setTimeout(unsubscribe, DUPLICATE_WINDOW_MS).unref();
    onSecondSignal();
  };
  const unsubscribe = (): void => {
    if (subscribers.delete(subscriber) && subscribers.size === 0) stopListening();
  };
  if (subscribers.size === 0) startListening();
  subscribers.add(subscriber);
  return unsubscribe;
}

function notifySubscribers(cause: StopCause): void {
  for (const subscriber of [...subscribers]) subscriber(cause);
}

function startListening(): void {
  process.on("SIGINT", notifySubscribers).on("SIGTERM", notifySubscribers);
  // Node emits no event when a parent process exits.
  if (wasStartedByNpm)
    npmPollTimer = setInterval(() => hasNpmExited() && notifySubscribers("npmExited"), NPM_POLL_MS).unref();
}

function stopListening(): void {
  process.off("SIGINT", notifySubscribers).off("SIGTERM", notifySubscribers);
  clearInterval(npmPollTimer);
}
