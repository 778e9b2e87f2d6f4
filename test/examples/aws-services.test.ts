import { expect, onTestFinished, test, vi } from "vitest";
import { startLocalSqs } from "../../src/local/index.js";
import { createLambdaRecord, createS3Event, createSnsEvent, TOPIC } from "../support/events.js";
import { startS3Stub } from "../support/s3.js";
import { runExample } from "./run.js";

async function startServer() {
  const local = await startLocalSqs();
  onTestFinished(() => local.close());
  return local;
}

test("S3 and SNS events are delivered as jobs", async (context) => {
  const { sqs, endpoint } = await startServer();
  await (await sqs.createQueue("uploads", { format: "text" })).send(createS3Event("my+film.mov"));
  await (await sqs.createQueue("orders", { format: "text" })).send(createSnsEvent('{"id":17}'));
  const env = { AWS_ENDPOINT_URL: endpoint, NO_COLOR: "1" };
  expect(await runExample(context, "envelopes", { env })).toEqual(["[ 'my film.mov' ]", `17 ${TOPIC}`]);
});

test("a large body is uploaded to and downloaded from its bucket", async (context) => {
  const [{ sqs, endpoint }, s3] = [await startServer(), await startS3Stub()];
  await sqs.createQueue("reports");
  const env = { AWS_ENDPOINT_URL: endpoint, AWS_ENDPOINT_URL_S3: s3.endpoint, NO_COLOR: "1" };
  expect(await runExample(context, "large-bodies", { env })).toEqual(["4000000"]);
  expect(s3.countRequests("PUT")).toBe(1);
  expect(s3.countRequests("GET")).toBe(1);
});

test("the Lambda function encodes a video, and dead-letters other input", async () => {
  const { sqs, endpoint } = await startServer();
  vi.stubEnv("AWS_ENDPOINT_URL", endpoint);
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  vi.spyOn(console, "error").mockImplementation(() => {});
  const videos = await sqs.createQueue("videos", { deadLetter: true });
  await videos.sendAll([{ input: "a.mov" }, { input: "b.txt" }]);
  const { handler } = await import("../../examples/lambda.js");
  expect(await handler({ Records: (await videos.receive({ max: 2 })).map(createLambdaRecord) })).toEqual({
    batchItemFailures: [],
  });
  expect(log.mock.calls).toEqual([["Encoded a.mov."]]);
  expect(await sqs.queue("videos-dead").receive()).toMatchObject([{ deadLetter: { reason: "b.txt is not a video" } }]);
});
