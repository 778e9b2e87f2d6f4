// Converts between the JSON protocol's values and the AWS SDK's, which has bytes where the protocol has base64.

import { mapValues } from "../../util/collections.js";
import type { RawAttributes, RawMessage, SendEntry, SendResult } from "../api.js";
import { computeAttributesMd5, computeBodyMd5 } from "../checksums.js";

export interface SdkInput {
  Entries?: SendEntry[];
}

export interface SdkOutput {
  Messages?: RawMessage[];
  Successful?: (SendResult & { Id: string })[];
  Failed?: unknown[];
}

/** Copies each entry, because the application's middleware may modify it, and a retry sends the original again. */
export function toSdkInput(input: SdkInput): SdkInput {
  const copy = structuredClone(input);
  copy.Entries &&= copy.Entries.map((entry) => convertBinary(entry, (base64) => Buffer.from(base64, "base64")));
  return copy;
}

export function fromSdkOutput(output: SdkOutput | undefined): SdkOutput {
  const Messages = output?.Messages?.map((message) =>
    convertBinary(message, (bytes) => Buffer.from(bytes).toString("base64")),
  );
  return { ...output, Messages };
}

/** The SDK rejects a response without body digests, which only an HTTP mock omits. */
export function addMissingDigests({ Entries }: SdkInput, { Messages = [], Successful = [] }: SdkOutput): void {
  for (const message of Messages) message.MD5OfBody ??= computeBodyMd5(message.Body ?? "");
  for (const result of Successful) {
    const body = Entries?.find(({ Id }) => Id === result.Id)?.MessageBody;
    if (body !== undefined) result.MD5OfMessageBody ??= computeBodyMd5(body);
  }
}

/** Middleware may add attributes. A digest that matches the entry as sent becomes the digest of the original entry. */
export function convertAttributeDigests(original: SdkInput, sent: SdkInput, { Successful = [] }: SdkOutput): void {
  for (const result of Successful) {
    const computeDigest = ({ Entries }: SdkInput): string | undefined =>
      computeAttributesMd5(Entries?.find(({ Id }) => Id === result.Id)?.MessageAttributes);
    if (result.MD5OfMessageAttributes === computeDigest(sent)) result.MD5OfMessageAttributes = computeDigest(original);
  }
}

function convertBinary<T extends { MessageAttributes?: RawAttributes }>(
  message: T,
  convert: (value: string) => unknown,
): T {
  if (!message.MessageAttributes) return message;
  const MessageAttributes = mapValues(message.MessageAttributes, (attribute) =>
    attribute.BinaryValue === undefined ? attribute : { ...attribute, BinaryValue: convert(attribute.BinaryValue) },
  );
  return { ...message, MessageAttributes };
}
