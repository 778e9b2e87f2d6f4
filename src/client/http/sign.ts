import aws4 from "aws4";
import type { Dispatcher } from "undici";
import manifest from "../../../package.json" with { type: "json" };
import type { EncodedRequest } from "../api.js";
import type { Credentials } from "../config/credentials.js";
import type { Route } from "../config/endpoint-resolver.js";

export interface UnsignedRequest {
  service: string;
  region: string;
  host: string;
  path: string;
  headers: Record<string, string>;
  body: Buffer | undefined;
}

type SignedRequest = Dispatcher.DispatchOptions & { headers: Record<string, string> };
type Signer = (route: Route, encoded: EncodedRequest, credentials: Credentials, epochMs: number) => SignedRequest;

const USER_AGENT = `sqs-crew/${manifest.version}`;

let cachedDate = { second: Number.NaN, text: "" };

/** Signs a POST at `epochMs`, and returns its headers. It mutates `request.headers`. */
export function signRequest(request: UnsignedRequest, credentials: Credentials, epochMs: number) {
  const { service, region, host, path, headers, body } = request;
  const second = Math.floor(epochMs / 1000);
  if (second !== cachedDate.second) {
    cachedDate = { second, text: new Date(epochMs).toISOString().replace(/[-:]|\.\d+/g, "") };
  }
  headers["X-Amz-Date"] = cachedDate.text;
  // Pass a new object: aws4 mutates it, and would keep an earlier attempt's token.
  const signed = aws4.sign({ method: "POST", service, region, host, path, headers, body }, credentials);
  return signed.headers as Record<string, string>;
}

export const createSignedRequest: Signer = ({ origin, region, host, path }, encoded, credentials, epochMs) => {
  const body = Buffer.from(encoded.body);
  const request = { service: "sqs", region, host, path, headers: encoded.headers, body };
  const headers = signRequest(request, credentials, epochMs);
  headers["User-Agent"] = USER_AGENT;
  return { origin, path, method: "POST", headers, body };
};

const lastPolls = new WeakMap<Route, { signed: SignedRequest; body: string; credentials: object; second: number }>();

/** Caches the signature: a busy worker repeats a poll many times per second, and signing each costs 7% of its CPU. */
export const createSignedPoll: Signer = (route, encoded, credentials, epochMs) => {
  const second = Math.floor(epochMs / 1000);
  let poll = lastPolls.get(route);
  if (poll?.second !== second || poll.credentials !== credentials || poll.body !== encoded.body) {
    const signed = createSignedRequest(route, encoded, credentials, epochMs);
    poll = { signed, body: encoded.body, credentials, second };
    lastPolls.set(route, poll);
  }
  // Return a copy, because a custom dispatcher may add headers.
  return { ...poll.signed, headers: { ...poll.signed.headers }, blocking: true };
};
