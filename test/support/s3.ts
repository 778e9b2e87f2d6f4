import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { crc32 } from "node:zlib";
import { S3Client } from "@aws-sdk/client-s3";
import { onTestFinished } from "vitest";

/**
 * A stub of the S3 operations that large bodies use. `intercept` receives each request first, may delay it, and returns
 * true if it has responded. Requests take real time, so the stub is incompatible with the virtual clock.
 */
export async function startS3Stub(registerCleanup = onTestFinished) {
  const s3 = { objects: new Map(), requests: [], sockets: new Set(), intercept: () => false };
  const server = createServer(async (request, response) => {
    const { method } = request;
    const path = decodeURIComponent(request.url.split("?")[0].slice(1));
    const body = await buffer(request).catch(() => undefined);
    s3.requests.push(`${method} ${path}`);
    s3.sockets.add(request.socket);
    if (!body || (await s3.intercept({ method, path, body, response })) === true) return;
    if (method === "PUT") s3.objects.set(path, body);
    if (method === "DELETE") s3.objects.delete(path);
    if (method !== "GET") return response.writeHead(method === "PUT" ? 200 : 204).end();
    if (!s3.objects.has(path)) return sendS3Error(response, 404, "NoSuchKey");
    const object = Buffer.from(s3.objects.get(path));
    response.writeHead(200, createObjectHeaders(object)).end(object);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const endpoint = `http://127.0.0.1:${server.address().port}`;
  const client = new S3Client({ endpoint, maxAttempts: 1 });
  registerCleanup(() => {
    client.destroy();
    server.close();
    server.closeAllConnections();
  });
  const countRequests = (method) => s3.requests.filter((request) => request.startsWith(method)).length;
  return Object.assign(s3, { server, endpoint, client, countRequests });
}

export function createObjectHeaders(object) {
  const checksum = Buffer.alloc(4);
  checksum.writeUInt32BE(crc32(object));
  return { "content-length": object.length, "x-amz-checksum-crc32": checksum.toString("base64") };
}

export function sendS3Error(response, status, code, extraFields = "") {
  response.writeHead(status).end(`<Error><Code>${code}</Code><Message>Refused</Message>${extraFields}</Error>`);
  return true;
}

/** Returns the `send` arguments, for a text queue, of a pointer to the object `key` in `bucket`. */
export function createPointerArguments(
  bucket,
  key,
  { name = "software.amazon.payloadoffloading.PayloadS3Pointer", mark = "ExtendedPayloadSize" } = {},
) {
  return [`["${name}", {"s3BucketName": "${bucket}", "s3Key": "${key}"}]`, { attributes: { [mark]: 2_000_000 } }];
}
