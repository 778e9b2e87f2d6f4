// The S3 pointer that replaces a large body, in the format of AWS's extended clients for Java and Python.

import type { RawAttributes } from "../client/api.js";

export interface BodyLocation {
  readonly bucket: string;
  readonly key: string;
}

// Stored in queues, so these names can never change. Java's client writes the legacy attribute by default.
const SIZE_ATTRIBUTE = "ExtendedPayloadSize";
const LEGACY_SIZE_ATTRIBUTE = "SQSLargePayloadSize";
const POINTER_CLASS = "software.amazon.payloadoffloading.PayloadS3Pointer";

export function serializePointer(
  { bucket, key }: BodyLocation,
  bodyBytes: number,
  attributes: RawAttributes = {},
): { MessageBody: string; MessageAttributes: RawAttributes } {
  const size = { DataType: "Number", StringValue: String(bodyBytes) };
  return {
    MessageBody: JSON.stringify([POINTER_CLASS, { s3BucketName: bucket, s3Key: key }]),
    MessageAttributes: { ...removePointerAttributes(attributes), [SIZE_ATTRIBUTE]: size },
  };
}

/** Returns the name of the attribute that marks a message as a pointer, if it has one. */
export function findPointerAttribute(attributes: RawAttributes): string | undefined {
  return [SIZE_ATTRIBUTE, LEGACY_SIZE_ATTRIBUTE].find((name) => attributes[name]);
}

export function parsePointer(text: string): BodyLocation | undefined {
  const fields = parsePointerFields(text);
  const [bucket, key] = [fields?.s3BucketName ?? fields?.S3BucketName, fields?.s3Key ?? fields?.S3Key];
  return typeof bucket === "string" && typeof key === "string" ? { bucket, key } : undefined;
}

/** Java and Python write `[className, fields]`. Other clients write only the fields. */
function parsePointerFields(text: string): Record<string, unknown> | undefined {
  try {
    const value = JSON.parse(text);
    return Array.isArray(value) ? value[1] : value;
  } catch {
    return undefined;
  }
}

export function removePointerAttributes<Value>(attributes: Readonly<Record<string, Value>>): Record<string, Value> {
  const { [SIZE_ATTRIBUTE]: _size, [LEGACY_SIZE_ATTRIBUTE]: _legacySize, ...userAttributes } = attributes;
  return userAttributes;
}

/** Returns the body size in a pointer's `attributes`, or 0. */
export function getExternalBodyBytes(attributes: RawAttributes): number {
  return Number((attributes[SIZE_ATTRIBUTE] ?? attributes[LEGACY_SIZE_ATTRIBUTE])?.StringValue) || 0;
}
