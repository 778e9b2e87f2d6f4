import { z } from "zod";
import { JOB_STATUSES } from "../tracker/statuses.js";
import { HttpError } from "./errors.js";

const MAX_CACHED_MESSAGES = 10_000;

// A queue URL could direct a signed request to any host.
const queueName = z.string().regex(/^[\w.-]+$/, "must contain only letters, digits, -, _ and .");
const baseInput = z.object({ taskId: z.string().optional() });
const queueInput = baseInput.extend({ queue: queueName });
/** `force` confirms a scan that could dead-letter messages. */
const scanInput = queueInput.extend({ force: z.boolean().optional() });
/** Omitting `ids` and `source` selects the whole queue, so null and an empty array are invalid. `source` is only compared. */
const removalInput = scanInput.extend({
  ids: z.array(z.string()).min(1).optional(),
  source: z.string().min(1).optional(),
});
/** The name or URL of a source queue, or null for the messages that record none. */
const sourceFilter = z.string().nullish();
const jobSetInput = baseInput.extend({ name: z.string() });
/** Omitting `keys` selects the whole set, so null and an empty array are invalid. */
const jobsInput = jobSetInput.extend({ keys: z.array(z.string()).min(1).optional() });

export const INPUT_SCHEMAS = {
  getConfig: baseInput,
  getOverview: baseInput.extend({
    search: z.string(),
    filter: z.enum(["all", "deadLetters", "nonEmpty"]),
    sort: z.enum(["attention", "deadLetters", "depth", "name"]),
    pageIndex: z.int().min(0).max(1e6),
  }),
  getQueue: queueInput,
  describeQueue: queueInput.extend({ ids: z.array(z.string()).optional(), assessesRisk: z.boolean().optional() }),
  listWorkers: baseInput,
  loadMessages: scanInput.extend({
    maxCount: z.int().min(1).max(MAX_CACHED_MESSAGES),
    search: z.string().optional(),
    source: sourceFilter,
  }),
  searchMessages: queueInput.extend({
    search: z.string(),
    label: z.string().optional(),
    source: sourceFilter,
    rowCount: z.int().min(0).max(MAX_CACHED_MESSAGES),
  }),
  getMessage: queueInput.extend({ id: z.string() }),
  sendMessage: queueInput.extend({
    text: z.string(),
    format: z.enum(["json", "text"]),
    delaySeconds: z.number().optional(),
    groupId: z.string().optional(),
  }),
  redriveMessages: removalInput
    .extend({ to: queueName.optional(), text: z.string().optional() })
    .refine(({ ids, text }) => text === undefined || ids?.length === 1, "text requires exactly 1 message ID in ids"),
  deleteMessages: removalInput
    .extend({ sentBeforeMs: z.number(), purge: z.boolean().optional() })
    .refine(
      ({ ids, source, purge }) => !((ids || source) && purge),
      "purge: true cannot be combined with ids or source",
    ),
  listJobSets: baseInput,
  getJobSet: jobSetInput,
  listJobs: jobSetInput.extend({
    search: z.string(),
    status: z.enum(JOB_STATUSES).optional(),
    afterIndex: z.int().min(0).optional(),
  }),
  getJob: jobSetInput.extend({ key: z.string() }),
  cancelJobs: jobsInput,
  retryJobs: jobsInput,
  listRegisteredWorkers: baseInput,
  cancelTask: baseInput.extend({ targetTaskId: z.string() }),
};

export type ApiMethod = keyof typeof INPUT_SCHEMAS;
export type ApiInput<Method extends ApiMethod> = z.infer<(typeof INPUT_SCHEMAS)[Method]>;

export function parseInput(method: ApiMethod, body: unknown): ApiInput<ApiMethod> {
  const result = INPUT_SCHEMAS[method].safeParse(body);
  if (result.success) return result.data;
  const issues = result.error.issues.map(({ path, message }) => `${path.join(".") || "request"}: ${message}`);
  throw new HttpError(400, issues.join("; "));
}
