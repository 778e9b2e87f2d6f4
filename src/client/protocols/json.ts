import type { Protocol } from "../api.js";

export const jsonProtocol: Protocol = {
  encode: (action, input) => ({
    headers: { "Content-Type": "application/x-amz-json-1.0", "X-Amz-Target": `AmazonSQS.${action}` },
    body: JSON.stringify(input),
  }),

  // An action with no result returns an empty body.
  decode: (_action, text) => (text === "" ? {} : (JSON.parse(text) ?? {})),
};
