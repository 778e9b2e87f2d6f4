import type { Output } from "../actions/action.js";
import { FORBIDDEN_CHARACTER } from "../actions/input.js";
import { createActionError, createMissingError, type ServiceError } from "../service-error.js";
import { parseForm, toInput } from "./form.js";
import { type Protocol, splitTarget } from "./protocol.js";

const PROLOGUE = '<?xml version="1.0"?>';
const NAMESPACE = 'xmlns="http://queue.amazonaws.com/doc/2012-11-05/"';
const ROOT_ONLY_ACTIONS = ["CreateQueue", "ListQueues"];

/** The Query protocol: form-encoded requests and XML responses. */
export const queryProtocol: Protocol = {
  contentType: "text/xml",

  parseRequest(request, body) {
    const { path, search } = splitTarget(request);
    const form = parseForm(`${search}&${body}`);
    if (typeof form.Action !== "string") throw createMissingError("Action");
    if (ROOT_ONLY_ACTIONS.includes(form.Action) && /^\/\d+\/./.test(path)) throw createActionError(form.Action);
    return { action: form.Action, input: toInput(form, form.Action) };
  },

  serializeResult(action, result, requestId) {
    const content = result ? formatElement(`${action}Result`, serializeMembers(result, action)) : "";
    const metadata = formatElement("ResponseMetadata", formatElement("RequestId", requestId));
    return `${PROLOGUE}<${action}Response ${NAMESPACE}>${content}${metadata}</${action}Response>`;
  },

  serializeError(error, requestId) {
    const errorMembers = { ...toErrorMembers(error), Detail: "" };
    return `${PROLOGUE}<ErrorResponse ${NAMESPACE}>${serializeMembers({ Error: errorMembers, RequestId: requestId }, "")}</ErrorResponse>`;
  },
};

/** The Query protocol with `Accept: application/json`: the XML response's structure, serialized as JSON. */
export const queryJsonProtocol: Protocol = {
  contentType: "application/json",
  parseRequest: queryProtocol.parseRequest,

  serializeResult(action, result, RequestId) {
    // In this format, SQS returns `messages` in lower case.
    const members = action === "ReceiveMessage" ? { messages: result?.Messages } : result;
    const content = { [`${action}Result`]: members, ResponseMetadata: { RequestId } };
    return JSON.stringify({ [`${action}Response`]: content }, (name, value) =>
      value && Object.hasOwn(ITEM_ELEMENTS, name) ? toItems(value, name) : value,
    );
  },

  serializeError: (error, RequestId) => JSON.stringify({ Error: toErrorMembers(error), RequestId }),
};

function toErrorMembers({ faultType, queryCode, message }: ServiceError): Output {
  const isMissingQueue = queryCode.endsWith("NonExistentQueue");
  const Message = isMissingQueue ? "The specified queue does not exist for this wsdl version." : message;
  return { Type: faultType, Code: queryCode, Message };
}

/** The element that is repeated for each item of a list or a map. */
const ITEM_ELEMENTS: Record<string, string> = {
  Attributes: "Attribute",
  Failed: "BatchResultErrorEntry",
  MessageAttributes: "MessageAttribute",
  Messages: "Message",
  QueueUrls: "QueueUrl",
  queueUrls: "QueueUrl",
  Results: "ListMessageMoveTasksResultEntry",
  Tags: "Tag",
};

function serializeMembers(output: Output, action: string): string {
  let xml = "";
  for (const [name, value] of Object.entries(output)) {
    if (value === undefined) continue;
    const itemName = name === "Successful" ? `${action}ResultEntry` : ITEM_ELEMENTS[name];
    for (const item of itemName ? toItems(value as Output, name) : [value]) {
      const content = typeof item === "object" ? serializeMembers(item as Output, action) : escapeText(String(item));
      xml += formatElement(itemName ?? name, content);
    }
  }
  return xml;
}

function toItems(collection: Output | unknown[], name: string): unknown[] {
  if (Array.isArray(collection)) return collection;
  return Object.entries(collection).map(([key, Value]) => ({ [name === "Tags" ? "Key" : "Name"]: key, Value }));
}

function formatElement(name: string, content: string): string {
  return content === "" ? `<${name}/>` : `<${name}>${content}</${name}>`;
}

// An XML parser would normalize an unescaped carriage return to a line feed.
const ESCAPES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\r": "&#xD;" };
// An error message may include a character that is invalid in XML.
const UNSAFE_CHARACTER = new RegExp(`[&<>"\\r]|${FORBIDDEN_CHARACTER.source}`, "gu");

function escapeText(text: string): string {
  return text.replace(UNSAFE_CHARACTER, (character) => ESCAPES[character] ?? "\uFFFD");
}
