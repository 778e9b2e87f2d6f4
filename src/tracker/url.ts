import { resolve } from "node:path";
import { createOptionError } from "../util/options.js";

/** A file's path becomes absolute, so that the URL still names it in a process with another working directory. */
export function parseTrackerUrl(url: string): { scheme: string; location: string } {
  const [, scheme, location] = /^(sqlite|dynamodb):(?:\/\/)?(.+)$/s.exec(typeof url === "string" ? url : "") ?? [];
  // The value is omitted, because the URL of another database can hold a password.
  if (!scheme || !location)
    throw createOptionError({ option: "tracker", rule: "must be sqlite:FILE or dynamodb:TABLE" });
  return { scheme, location: scheme === "sqlite" && location !== ":memory:" ? resolve(location) : location };
}
