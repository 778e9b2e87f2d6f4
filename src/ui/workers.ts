import { Readable } from "node:stream";
import { z } from "zod";
import { tryParseJson } from "../util/json.js";
import { createOptionError } from "../util/options.js";
import { readWithLimit } from "../util/streams.js";
import { getErrorMessage } from "../util/text.js";
import type { WorkerView } from "./protocol.js";

const TIMEOUT_MS = 2000;
const MAX_RESPONSE_BYTES = 8 * 2 ** 20;

const healthSchema = z.object({ status: z.string(), ok: z.boolean(), reason: z.string().optional() });
const jobSchema = z
  .object({ id: z.string(), queue: z.string(), receiveCount: z.number(), startedAt: z.string() })
  .extend({ progress: z.number().optional(), note: z.string().optional() })
  .transform(({ startedAt, ...job }) => ({ ...job, runningMs: Math.max(0, Date.now() - Date.parse(startedAt)) }));

/** Returns the base URL of a worker's health server. `text` may end with the path of any of its endpoints. */
export function parseWorkerUrl(text: string): string {
  const url = URL.parse(text);
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password)
    return url.origin + url.pathname.replace(/\/(healthz|jobs|metrics)?$/, "");
  // Omits the value, which may contain a password.
  throw createOptionError({ option: "worker", rule: "must be a URL such as http://127.0.0.1:8080, with no password" });
}

/** Never rejects, so that an unreachable worker does not fail the whole list. */
export async function fetchWorkerView(url: string): Promise<WorkerView> {
  try {
    const [{ ok, ...health }, jobs] = await Promise.all([
      fetchJson(`${url}/healthz`, healthSchema),
      fetchJson(`${url}/jobs`, jobSchema.array()),
    ]);
    return { url, isOk: ok, ...health, jobs };
  } catch (error) {
    const { name, cause = error } = error as Error;
    const reason = name === "TimeoutError" ? `Request timed out after ${TIMEOUT_MS} ms` : getErrorMessage(cause);
    return { url, isOk: false, reason, jobs: [] };
  }
}

async function fetchJson<T>(url: string, schema: z.ZodType<T>): Promise<T> {
  const { status, body } = await fetch(url, { redirect: "manual", signal: AbortSignal.timeout(TIMEOUT_MS) });
  // An unhealthy worker responds with 503, and the reason in the body.
  if (!body || (status !== 200 && status !== 503)) throw new Error(`GET ${url} returned status ${status}`);
  const stream = Readable.fromWeb(body);
  const bytes = await readWithLimit(stream, MAX_RESPONSE_BYTES).finally(() => stream.destroy());
  if (!bytes) throw new Error(`The response from ${url} exceeds the limit of ${MAX_RESPONSE_BYTES} bytes`);
  const result = schema.safeParse(tryParseJson(bytes.toString()));
  if (!result.success) throw new Error(`The response from ${url} does not match the schema of a worker's health port`);
  return result.data;
}
