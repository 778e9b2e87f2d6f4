import type { ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import type { JobStatus } from "../../tracker/statuses.js";
import type { Tracker } from "../../tracker/tracker.js";
import { requireTracker } from "./handlers.js";

/** Streams the CSV report of the set `name` in `query`, with only the jobs of its `status` if it has one. */
export async function sendReport(
  tracker: Tracker | undefined,
  query: URLSearchParams,
  response: ServerResponse,
): Promise<void> {
  const name = query.get("name") ?? "";
  // `createReport` validates it.
  const status = (query.get("status") ?? undefined) as JobStatus | undefined;
  const jobSet = requireTracker(tracker).getJobSet(name);
  const chunks = jobSet.createReport({ status });
  // The heading and the first page, so that an unknown set or status is still an error response.
  const firstChunks = [await chunks.next(), await chunks.next()];
  const fileName = [name, status]
    .filter(Boolean)
    .join("-")
    .replace(/[^\p{L}\p{N}_-]+/gu, "_");
  response.writeHead(200, {
    "content-type": "text/csv; charset=utf-8",
    "content-disposition": `attachment; filename*=UTF-8''${encodeURIComponent(fileName)}.csv`,
  });
  for (const { value } of firstChunks) if (value) response.write(value);
  // A failure destroys the response, so that the browser reports the download as incomplete.
  await pipeline(chunks, response);
}
