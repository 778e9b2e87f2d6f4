import { tryParseJson } from "../../util/json.js";
import { createValueError, ServiceError, truncateValue } from "../service-error.js";
import { formatArn, parseArnName } from "./arn.js";

export const MAX_MESSAGE_BYTES = 1_048_576;
export const MAX_DELAY_SECONDS = 900;
export const MAX_VISIBILITY_SECONDS = 43_200;
export const MAX_WAIT_SECONDS = 20;
export const MAX_RETENTION_SECONDS = 1_209_600;
export const MAX_RECEIVES = 1000;

export interface RedrivePolicy {
  /** The name of the dead-letter queue. */
  readonly target: string;
  readonly maxReceiveCount: number;
}

type AttributeValues = Record<string, string | undefined>;

interface AttributeRule {
  readonly defaultValue?: string;
  /** The reason that SQS appends to the error message, if any. */
  readonly reason?: string;
  /** Returns the value to store, or undefined if `value` is invalid. An empty string unsets the attribute. */
  normalize(value: string): string | undefined;
}

const createIntegerRule = (min: number, max: number, defaultValue?: number): AttributeRule => ({
  defaultValue: defaultValue?.toString(),
  normalize: (value) => (/^\d+$/.test(value) && +value >= min && +value <= max ? String(+value) : undefined),
});
const createEnumRule = (defaultValue: string, ...otherValues: string[]): AttributeRule => ({
  defaultValue,
  normalize: (value) => [defaultValue, ...otherValues].find((item) => item.toLowerCase() === value.toLowerCase()),
});
const JSON_RULE: AttributeRule = { normalize: (value) => (value === "" || parseObject(value) ? value : undefined) };

const STANDARD_RULES = new Map<string, AttributeRule>([
  ["DelaySeconds", createIntegerRule(0, MAX_DELAY_SECONDS, 0)],
  ["MaximumMessageSize", createIntegerRule(1024, MAX_MESSAGE_BYTES, MAX_MESSAGE_BYTES)],
  ["MessageRetentionPeriod", createIntegerRule(60, MAX_RETENTION_SECONDS, 345_600)],
  ["ReceiveMessageWaitTimeSeconds", createIntegerRule(0, MAX_WAIT_SECONDS, 0)],
  ["VisibilityTimeout", createIntegerRule(0, MAX_VISIBILITY_SECONDS, 30)],
  ["RedrivePolicy", { normalize: (value) => value && formatRedrivePolicy(parseRedrivePolicy(value)) }],
  ["RedriveAllowPolicy", JSON_RULE],
  ["Policy", JSON_RULE],
  ["SqsManagedSseEnabled", createEnumRule("true", "false")],
  ["KmsMasterKeyId", { normalize: (value) => value }],
  ["KmsDataKeyReusePeriodSeconds", createIntegerRule(60, 86_400)],
]);
const FIFO_RULES = new Map<string, AttributeRule>([
  ...STANDARD_RULES,
  ["FifoQueue", { ...createEnumRule("true"), reason: "Modifying queue type is not supported" }],
  ["ContentBasedDeduplication", createEnumRule("false", "true")],
  ["DeduplicationScope", createEnumRule("queue", "messageGroup")],
  ["FifoThroughputLimit", createEnumRule("perQueue", "perMessageGroupId")],
]);
const HIGH_THROUGHPUT_ATTRIBUTES = ["DeduplicationScope", "FifoThroughputLimit"];
const KEY_REUSE_SECONDS = "300";

/** A queue's writable attributes, validated and parsed. Immutable, so a rejected update has no partial effect. */
export class Settings {
  readonly delaySeconds: number;
  readonly maxMessageBytes: number;
  readonly retentionMs: number;
  readonly waitSeconds: number;
  readonly visibilitySeconds: number;
  readonly redrive: RedrivePolicy | undefined;
  readonly deduplicatesByContent: boolean;
  readonly deduplicatesPerGroup: boolean;

