import { EventEmitter } from "node:events";
import type { Dispatcher } from "undici";
import { createOptionError } from "../../util/options.js";
import { areTimersFake } from "../../util/timers.js";
import type { Transport } from "./request.js";

/** A dispatcher of undici 7 or 8, whose types are not assignable to each other. */
export interface AnyDispatcher {
  dispatch(options: never, handler: never): boolean;
}

export function createCustomTransport(dispatcher: AnyDispatcher): Transport {
  // The errors omit the value, which may contain a proxy password or a private key.
  const reject = (detail: string): never => {
    throw createOptionError({ option: "dispatcher", rule: `must be from undici 7 or 8, ${detail}` }, TypeError);
  };
  if (typeof dispatcher.dispatch !== "function") reject("such as its Agent or ProxyAgent");
  if (isLegacyDispatcher(dispatcher)) reject("got one from undici 6 or earlier");
  // `reset` closes the connection after the response: see `ConnectionPool`.
  return {
    dispatch: (request, handler) =>
      (dispatcher as Dispatcher).dispatch(areTimersFake() ? { ...request, reset: true } : request, handler),
  };
}

/** A dispatcher has no version field. undici 5 lacks `compose`, and only in undici 6 does it return this class. */
function isLegacyDispatcher(dispatcher: AnyDispatcher & { compose?(): object }): boolean {
  if (!dispatcher.compose) return dispatcher instanceof EventEmitter;
  return dispatcher.compose().constructor.name === "ComposedDispatcher";
}
