import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { onTestFinished } from "vitest";

/**
 * A clock that advances to its next timer whenever the network is idle, so a test over real HTTP can span hours. The
 * network is idle when every open undici request is pending in a server of this process. The clock does not wait for
 * other I/O, such as a file or a child process.
 */
export function createVirtualClock(registerCleanup = onTestFinished) {
  const startEpochMs = Date.now();
  const timers = [];
  const openRequests = new Set();
  const pendingResponses = new Set();
  let nowMs = 0;
  let isRunning = false;
  let isFinished = false;

  const channels = {
    "undici:request:create": ({ request }) => openRequests.add(request),
    "undici:request:trailers": ({ request }) => openRequests.delete(request),
    "undici:request:error": ({ request }) => openRequests.delete(request),
    "http.server.request.start": ({ response }) => pendingResponses.add(response),
  };
  for (const [name, listener] of Object.entries(channels)) subscribe(name, listener);
  registerCleanup(() => {
    isFinished = true;
    for (const [name, listener] of Object.entries(channels)) unsubscribe(name, listener);
  });

  function isNetworkIdle() {
    for (const response of pendingResponses) {
      if (response.writableEnded || response.req.socket.destroyed) pendingResponses.delete(response);
      else if (!response.req.complete) return false;
    }
    return openRequests.size === pendingResponses.size;
  }

  async function runTimers() {
    isRunning = true;
    while (timers.length > 0 && !isFinished) {
      // Several ticks, because responses, batchers and pollers each wait for a setImmediate.
      for (
        let idleTickCount = 0;
        idleTickCount < 5 && !isFinished;
        idleTickCount = isNetworkIdle() ? idleTickCount + 1 : 0
      )
        await yieldToEventLoop();
      nowMs = Math.max(nowMs, timers[0]?.atMs ?? 0);
      while (timers[0]?.atMs <= nowMs) timers.shift().callback();
    }
    isRunning = false;
  }

  const clock = {
    monotonicMs: () => nowMs,
    epochMs: () => startEpochMs + Math.floor(nowMs),
    after(ms, callback) {
      const timer = { atMs: nowMs + Math.max(ms, 1), callback };
      timers.splice(timers.findLastIndex((other) => other.atMs <= timer.atMs) + 1, 0, timer);
      if (!isRunning) void runTimers();
      return () => {
        if (timers.includes(timer)) timers.splice(timers.indexOf(timer), 1);
      };
    },
    /** Resolves after `seconds` of virtual time. */
    advanceSeconds: (seconds) => new Promise((resolve) => clock.after(seconds * 1000, resolve)),
    /** Advances the time without running any timer, as a blocked event loop does. */
    blockEventLoop(seconds) {
      nowMs += seconds * 1000;
    },
    getPendingTimerCount: () => timers.length,
  };
  return clock;
}
