import { createHmac, hash, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { ServiceError } from "../service-error.js";
import { splitTarget } from "./protocol.js";

export interface LocalCredentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}

const MAX_SKEW_MS = 15 * 60_000;
const AUTHORIZATION =
  /^AWS4-HMAC-SHA256 Credential=([^/]+)\/(\d{8}\/[^/]+\/[^/]+\/aws4_request), ?SignedHeaders=([^,]+), ?Signature=([0-9a-f]{64})$/;
const TIMESTAMP = /^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z$/;

/** Throws unless `request` has a Signature Version 4 made with `keys` within `MAX_SKEW_MS` of `epochMs`. */
export function verifySignature(request: IncomingMessage, body: Buffer, keys: LocalCredentials, epochMs: number): void {
  const { authorization, "x-amz-date": date, "x-amz-security-token": sessionToken } = request.headers;
  if (!authorization) {
    throw new ServiceError("MissingAuthenticationTokenException", "Request is missing Authentication Token.");
  }
  const [, accessKeyId, scope, signedHeaders, signature] = AUTHORIZATION.exec(authorization) ?? [];
  const timestamp = String(date);
  if (!scope || !signature || !signedHeaders?.split(";").includes("host") || !TIMESTAMP.test(timestamp)) {
    const message = "The request requires X-Amz-Date and an AWS4-HMAC-SHA256 signature that covers Host.";
    throw new ServiceError("IncompleteSignatureException", message);
  }
  if (accessKeyId !== keys.accessKeyId || sessionToken !== keys.sessionToken) {
    throw new ServiceError("UnrecognizedClientException", "The security token included in the request is invalid.");
  }
  verifyTimestamp(timestamp, epochMs);
  if (!scope.startsWith(timestamp.slice(0, 8)) || !scope.endsWith("/sqs/aws4_request")) {
    throw createSignatureError("Credential should be scoped to the request's date and to 'sqs'.");
  }
  const key = scope.split("/").reduce<string | Buffer>(computeHmac, `AWS4${keys.secretAccessKey}`);
  const digest = hash("sha256", buildCanonicalRequest(request, signedHeaders, body));
  const expectedSignature = computeHmac(key, ["AWS4-HMAC-SHA256", timestamp, scope, digest].join("\n"));
  if (!timingSafeEqual(expectedSignature, Buffer.from(signature, "hex"))) {
    throw createSignatureError("The request signature we calculated does not match the signature you provided.");
  }
}

function verifyTimestamp(timestamp: string, nowEpochMs: number): void {
  const ageMs = nowEpochMs - Date.parse(timestamp.replace(TIMESTAMP, "$1-$2-$3T$4:$5:$6Z"));
  if (Math.abs(ageMs) <= MAX_SKEW_MS) return;
  const serverTimestamp = new Date(nowEpochMs).toISOString().replace(/[-:]|\.\d+/g, "");
  const problem = ageMs < 0 ? "Signature not yet current" : "Signature expired";
  throw createSignatureError(`${problem}: ${timestamp} is more than 15 min. from ${serverTimestamp}.`);
}

function createSignatureError(message: string): ServiceError {
  return new ServiceError("InvalidSignatureException", message);
}

function buildCanonicalRequest(request: IncomingMessage, signedHeaders: string, body: Buffer): string {
  const { path, search } = splitTarget(request);
  const parameters = [...new URLSearchParams(search)]
    // A space separator sorts "a" before "a.1", which is equivalent to sorting by name.
    .map(([name, value]) => `${encodeRfc3986(name)} ${encodeRfc3986(value)}`)
    .sort()
    .map((parameter) => parameter.replace(" ", "="));
  const headers = signedHeaders.split(";").map((name) => {
    const values = request.headersDistinct[name] ?? [];
    return `${name}:${values.join(",").replace(/\s+/g, " ")}\n`;
  });
  return [
    request.method,
    path.split("/").map(encodeRfc3986).join("/"),
    parameters.join("&"),
    headers.join(""),
    signedHeaders,
    hash("sha256", body),
  ].join("\n");
}

function encodeRfc3986(text: string): string {
  return encodeURIComponent(text).replace(/[!'()*]/g, (char) => `%${char.charCodeAt(0).toString(16).toUpperCase()}`);
}

function computeHmac(key: string | Buffer, text: string): Buffer {
  return createHmac("sha256", key).update(text).digest();
}
