import { hash } from "node:crypto";
import { createOptionError } from "../../util/options.js";
import type { SetRecord } from "../records.js";

const MAX_NAME_BYTES = 512;

export type JobKey = string | number | bigint;

/** 128 bits of SHA-256. It is also a job's default key. */
export function hashBody(text: string): string {
  return hash("sha256", text).slice(0, 32);
}

/** Validates the name of a set, or the key of a job. */
export function validateName(option: string, name: JobKey): string {
  const text = typeof name === "bigint" || Number.isSafeInteger(name) ? String(name) : name;
  if (typeof text === "string" && text && text.isWellFormed() && Buffer.byteLength(text) <= MAX_NAME_BYTES) return text;
  throw createOptionError({ option, rule: `must be an integer, or a string of 1 to ${MAX_NAME_BYTES} bytes` });
}

/** With other keys, a send of the same input would run every job again. A function may compute any field's keys. */
export function assertSameKeySource({ key: name, keySource: stored }: SetRecord, keySource: string): void {
  const sources = [stored, keySource];
  if (!stored || stored === keySource || (sources.includes("function") && !sources.includes("hash"))) return;
  const formatSource = (source: string): string => (source === "hash" ? "a hash of the body" : `the key ${source}`);
  throw new RangeError(
    `The job set ${JSON.stringify(name)} is keyed by ${formatSource(stored)}, and this send by ${formatSource(keySource)}. Use the same keys, or another job set.`,
  );
}
