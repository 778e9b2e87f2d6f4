// The server uses the user's AWS credentials, so it accepts only same-origin requests that have the URL's token.

import { randomBytes, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import { isLoopbackHost } from "../util/loopback.js";
import { HttpError } from "./errors.js";

/** A message body is at most 1 MiB, and JSON escaping can multiply its length by 6. */
const MAX_REQUEST_BYTES = 8 * 2 ** 20;

export function createToken(): string {
  return randomBytes(18).toString("hex");
}

/** Returns the path after `token`. Throws a 403 if the Host header, the Origin header or the token is invalid. */
export function authorizeRequest(request: IncomingMessage, token: string): string {
  const { host, origin } = request.headers;
  if (!isLoopbackHost(host)) throw new HttpError(403, "The Host header must be 127.0.0.1 or localhost.");
  // Browsers send Origin with every POST, and omit it on navigation.
  const isNavigation = request.method === "GET" && origin === undefined;
  if (!isNavigation && origin !== `http://${host}`) throw new HttpError(403, `Origin must be http://${host}.`);

  const [path = ""] = (request.url ?? "").split("?");
  const expected = Buffer.from(`/${token}`);
  const actual = Buffer.from(path).subarray(0, expected.length);
  if (actual.length !== expected.length || !timingSafeEqual(actual, expected))
    throw new HttpError(403, "Invalid token. Open the URL that sqs-crew ui printed, which changes at each start.");
  return path.slice(expected.length);
}

export async function readJsonBody(request: IncomingMessage): Promise<unknown> {
  // Node reads at most Content-Length bytes, so an oversized body is rejected without being read.
  const byteCount = Number(request.headers["content-length"]);
  if (Number.isNaN(byteCount)) throw new HttpError(411, "The Content-Length header is required.");
  if (byteCount > MAX_REQUEST_BYTES)
    throw new HttpError(413, `The request has ${byteCount} bytes, but SQS's limit is 1 MiB per message.`);
  return json(request).catch(() => {
    throw new HttpError(400, "The request body is not valid JSON.");
  });
}
