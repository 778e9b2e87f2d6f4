import { createMissingError, createValueError, ServiceError } from "../service-error.js";

// Type-checked readers for request members. A null member is treated as absent.

export const FORBIDDEN_CHARACTER = /[^\t\n\r\x20-\uD7FF\uE000-\uFFFD\u{10000}-\u{10FFFF}]/u;

/** A request body or nested structure, as the JSON protocol represents it. */
export type Input = Readonly<Record<string, unknown>>;

export function toStructure(value: unknown, name: string): Input {
  if (typeof value === "object" && value !== null && !Array.isArray(value)) return value as Input;
  throw createTypeError(name, "an object");
}

export function toText(value: unknown, name: string): string {
  if (typeof value === "string") return value;
  throw createTypeError(name, "a string");
}

export function readString(input: Input, name: string): string | undefined {
  const value = input[name];
  return value == null ? undefined : toText(value, name);
}

export function requireString(input: Input, name: string): string {
  const value = readString(input, name);
  if (!value) throw createMissingError(name);
  return value;
}

/** Reads a message group id, deduplication id or receive attempt id. */
export function readToken(input: Input, name: string): string | undefined {
  const value = readString(input, name);
  if (value === undefined || /^[!-~]{1,128}$/.test(value)) return value;
  const reason = `${name} can only include alphanumeric and punctuation characters. 1 to 128 in length`;
  throw createValueError(name, value, reason);
}

export function readInteger(input: Input, name: string, min: number, max: number): number | undefined {
  const value = input[name];
  if (value == null) return undefined;
  if (typeof value !== "number" || !Number.isInteger(value)) throw createTypeError(name, "an integer");
  if (value >= min && value <= max) return value;
  const range = min === 0 ? `>= 0 and <= ${max}` : `between ${min} and ${max}`;
  throw createValueError(name, value, `Must be ${range}, if provided`);
}

export function readList<T>(input: Input, name: string, parseItem: (value: unknown, name: string) => T): T[] {
  const value = input[name] ?? [];
  if (!Array.isArray(value)) throw createTypeError(name, "a list");
  return value.map((item) => parseItem(item, name));
}

export function readMapEntries(input: Input, name: string): [string, unknown][] {
  const value = input[name];
  return value == null ? [] : Object.entries(toStructure(value, name));
}

export function readStringMap(input: Input, name: string): Map<string, string> {
  return new Map(readMapEntries(input, name).map(([key, value]) => [key, toText(value, key)]));
}

export function createTypeError(name: string, expectedType: string): ServiceError {
  return new ServiceError("SerializationException", `Expected ${expectedType} in ${name}.`);
}
