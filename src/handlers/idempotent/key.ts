import { createHash } from "node:crypto";
import { inspect } from "node:util";

type KeyPart = string | number | bigint;

/** A list is safer than a template string, which would hide a missing field as "undefined". */
export type IdempotencyKey = KeyPart | readonly KeyPart[];

/** Returns the stored form of `key`, which is a valid file name and fits every store. */
export function hashKey(key: IdempotencyKey): string {
  const parts: readonly unknown[] = Array.isArray(key) && key.length > 0 ? key : [key];
  // JSON keeps the parts distinct, and also lone surrogates, which UTF-8 would merge.
  return createHash("sha256")
    .update(JSON.stringify(Array.from(parts, formatKeyPart)))
    .digest("hex");
}

function formatKeyPart(part: unknown): string {
  // `JSON.parse` rounds a larger number, so two different IDs could be equal.
  const isExact = typeof part === "number" && Math.abs(part) <= Number.MAX_SAFE_INTEGER;
  if (isExact || typeof part === "bigint" || (typeof part === "string" && part !== "")) return String(part);
  throw new TypeError(
    `An idempotency key must be a non-empty string, a number below 2^53, a bigint or a list of those, got ${inspect(part, { depth: -1 })}`,
  );
}
