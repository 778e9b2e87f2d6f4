// Signatures from AWS's test suite and digests that Amazon SQS returned, from the directory that SQS_CREW_VECTORS names.
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { computeAttributesMd5, computeBodyMd5 } from "../../src/client/checksums.js";
import { signRequest } from "../../src/client/http/sign.js";

const directory = process.env.SQS_CREW_VECTORS;

if (directory) {
  const readVectors = (name) => JSON.parse(readFileSync(join(directory, name), "utf8"));
  const { vectors } = readVectors("md5.json");
  // `signRequest` supports only POST, the only method that the client uses.
  const postCases = readVectors("sigv4.json").cases.filter(({ request }) => request.startsWith("POST "));

  test("the vector files are not empty", () => {
    expect(vectors.length).toBeGreaterThan(0);
    expect(postCases.length).toBeGreaterThan(0);
  });

  test.each(vectors)("digests: $name", (vector) => {
    expect(computeBodyMd5(vector.body)).toBe(vector.md5OfBody);
    expect(computeAttributesMd5(vector.attributes)).toBe(vector.md5OfAttributes);
    expect(computeAttributesMd5(vector.systemAttributes)).toBe(vector.md5OfSystemAttributes);
  });

  test.each(postCases)("signature: $name", ({ request, context, signedRequest }) => {
    const { service, region, credentials: keys, timestamp } = context;
    const { path, headers, body } = parseRequest(request);
    if (context.sign_body) headers["x-amz-content-sha256"] = hash("sha256", body);
    const signed = signRequest(
      { service, region, host: headers.Host, path, headers, body },
      { accessKeyId: keys.access_key_id, secretAccessKey: keys.secret_access_key, sessionToken: keys.token },
      Date.parse(timestamp),
    );
    expect(signed.Authorization).toBe(signedRequest.match(/^Authorization:(.+)$/m)[1]);
  });
} else {
  test.skip("recorded signatures and digests: SQS_CREW_VECTORS is not set", () => {});
}

function parseRequest(text) {
  const [head, body] = text.split("\n\n");
  const [requestLine, ...fields] = head.trimEnd().split("\n");
  const headers = Object.fromEntries(fields.map((field) => field.match(/^(.+?):(.*)$/).slice(1)));
  return { path: requestLine.split(" ")[1], headers, body: body && Buffer.from(body) };
}
