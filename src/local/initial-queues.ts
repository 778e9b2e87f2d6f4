import { assertKnownKeys, createOptionError, validateInteger } from "../util/options.js";
import { ServiceError } from "./service-error.js";
import type { Account } from "./store/account.js";
import { formatRedrivePolicy, MAX_RECEIVES, MAX_RETENTION_SECONDS } from "./store/settings.js";

/** A queue that is created at startup. The settings and their defaults are those of `createQueue`. */
export interface InitialQueue {
  /** A name that ends in `.fifo` creates a FIFO queue. */
  name: string;
  /** Also creates a dead-letter queue: true for NAME-dead, or a custom name. */
  deadLetter?: boolean | string | undefined;
  /** The receive count after which a message moves to the dead-letter queue. Default 10. */
  maxReceives?: number | undefined;
  /** Any other queue attribute, by its SQS name. */
  attributes?: Record<string, string> | undefined;
}

const SETTING_NAMES = ["name", "deadLetter", "maxReceives", "attributes"] as const;

/** Creates the queue. If it was loaded from the data directory, applies `definition` and retains its messages. */
export function ensureQueue(account: Account, definition: string | InitialQueue): void {
  const queue = typeof definition === "string" ? { name: definition } : definition;
  const { name, deadLetter, maxReceives } = assertKnownKeys("queue setting", queue, SETTING_NAMES);
  if (typeof name !== "string")
    throw createOptionError({ option: "queues", rule: "entries must have a name", value: definition }, TypeError);
  if (maxReceives !== undefined && !deadLetter) {
    throw createOptionError({ option: "maxReceives", requiredOption: "deadLetter", rule: "" }, TypeError);
  }
  const attributes = new Map(Object.entries(queue.attributes ?? {}).map(([key, value]) => [key, String(value)]));
  if (deadLetter) {
    const target = deadLetter === true ? name.replace(/(\.fifo)?$/, "-dead$1") : deadLetter;
    if (target === name)
      throw createOptionError({ option: "queues", rule: `cannot use "${name}" as its own deadLetter` });
    const maxReceiveCount = validateInteger("maxReceives", maxReceives ?? 10, 1, MAX_RECEIVES);
    upsertQueue(account, target, new Map());
    attributes.set("RedrivePolicy", formatRedrivePolicy({ target, maxReceiveCount }));
  }
  upsertQueue(account, name, attributes);
}

function upsertQueue(account: Account, name: string, attributes: Map<string, string>): void {
  const existingQueue = account.findQueue(name);
  const defaults = new Map([["MessageRetentionPeriod", String(MAX_RETENTION_SECONDS)]]);
  if (name.endsWith(".fifo")) defaults.set("FifoQueue", "true");
  try {
    if (!existingQueue) account.createQueue(name, new Map([...defaults, ...attributes]));
    else if (attributes.size > 0) account.configureQueue(existingQueue, attributes);
  } catch (error) {
    if (!(error instanceof ServiceError)) throw error;
    throw createOptionError({ option: "queues", rule: `cannot create "${name}": ${error.message}` });
  }
}
