import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { Agent } from "undici";
import { onTestFinished } from "vitest";
import { startUi } from "../../src/ui/server.js";

/** Starts the UI server on `sqs`, and returns it with an API client. */
export async function startTestUi(sqs, options = {}) {
  const ui = await startUi(sqs, options);
  onTestFinished(() => ui.close());
  const { origin, pathname } = new URL(ui.url);
  // Uses undici, because the virtual clock tracks its pending requests.
  const dispatcher = new Agent();
  onTestFinished(() => dispatcher.destroy());
  const postJson = async (method, input = {}, headers = {}) => {
    const path = `${pathname}api/${method}`;
    const options = { origin, path, method: "POST", headers: { origin, ...headers }, body: JSON.stringify(input) };
    const { statusCode, body } = await dispatcher.request(options);
    return { status: statusCode, body: await body.text() };
  };
  /** Resolves to the final response line's `result`, or rejects with its `error`. */
  const callApi = async (method, input) => {
    const { result, error } = JSON.parse((await postJson(method, input)).body.trimEnd().split("\n").at(-1));
    if (error) throw new Error(error);
    return result;
  };
  return { ...ui, origin, postJson, callApi };
}

/** Unlike `fetch`, allows the Host and Origin headers in `options`. */
export async function sendRequest(url, options = {}, body = undefined) {
  const [response] = await once(request(url, { agent: false, ...options }).end(body), "response");
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

/** Sends `[body, reason]` pairs to the dead-letter queue of `source`, with a worker's attributes. Resolves to their ids. */
export async function sendDeadLetters(sqs, source, deadLetters, options = {}) {
  const deadLetterQueue = sqs.queue(source.name.replace(/(\.fifo)?$/, "-dead$1"), { format: "text" });
  const sourceUrl = await source.url();
  const sendPromises = deadLetters.map(([body, reason]) =>
    deadLetterQueue.send(body, { attributes: { "sqs-crew.source": sourceUrl, "sqs-crew.reason": reason }, ...options }),
  );
  return (await Promise.all(sendPromises)).map(({ id }) => id);
}

export const getTotalRequestCount = (local) =>
  Object.values(local.counts().requests).reduce((sum, count) => sum + count, 0);
