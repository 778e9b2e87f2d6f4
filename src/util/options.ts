import { inspect } from "node:util";
import { isError } from "./errors.js";

type OptionError = Error & OptionErrorDetails;

/** Describes an invalid option in structured fields, so that the CLI can format the error with its flag names. */
export interface OptionErrorDetails {
  option: string;
  /** Such as "must be an integer from 1 to 10". With `requiredOption`, the reason for the dependency, or "". */
  rule: string;
  /** Omitted if it may be a secret. */
  value?: unknown;
  /** The option that must be set along with this one. */
  requiredOption?: string;
}

export function createOptionError(details: OptionErrorDetails, ErrorClass: ErrorConstructor = RangeError): OptionError {
  return Object.assign(new ErrorClass(formatOptionError(details)), details);
}

export function isOptionError(error: unknown): error is OptionError {
  return isError(error) && "option" in error && "rule" in error;
}

export function formatOptionError(details: OptionErrorDetails, formatName = (option: string) => option): string {
  const { option, rule, requiredOption } = details;
  if (requiredOption) return `${formatName(option)} needs ${formatName(requiredOption)}${rule && `: ${rule}`}`;
  return `${formatName(option)} ${rule}${"value" in details ? `, got ${inspect(details.value)}` : ""}`;
}

export function validateNumber(option: string, value: number, min: number, max: number): number {
  if (typeof value === "number" && value >= min && value <= max) return value;
  throw createOptionError({ option, rule: `must be a number from ${min} to ${max}`, value });
}

export function validateInteger(option: string, value: number, min: number, max: number): number {
  if (Number.isInteger(value) && value >= min && value <= max) return value;
  throw createOptionError({ option, rule: `must be an integer from ${min} to ${max}`, value });
}

export function validateEnum<T extends string>(option: string, value: T, allowedValues: readonly T[]): T {
  if (allowedValues.includes(value)) return value;
  throw createOptionError({ option, rule: `must be one of ${allowedValues.join(", ")}`, value });
}

/** Rejects non-booleans, so that the string "false" from an environment variable is not treated as true. */
export function validateBoolean(option: string, value: boolean): boolean {
  if (typeof value === "boolean") return value;
  throw createOptionError({ option, rule: "must be true or false", value }, TypeError);
}

export function validateOptional(
  validate: typeof validateNumber,
  option: string,
  value: number | undefined,
  min: number,
  max: number,
): number | undefined {
  return value === undefined ? undefined : validate(option, value, min, max);
}

export type OptionRanges<Name extends string> = Record<
  Name,
  [validate: typeof validateNumber, min: number, max: number]
>;

/** Validates each defined option that has an entry in `ranges`. `prefix` precedes its name in the error. */
export function validateRanges<Name extends string>(
  options: { [Key in NoInfer<Name>]?: number | undefined },
  ranges: OptionRanges<Name>,
  prefix = "",
): void {
  for (const name in ranges) {
    const [validate, min, max] = ranges[name];
    validateOptional(validate, prefix + name, options[name], min, max);
  }
}

/** Throws on a misspelled option, which would otherwise be ignored and leave the default in effect. */
export function assertKnownKeys<T extends object>(label: string, options: T, keys: readonly (keyof T & string)[]): T {
  if (typeof options !== "object" || options === null) {
    throw new TypeError(`Expected an object of ${label}s, got ${options === null ? "null" : typeof options}`);
  }
  for (const key in options) {
    if (!keys.includes(key)) throw new TypeError(`Unknown ${label} ${inspect(key)}. Known: ${keys.join(", ")}`);
  }
  return options;
}
