import { parseAddress } from "../../client/address.js";
import { getAttributeText } from "../../message/attributes.js";
import { FORMAT_ATTRIBUTE, type Message, REASON_ATTRIBUTE, SOURCE_ATTRIBUTE } from "../../message/message.js";
import {
  assertKnownKeys,
  createOptionError,
  validateBoolean,
  validateInteger,
  validateOptional,
} from "../../util/options.js";
import { hasSource } from "../dead-letters.js";
import { hasReason } from "./reasons.js";
import { createTextMatcher } from "./text-matcher.js";

const INTERNAL_ATTRIBUTES = [REASON_ATTRIBUTE, SOURCE_ATTRIBUTE, FORMAT_ATTRIBUTE];

/** A message is selected if it matches every field that is set. Matching is case-sensitive. */
export interface MessageCriteria {
  /** Text in the dead letter's reason, or a label from `peekSummary`. */
  reason?: string;
  /** Text in the body, or in the value of an attribute. In JSON, escapes and the spaces between tokens are ignored. */
  match?: string;
  /** The URL or ARN of the dead letter's source queue, or its name in the scanned queue's account and region. */
  source?: string;
  ids?: readonly string[];
}

type Predicate<T> = (message: Message<T>) => boolean | Promise<boolean>;

export interface SelectionOptions<T = unknown> {
  /** Unselected messages are released, with their receive counts incremented. If it throws, the call rejects. */
  filter?: MessageCriteria | Predicate<T> | undefined;
  /** The maximum number of messages to select. */
  max?: number | undefined;
  /** Allows a peek, a `filter` or a dry run on a FIFO queue with a redrive policy, where it can dead-letter messages. */
  force?: boolean | undefined;
}

/** Validated `SelectionOptions`. */
export interface Selection<T> {
  readonly filter: Predicate<T> | undefined;
  readonly max: number;
  readonly force: boolean;
}

export function createSelection<T>(options: SelectionOptions<T>): Selection<T> {
  const { filter } = options;
  const max = validateOptional(validateInteger, "max", options.max, 1, 1_000_000_000) ?? Number.POSITIVE_INFINITY;
  const force = validateBoolean("force", options.force ?? false);
  if (filter === undefined || typeof filter === "function") return { filter, max, force };
  const { reason, match, source, ids } = assertKnownKeys("filter option", filter, ["reason", "match", "source", "ids"]);
  // An undefined field, as from an unset variable, would select more messages than intended.
  const undefinedKey = Object.entries(filter).find(([, value]) => value === undefined)?.[0];
  if (undefinedKey || Object.keys(filter).length === 0)
    throw createOptionError(
      {
        option: "filter",
        rule: undefinedKey ? `has an undefined ${undefinedKey}` : "needs reason, match, source or ids",
      },
      TypeError,
    );
  validateText("reason", reason);
  validateText("match", match);
  validateText("source", source);
  if (ids !== undefined && !(Array.isArray(ids) && ids.every((id) => typeof id === "string")))
    throw createOptionError({ option: "ids", rule: "must be an array of message ids", value: ids }, TypeError);
  const idSet = ids && new Set(ids);
  const matchesText = match && createTextMatcher(match);
  const sourceAddress = source && parseAddress(source);
  return {
    filter: (message) =>
      (!idSet || idSet.has(message.id) || idSet.has(message.messageId)) &&
      (!sourceAddress || hasSource(message, sourceAddress)) &&
      (!matchesText || getSearchableTexts(message).some(matchesText)) &&
      (reason === undefined || hasReason(message, reason)),
    // Stop when all `ids` are found, to avoid receiving the rest of the queue.
    max: Math.min(max, idSet?.size ?? max),
    force,
  };
}

/** An empty string, as from an unset shell variable, would select every message. */
function validateText(option: string, value: string | undefined): void {
  if (value !== undefined && (typeof value !== "string" || value === ""))
    throw createOptionError({ option, rule: "must be a non-empty string", value });
}

function getSearchableTexts(message: Message): string[] {
  return [message.text, ...Object.values(getUserAttributes(message)).filter((value) => value !== undefined)];
}

/** Returns the attributes as text, without `INTERNAL_ATTRIBUTES`. */
export function getUserAttributes({ rawAttributes }: Message): Record<string, string | undefined> {
  const userEntries = Object.entries(rawAttributes).filter(([name]) => !INTERNAL_ATTRIBUTES.includes(name));
  return Object.fromEntries(userEntries.map(([name, raw]) => [name, getAttributeText(raw)]));
}
