import type { Action, Protocol } from "../api.js";
import { getChild, getChildren, getChildText, parseXml, type XmlNode } from "./xml.js";

/** The Query names of the JSON members that are lists or maps. */
const COLLECTION_NAMES: Record<string, string> = {
  Attributes: "Attribute",
  MessageAttributes: "MessageAttribute",
  MessageSystemAttributes: "MessageSystemAttribute",
  tags: "Tag",
  Tags: "Tag",
  AttributeNames: "AttributeName",
  MessageAttributeNames: "MessageAttributeName",
  MessageSystemAttributeNames: "AttributeName",
};

export const queryProtocol: Protocol = {
  encode(action, input) {
    const form = new URLSearchParams({ Action: action, Version: "2012-11-05" });
    appendMembers(form, action, "", input);
    // Percent-encode as the AWS CLI does: moto verifies the signature against its own encoding of the form.
    const body = form.toString().replaceAll("*", "%2A").replaceAll("%7E", "~");
    return { headers: { "Content-Type": "application/x-www-form-urlencoded" }, body };
  },

  decode(action, text) {
    // The XML parser accepts a truncated document without an error.
    if (!text.trimEnd().endsWith(`</${action}Response>`)) throw new Error(`The ${action}Response element is truncated`);
    return readResult(action, getChild(getChild(parseXml(text), `${action}Response`), `${action}Result`));
  },
};

function appendMembers(form: URLSearchParams, action: Action, prefix: string, members: object): void {
  const appendValue = (name: string, value: unknown): void => {
    if (typeof value === "object" && value !== null) appendMembers(form, action, `${name}.`, value);
    else if (value !== undefined) form.append(name, String(value));
  };
  for (const [member, value] of Object.entries(members)) {
    const collection = member === "Entries" ? `${action}RequestEntry` : COLLECTION_NAMES[member];
    if (!collection || !value) {
      appendValue(prefix + member, value);
      continue;
    }
    const items = Array.isArray(value) ? value : toPairs(value, collection === "Tag" ? "Key" : "Name");
    for (const [index, item] of items.entries()) appendValue(`${prefix}${collection}.${index + 1}`, item);
  }
}

function toPairs(map: object, keyMember: string): object[] {
  return Object.entries(map).flatMap(([key, Value]) => (Value === undefined ? [] : { [keyMember]: key, Value }));
}

function readResult(action: Action, result: XmlNode | undefined): object {
  switch (action) {
    case "ReceiveMessage":
      return { Messages: getChildren(result, "Message").map(readMessage) };
    case "SendMessageBatch":
    case "DeleteMessageBatch":
    case "ChangeMessageVisibilityBatch":
      return {
        Successful: getChildren(result, `${action}ResultEntry`),
        Failed: getChildren(result, "BatchResultErrorEntry").map((entry) => ({
          ...(entry as object),
          SenderFault: getChildText(entry, "SenderFault")?.toLowerCase() === "true",
        })),
      };
    case "GetQueueAttributes":
      return { Attributes: readMap(result, "Attribute") };
    case "ListQueues":
      return { QueueUrls: getChildren(result, "QueueUrl"), NextToken: getChildText(result, "NextToken") };
    case "ListDeadLetterSourceQueues":
      return { queueUrls: getChildren(result, "QueueUrl"), NextToken: getChildText(result, "NextToken") };
    default:
      return { QueueUrl: getChildText(result, "QueueUrl") };
  }
}

function readMessage(message: XmlNode): object {
  const Attributes = readMap(message, "Attribute");
  return { ...(message as object), Attributes, MessageAttributes: readMap(message, "MessageAttribute") };
}

function readMap(parent: XmlNode | undefined, name: string): Record<string, unknown> | undefined {
  const pairs = getChildren(parent, name).map((pair) => [getChildText(pair, "Name"), getChild(pair, "Value")]);
  return pairs.length > 0 ? Object.fromEntries(pairs) : undefined;
}
