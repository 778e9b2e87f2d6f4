import { isFifoName } from "../client/address.js";
import { MAX_DELAY_SECONDS, MAX_RETENTION_SECONDS, MAX_VISIBILITY_SECONDS } from "../client/limits.js";
import { assertKnownKeys, createOptionError, validateInteger, validateOptional } from "../util/options.js";

/** The defaults are those of `createQueue`. `updateQueue` leaves an omitted setting unchanged. */
export interface QueueSettings {
  /** Default: SQS's default of 30. */
  visibilitySeconds?: number | undefined;
  /** Default 14 days, SQS's maximum. */
  retentionSeconds?: number | undefined;
  delaySeconds?: number | undefined;
  /** FIFO only. A queue is FIFO when its name ends in `.fifo`. */
  contentBasedDeduplication?: boolean | undefined;
  /** Also creates a dead-letter queue with this name, or NAME-dead if true. In an update, false removes the policy. */
  deadLetter?: boolean | string | undefined;
  /** The redrive policy's `maxReceiveCount`. Default 10. */
  maxReceives?: number | undefined;
  /** The ID, ARN or alias of the KMS key. A new dead-letter queue gets it too. */
  kmsKeyId?: string | undefined;
  /** A new dead-letter queue gets them too. */
  tags?: Record<string, string> | undefined;
  /** Any other queue attribute, by its SQS name. */
  attributes?: Record<string, string> | undefined;
}

// biome-ignore format: one list
const SETTING_NAMES = ["visibilitySeconds", "retentionSeconds", "delaySeconds", "contentBasedDeduplication", "deadLetter", "maxReceives", "kmsKeyId", "tags", "attributes"] as const;

/** Validates `settings`, and returns their attributes without the redrive policy. `method` is for error messages. */
export function toQueueAttributes(method: string, name: string, settings: QueueSettings): Record<string, string> {
  assertKnownKeys(`${method} option`, settings, SETTING_NAMES);
  const { kmsKeyId, tags = {} } = settings;
  const createError = (option: string, rule: string): Error => createOptionError({ option, rule }, TypeError);
  if (settings.contentBasedDeduplication && !isFifoName(name))
    throw createError("contentBasedDeduplication", "needs a FIFO queue, whose name ends in .fifo");
  // An empty ID, as from an unset shell variable, would remove the key.
  if (kmsKeyId !== undefined && (typeof kmsKeyId !== "string" || kmsKeyId === ""))
    throw createError("kmsKeyId", "must be the ID, ARN or alias of a key");
  if (!isStringRecord(tags)) throw createError("tags", "must be an object whose values are strings");
  validateOptional(validateInteger, "maxReceives", settings.maxReceives, 1, 1000);
  const validateSeconds = (
    option: `${"visibility" | "retention" | "delay"}Seconds`,
    min: number,
    max: number,
  ): unknown => validateOptional(validateInteger, option, settings[option], min, max);
  const attributes = Object.entries({
    ContentBasedDeduplication: isFifoName(name) ? settings.contentBasedDeduplication : undefined,
    VisibilityTimeout: validateSeconds("visibilitySeconds", 0, MAX_VISIBILITY_SECONDS),
    MessageRetentionPeriod: validateSeconds("retentionSeconds", 60, MAX_RETENTION_SECONDS),
    DelaySeconds: validateSeconds("delaySeconds", 0, MAX_DELAY_SECONDS),
    KmsMasterKeyId: kmsKeyId,
    ...settings.attributes,
  });
  return Object.fromEntries(attributes.flatMap(([key, value]) => (value === undefined ? [] : [[key, String(value)]])));
}

function isStringRecord(record: object): boolean {
  const isObject = Object.prototype.toString.call(record) === "[object Object]";
  return isObject && Object.values(record).every((value) => typeof value === "string");
}
