import { tryParseJson } from "../../util/json.js";
import { toStructure } from "../actions/input.js";
import { ServiceError } from "../service-error.js";
import type { Protocol } from "./protocol.js";

const TARGET_PREFIX = "AmazonSQS.";

/** AWS JSON 1.0. */
export const jsonProtocol: Protocol = {
  contentType: "application/x-amz-json-1.0",

  parseRequest(request, body) {
    const target = String(request.headers["x-amz-target"]);
    if (!target.startsWith(TARGET_PREFIX)) {
      throw new ServiceError("UnknownOperationException", `X-Amz-Target must be ${TARGET_PREFIX}<Action>.`);
    }
    const input = tryParseJson(body || "{}");
    if (input === undefined) throw new ServiceError("SerializationException", "The request body is not valid JSON.");
    return { action: target.slice(TARGET_PREFIX.length), input: toStructure(input, "the request") };
  },

  serializeResult: (_action, result) => (result ? JSON.stringify(result) : ""),

  serializeError: ({ jsonType, message }) => JSON.stringify({ __type: jsonType, message }),
};
