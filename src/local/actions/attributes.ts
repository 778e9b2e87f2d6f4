import { hash } from "node:crypto";
import { sumBy } from "../../util/collections.js";
import { createRequestError, type ServiceError, truncateValue } from "../service-error.js";
import { type Attribute, NO_ATTRIBUTES } from "../store/message.js";
import type { Output } from "./action.js";
import { createTypeError, FORBIDDEN_CHARACTER, type Input, readMapEntries, readString, toStructure } from "./input.js";

// Serialization, validation and MD5 digests of message attributes.

const MAX_ATTRIBUTES = 10;
const MAX_LABEL_LENGTH = 256;

export function readAttributes(input: Input, member: string): readonly Attribute[] {
  if (input[member] == null) return NO_ATTRIBUTES;
  return readMapEntries(input, member).map(([name, value]) => {
    const fields = toStructure(value, member);
    const dataType = readString(fields, "DataType") ?? "";
    if (!dataType.startsWith("Binary")) return { name, dataType, value: readString(fields, "StringValue") ?? "" };
    const base64 = readString(fields, "BinaryValue") ?? "";
    if (!/^[A-Za-z0-9+/]*={0,2}$/.test(base64)) throw createTypeError("BinaryValue", "base64");
    return { name, dataType, value: Buffer.from(base64, "base64") };
  });
}

export function serializeAttributes(attributes: readonly Attribute[]): Output {
  const entries = attributes.map(({ name, dataType: DataType, value }) => {
    if (typeof value === "string") return [name, { DataType, StringValue: value }];
    return [name, { DataType, BinaryValue: value.toString("base64") }];
  });
  return Object.fromEntries(entries);
}

export function getAttributeBytes(attributes: readonly Attribute[]): number {
  const { byteLength } = Buffer;
  return sumBy(attributes, ({ name, dataType, value }) => byteLength(name) + byteLength(dataType) + byteLength(value));
}

/** Validates `attributes`, and returns them with `Number` values normalized. */
export function validateAttributes(attributes: readonly Attribute[]): readonly Attribute[] {
  if (attributes.length === 0) return NO_ATTRIBUTES;
  if (attributes.length <= MAX_ATTRIBUTES) return attributes.map(validateAttribute);
  const message = `Number of message attributes [${attributes.length}] exceeds the allowed maximum [${MAX_ATTRIBUTES}].`;
  throw createRequestError(message);
}

function validateAttribute(attribute: Attribute): Attribute {
  const { name, dataType, value } = attribute;
  const createError = (reason: string): ServiceError =>
    createRequestError(`Message (user) attribute '${truncateValue(name)}' ${reason}.`);
  if (name.length > MAX_LABEL_LENGTH || !/^[\p{L}\w-]+(\.[\p{L}\w-]+)*$/u.test(name)) {
    throw createError("must have a name of 1 to 256 letters, digits, hyphens, underscores and single inner dots");
  }
  if (/^(aws|amazon)\./i.test(name)) throw createError("must not start with the reserved prefix AWS. or Amazon");
  if (dataType.length > MAX_LABEL_LENGTH || !/^(String|Number|Binary)(\..+)?$/.test(dataType)) {
    throw createError("must have the DataType String, Number or Binary, with an optional .label");
  }
  if (value.length === 0) throw createError(`must contain a non-empty value of type '${dataType.split(".")[0]}'`);
  if (FORBIDDEN_CHARACTER.test(dataType) || (typeof value === "string" && FORBIDDEN_CHARACTER.test(value))) {
    throw createError("contains a character that is invalid in XML");
  }
  if (!dataType.startsWith("Number")) return attribute;
  const number = normalizeNumber(String(value));
  if (!number) throw createError("must be a number of at most 38 digits, from 10^-128 to 10^126");
  return { name, dataType, value: number };
}

/** Operates on the digit string, because a double has less than the required 38 digits of precision. */
function normalizeNumber(text: string): string | undefined {
  const [, sign, integerPart = "", fraction = "", exponent = 0] =
    /^(?:(-)|\+)?(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i.exec(text) ?? [];
  const allDigits = integerPart + fraction;
  const startIndex = allDigits.search(/[1-9]/);
  if (startIndex === -1) return allDigits === "" ? undefined : "0";
  if (/[1-9]/.test(allDigits.slice(startIndex + 38))) return undefined;
  const digits = allDigits.slice(startIndex, startIndex + 38).replace(/0+$/, "");
  // The value is 0.<digits> × 10^pointIndex.
  const pointIndex = integerPart.length - startIndex + Number(exponent);
  if (pointIndex < -127 || pointIndex > (digits === "1" ? 127 : 126)) return undefined;
  const integerDigits = pointIndex > 0 ? digits.slice(0, pointIndex).padEnd(pointIndex, "0") : "0";
  const fractionDigits = pointIndex > 0 ? digits.slice(pointIndex) : "0".repeat(-pointIndex) + digits;
  return `${sign ?? ""}${integerDigits}${fractionDigits && "."}${fractionDigits}`;
}

export function hashAttributes(attributes: readonly Attribute[]): string | undefined {
  if (attributes.length === 0) return undefined;
  // Each attribute adds three 4-byte lengths and a 1-byte transport type.
  const buffer = Buffer.allocUnsafe(getAttributeBytes(attributes) + attributes.length * 13);
  let offset = 0;
  const writeField = (field: string | Buffer): void => {
    const length = typeof field === "string" ? buffer.write(field, offset + 4) : field.copy(buffer, offset + 4);
    offset = buffer.writeUInt32BE(length, offset) + length;
  };
  for (const { name, dataType, value } of attributes.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
    writeField(name);
    writeField(dataType);
    offset = buffer.writeUInt8(typeof value === "string" ? 1 : 2, offset);
    writeField(value);
  }
  return hash("md5", buffer);
}
