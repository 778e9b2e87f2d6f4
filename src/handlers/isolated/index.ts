import { pathToFileURL } from "node:url";
import type { AsyncHandler } from "../../job/job.js";
import { createLazyFunction } from "../../util/lazy.js";
import { assertKnownKeys, validateNumber } from "../../util/options.js";
import { resolveKillAfterMs } from "../processes/options.js";

export interface IsolatedOptions {
  /** The time that an aborted handler has to end before its process is killed. Default: 3. */
  killAfterSeconds?: number;
  /** A process that holds more memory than this after a job is replaced. Default: 1024. */
  recycleAboveMb?: number;
}

/** Runs a module's default export in a pool of child processes, one for each running job. Takes a URL or a path. */
export function isolated<T>(moduleUrl: URL | string, options: IsolatedOptions = {}): AsyncHandler<T> {
  if (!(moduleUrl instanceof URL) && (typeof moduleUrl !== "string" || !moduleUrl)) {
    throw new TypeError('isolated takes the URL or path of a module, such as new URL("./encode.js", import.meta.url)');
  }
  assertKnownKeys("isolated option", options, ["killAfterSeconds", "recycleAboveMb"]);
  const isPath = typeof moduleUrl === "string" && !moduleUrl.startsWith("file:");
  const settings = {
    moduleUrl: String(isPath ? pathToFileURL(moduleUrl) : moduleUrl),
    killAfterMs: resolveKillAfterMs(options),
    recycleAboveBytes: validateNumber("recycleAboveMb", options.recycleAboveMb ?? 1024, 0, Infinity) * 2 ** 20,
  };
  return createLazyFunction(async () => (await import("./pool.js")).createIsolatedHandler(settings));
}
