// Finds values that `JSON.stringify` silently empties or replaces, such as a Set or NaN. Every body is traversed:
// that costs about as much as searching its JSON for `{}` and `null`, and also finds values that produce neither.

import { types } from "node:util";
import { truncateText } from "../util/text.js";

type Key = string | number;
/** `kind` never quotes the value, which must not be logged. `path` is ordered from the value to the root. */
type Violation = { kind: string; path: Key[] };

const MAX_PATH_LENGTH = 200;
const IDENTIFIER = /^[A-Z_$][\w$]*$/i;

/** Describes the first such value, as in "body.sizes[2] is NaN". `body` must have no cycle before that value. */
export function findUnserializableValue(body: unknown, rootName = "body"): string | undefined {
  const violation = checkValue(body, "");
  if (!violation) return undefined;
  const path = violation.path
    .reverse()
    .map((key) => (IDENTIFIER.test(`${key}`) ? `.${key}` : `[${JSON.stringify(key)}]`));
  return `${rootName}${truncateText(path.join(""), MAX_PATH_LENGTH)} is ${violation.kind}`;
}

function checkValue(value: unknown, key: Key): Violation | undefined {
  if (typeof value === "string" || typeof value === "boolean" || value === null) return undefined;
  if (typeof value === "number") return Number.isFinite(value) ? undefined : createViolation(String(value));
  const { toJSON } = (value ?? {}) as { toJSON?: unknown };
  if (typeof toJSON !== "function") return checkJsonValue(value, key);
  if (ArrayBuffer.isView(value)) return createViolation(describeInstance(value));
  // Dates are common, and slow to serialize a second time.
  const isDate = toJSON === Date.prototype.toJSON;
  const jsonValue = isDate ? null : toJSON.call(value, String(key));
  if (jsonValue !== null) return checkJsonValue(jsonValue, key);
  // Date libraries also serialize an invalid date as null, and return NaN from `valueOf`.
  return Number.isNaN((value as object).valueOf?.()) ? createViolation("an invalid date") : undefined;
}

/** Checks a value after its `toJSON`, if any, has been applied. */
function checkJsonValue(value: unknown, key: Key): Violation | undefined {
  if (typeof value === "object") return Array.isArray(value) ? checkArray(value) : checkObject(value as object, key);
  if (typeof value === "bigint") return createViolation("a bigint");
  if (typeof value === "string" || typeof value === "boolean" || typeof value === "number")
    return checkValue(value, key);
  // JSON omits such a value from an object, but replaces it with null in an array.
  if (typeof key === "string") return undefined;
  return createViolation(value === undefined ? "undefined" : `a ${typeof value}`);
}

function checkArray(array: readonly unknown[]): Violation | undefined {
  for (let index = 0; index < array.length; index++) {
    const violation = checkValue(array[index], index);
    if (violation) return addPathKey(index, violation);
  }
  return undefined;
}

function checkObject(object: object, key: Key): Violation | undefined {
  if (Object.getPrototypeOf(object) === Object.prototype) return checkFields(object);
  if (types.isBoxedPrimitive(object)) return checkValue(object.valueOf(), key);
  // The spread drops inherited properties, which JSON does not serialize.
  return hasInternalState(object) ? createViolation(describeInstance(object)) : checkFields({ ...object });
}

function checkFields(object: object): Violation | undefined {
  for (const name in object) {
    const violation = checkValue((object as Record<string, unknown>)[name], name);
    if (violation) return addPathKey(name, violation);
  }
  return undefined;
}

/** JSON serializes only an object's own enumerable properties. */
function hasInternalState(object: object): boolean {
  // These types may also have enumerable properties, such as an error's `code`.
  if (object instanceof Error || object instanceof Map || object instanceof Set || ArrayBuffer.isView(object))
    return true;
  // A stream's properties are internal state, not its content.
  if (Symbol.asyncIterator in object) return true;
  // Not compared with Object.prototype, because a test runner's sandbox has its own.
  const prototype = Object.getPrototypeOf(object);
  return prototype !== null && Object.getPrototypeOf(prototype) !== null && Object.keys(object).length === 0;
}

function describeInstance(object: object): string {
  return `an instance of ${object.constructor?.name || "a class"}`;
}

function createViolation(kind: string): Violation {
  return { kind, path: [] };
}

function addPathKey(key: Key, violation: Violation): Violation {
  violation.path.push(key);
  return violation;
}
