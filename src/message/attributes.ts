import type { RawAttribute, RawAttributes } from "../client/api.js";
import { computeAttributeBytes } from "../client/checksums.js";
import { MAX_ATTRIBUTES } from "../client/limits.js";
import { mapValues } from "../util/collections.js";
import { formatCodePoint } from "../util/text.js";
import { isUnsafeNumber } from "./large-integers.js";
import { omitState } from "./state.js";

export type AttributeValue = string | number | Uint8Array;

/** A `RawAttribute` sets a custom type, or forwards a received attribute unchanged. Undefined values are omitted. */
export type SendAttributes = Readonly<Record<string, AttributeValue | bigint | RawAttribute | undefined>>;

/** Matches the characters that SQS rejects, including lone surrogates. */
export const FORBIDDEN_CHARACTER = /[^\t\n\r\x20-\uD7FF\uE000-\uFFFD\u{10000}-\u{10FFFF}]/u;
/** Also matches surrogate pairs, but scans over twice as fast as `FORBIDDEN_CHARACTER`. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: it finds them
const FORBIDDEN_CODE_UNIT = /[\0-\x08\v\f\x0e-\x1f\uD800-\uDFFF\uFFFE\uFFFF]/;

const NAME_PATTERN = /^(?!aws\.|amazon\.)(?=.{1,256}$)[\w-]+(\.[\w-]+)*$/i;
const DATA_TYPE_PATTERN = /^(String|Number|Binary)(\..{1,249})?$/;
const SMALL_INTEGER = /^\d{1,15}$/;
const NUMBER_PATTERN = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

export function validateCharacters(label: string, text: string): void {
  const match = FORBIDDEN_CODE_UNIT.test(text) && FORBIDDEN_CHARACTER.exec(text);
  if (!match) return;
  throw new RangeError(`${label} contains ${formatCodePoint(match[0])} at index ${match.index}, which SQS forbids`);
}

/** Rejects a Map, Headers and similar objects, which have no enumerable properties and would be treated as empty. */
export function assertPlainObject(attributes: SendAttributes | undefined): void {
  if (!attributes) return;
  const typeName = Object.prototype.toString.call(attributes).slice("[object ".length, -1);
  if (typeName !== "Object")
    throw new TypeError(`attributes must be a plain object of names and values, got ${typeName}`);
}

/** Throws if SQS would reject `attributes`. */
export function encodeAttributes(attributes: SendAttributes | undefined): RawAttributes | undefined {
  if (!attributes) return undefined;
  assertPlainObject(attributes);
  // A message that forwarded the state could be dropped as a duplicate of the job that it came from.
  const defined = omitState(attributes);
  for (const name of Object.keys(defined)) if (defined[name] === undefined) delete defined[name];
  const count = Object.keys(defined).length;
  if (count > MAX_ATTRIBUTES) {
    throw new RangeError(`attributes has ${count} entries; the limit is ${MAX_ATTRIBUTES}`);
  }
  return count === 0 ? undefined : mapValues(defined, (value, name) => validateAttribute(name, toRawAttribute(value)));
}

function toRawAttribute(value: SendAttributes[string]): Partial<RawAttribute> {
  if (typeof value === "string") return { DataType: "String", StringValue: value };
  if (typeof value === "number" || typeof value === "bigint") return { DataType: "Number", StringValue: String(value) };
  if (value instanceof Uint8Array) return { DataType: "Binary", BinaryValue: Buffer.from(value).toString("base64") };
  return value ?? {};
}

function validateAttribute(name: string, attribute: Partial<RawAttribute>): RawAttribute {
  const { DataType = "", StringValue, BinaryValue } = attribute;
  if (!NAME_PATTERN.test(name)) {
    throw new RangeError(
      `attribute ${JSON.stringify(name)} must have a name of up to 256 ASCII letters, digits, _, - and inner dots, not AWS.* or Amazon.*`,
    );
  }
  const label = `attribute "${name}"`;
  if (!DATA_TYPE_PATTERN.test(DataType)) throw new TypeError(`${label} must be a string, a number or bytes`);
  const field = DataType.startsWith("Binary") ? "BinaryValue" : "StringValue";
  const value = field === "BinaryValue" ? BinaryValue : StringValue;
  if (typeof value !== "string") throw new TypeError(`${label} must have a ${field} of type string`);
  if (value === "") throw new RangeError(`${label} is empty, which SQS forbids`);
  if (DataType.startsWith("Number")) validateNumberText(label, value);
  if (field === "BinaryValue" && Buffer.from(value, "base64").toString("base64") !== value) {
    throw new RangeError(`${label} must have a BinaryValue in base64`);
  }
  validateCharacters(label, value);
  validateCharacters(`the type of ${label}`, DataType);
  return normalizeAttribute({ DataType, StringValue, BinaryValue });
}

function validateNumberText(label: string, text: string): void {
  if (SMALL_INTEGER.test(text)) return;
  if (!NUMBER_PATTERN.test(text)) throw new RangeError(`${label} is not a finite number`);
  const digitCount = getSignificantDigits(text).length;
  const magnitude = Math.abs(Number(text));
  if (digitCount > 38 || magnitude > 1e126 || (digitCount > 0 && magnitude < 1e-128)) {
    throw new RangeError(`${label} must have at most 38 digits, and be 0 or have a magnitude from 1e-128 to 1e126`);
  }
}

/** Removes any other fields that a server added to the type and the value. */
export function normalizeAttribute({ DataType, StringValue, BinaryValue }: RawAttribute): RawAttribute {
  return DataType.startsWith("Binary") ? { DataType, BinaryValue } : { DataType, StringValue };
}

/** Returns the value in wire format, so that a number keeps every digit. Binary values are base64. */
export function getAttributeText({ StringValue, BinaryValue }: RawAttribute): string | undefined {
  return StringValue ?? BinaryValue;
}

export function decodeAttribute({ DataType, StringValue = "", BinaryValue = "" }: RawAttribute): AttributeValue {
  if (DataType.startsWith("Binary")) return Buffer.from(BinaryValue, "base64");
  if (!DataType.startsWith("Number")) return StringValue;
  const number = Number(StringValue);
  if (SMALL_INTEGER.test(StringValue)) return number;
  // Above 2^53, even an exactly representable value stays a string, so that IDs of one magnitude have one type.
  if (isUnsafeNumber(number)) return StringValue;
  return getSignificantDigits(String(number)) === getSignificantDigits(StringValue) ? number : StringValue;
}

function getSignificantDigits(number: string): string {
  return /[1-9](\d*[1-9])?/.exec(number.replace(/e.*|\D/gi, ""))?.[0] ?? "";
}

/** A message's size as SQS counts it. */
export function computeMessageBytes(body: string, attributes: RawAttributes | undefined): number {
  return Buffer.byteLength(body) + (attributes ? computeAttributeBytes(attributes) : 0);
}