  private constructor(
    private readonly rules: ReadonlyMap<string, AttributeRule>,
    /** All attributes of this queue type; undefined where unset. */
    readonly attributes: Readonly<AttributeValues>,
  ) {
    this.delaySeconds = Number(attributes.DelaySeconds);
    this.maxMessageBytes = Number(attributes.MaximumMessageSize);
    this.retentionMs = Number(attributes.MessageRetentionPeriod) * 1000;
    this.waitSeconds = Number(attributes.ReceiveMessageWaitTimeSeconds);
    this.visibilitySeconds = Number(attributes.VisibilityTimeout);
    this.redrive = attributes.RedrivePolicy ? parseRedrivePolicy(attributes.RedrivePolicy) : undefined;
    this.deduplicatesByContent = attributes.ContentBasedDeduplication === "true";
    this.deduplicatesPerGroup = attributes.DeduplicationScope === "messageGroup";
  }

  static createDefault(isFifo: boolean): Settings {
    const rules = isFifo ? FIFO_RULES : STANDARD_RULES;
    return new Settings(rules, Object.fromEntries(rules.entries().map(([name, rule]) => [name, rule.defaultValue])));
  }

  with(changes: ReadonlyMap<string, string>): Settings {
    const attributes = { ...this.attributes };
    for (const [name, providedValue] of changes) {
      const rule = this.rules.get(name);
      if (!rule && HIGH_THROUGHPUT_ATTRIBUTES.includes(name)) {
        const message = `You can specify the ${name} only when FifoQueue is set to true.`;
        throw new ServiceError("InvalidAttributeName", message);
      }
      if (!rule) throw createUnknownAttributeError(name);
      const value = rule.normalize(providedValue);
      if (value === undefined) {
        const reason = rule.reason ? ` Reason: ${rule.reason}.` : "";
        throw new ServiceError("InvalidAttributeValue", `Invalid value for the parameter ${name}.${reason}`);
      }
      attributes[name] = value || undefined;
    }
    reconcileEncryption(attributes, changes);
    return new Settings(this.rules, attributes);
  }
}

export function createUnknownAttributeError(name: string): ServiceError {
  return new ServiceError("InvalidAttributeName", `Unknown Attribute ${truncateValue(name)}.`);
}

/** SSE-SQS and SSE-KMS are mutually exclusive, so enabling one disables the other. */
function reconcileEncryption(attributes: AttributeValues, changes: ReadonlyMap<string, string>): void {
  if (changes.has("SqsManagedSseEnabled") && attributes.SqsManagedSseEnabled === "true") {
    if (changes.get("KmsMasterKeyId")) {
      const message =
        "You can use one type of server-side encryption (SSE) at one time. You can either enable KMS SSE or SQS SSE.";
      throw new ServiceError("InvalidAttributeName", message);
    }
    attributes.KmsMasterKeyId = undefined;
  }
  if (attributes.KmsMasterKeyId) {
    attributes.SqsManagedSseEnabled = "false";
    attributes.KmsDataKeyReusePeriodSeconds ??= KEY_REUSE_SECONDS;
  } else if (attributes.KmsDataKeyReusePeriodSeconds === KEY_REUSE_SECONDS) {
    attributes.KmsDataKeyReusePeriodSeconds = undefined;
  }
}

export function formatRedrivePolicy({ target, maxReceiveCount }: RedrivePolicy, region?: string): string {
  return JSON.stringify({ deadLetterTargetArn: formatArn(target, region), maxReceiveCount });
}

function parseRedrivePolicy(text: string): RedrivePolicy {
  const { deadLetterTargetArn, maxReceiveCount: count } = parseObject(text) ?? {};
  if (typeof deadLetterTargetArn !== "string") {
    throw createValueError("RedrivePolicy", text, "Must be a JSON object with a deadLetterTargetArn");
  }
  const target = parseArnName(deadLetterTargetArn);
  if (!target) throw createValueError("RedrivePolicy", text, "Invalid value for deadLetterTargetArn");
  const maxReceiveCount = typeof count === "string" || typeof count === "number" ? Number(count) : 0;
  if (!Number.isInteger(maxReceiveCount) || maxReceiveCount < 1 || maxReceiveCount > MAX_RECEIVES) {
    throw createValueError("RedrivePolicy", text, `maxReceiveCount must be an integer from 1 to ${MAX_RECEIVES}`);
  }
  return { target, maxReceiveCount };
}

export function parseObject(text: string): Record<string, unknown> | undefined {
  const value = tryParseJson(text);
  return value instanceof Object ? (value as Record<string, unknown>) : undefined;
}
