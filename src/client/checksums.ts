import { createHash, hash } from "node:crypto";
import type { RawAttribute, RawAttributes } from "./api.js";

export function computeBodyMd5(body: string): string {
  return hash("md5", body);
}

/** The advice for a response without a digest, which SQS always supplies. */
export const MISSING_DIGEST_ADVICE = "For a stub or a server that supplies no digests, set checksums: false.";

const TEXT_TAG = "\x01";
const BINARY_TAG = "\x02";
const NON_ASCII = /[\x80-\uffff]/;

/** Returns undefined if `attributes` is empty, as SQS does. */
export function computeAttributesMd5(attributes: RawAttributes = {}): string | undefined {
  // A latin1 string, one character per byte: a buffer write per field would cost more than the digest.
  let bytes = "";
  for (const name of Object.keys(attributes).sort()) {
    const { DataType, StringValue = "", BinaryValue = "" } = attributes[name] as RawAttribute;
    bytes += encodeText(name) + encodeText(DataType);
    bytes += DataType.startsWith("Binary")
      ? BINARY_TAG + prefixLength(Buffer.from(BinaryValue, "base64").toString("latin1"))
      : TEXT_TAG + encodeText(StringValue);
  }
  return bytes ? hash("md5", Buffer.from(bytes, "latin1")) : undefined;
}

function encodeText(text: string): string {
  return prefixLength(NON_ASCII.test(text) ? Buffer.from(text).toString("latin1") : text);
}

function prefixLength(bytes: string): string {
  const { length } = bytes;
  return String.fromCharCode(length >>> 24, (length >>> 16) & 255, (length >>> 8) & 255, length & 255) + bytes;
}

/** The size of attributes as SQS counts it. */
export function computeAttributeBytes(attributes: RawAttributes): number {
  let text = "";
  let binaryBytes = 0;
  for (const name in attributes) {
    const { DataType, StringValue, BinaryValue } = attributes[name] as RawAttribute;
    text += name + DataType + (StringValue ?? "");
    if (BinaryValue) binaryBytes += Buffer.byteLength(BinaryValue, "base64");
  }
  return Buffer.byteLength(text) + binaryBytes;
}

/** Throws if MD5 is disabled, as under FIPS. Detecting that after a send would be too late. */
export function assertMd5Available(): void {
  try {
    createHash("md5");
  } catch (cause) {
    throw new Error("MD5 is unavailable, so checksums cannot be verified. Set checksums: false.", { cause });
  }
}
