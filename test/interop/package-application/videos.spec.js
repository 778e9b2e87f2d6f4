import { trace } from "@opentelemetry/api";
import nock from "nock";
import { pino } from "pino";
import { startLocalSqs } from "sqs-crew/local";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { exporter, metricReader } from "./telemetry.js";
import { createVideoService } from "./videos.js";

// Nothing listens on these ports, so a request that nock does not intercept fails on loopback.
const SQS_ENDPOINT = "http://127.0.0.1:1";
const ENCODER_URL = "http://127.0.0.1:2";
const CLIENT_OPTIONS = { region: "us-east-1", credentials: { accessKeyId: "test", secretAccessKey: "test" } };

describe("with SQS stubbed by nock", () => {
  const options = { ...CLIENT_OPTIONS, endpoint: SQS_ENDPOINT, queue: `${SQS_ENDPOINT}/1/videos`, checksums: false };
  beforeAll(() => nock.disableNetConnect());

  test("an upload sends its trace with the job", async () => {
    nock(SQS_ENDPOINT)
      .post("/", ({ Entries }) => "traceparent" in Entries[0].MessageAttributes)
      .reply(200, { Successful: [{ Id: "0", MessageId: "id-1" }] });
    await using service = createVideoService(options);
    expect(await service.upload(1)).toEqual({ id: "id-1" });
  });

  test("a request without a stub fails on its first attempt", async () => {
    nock.cleanAll();
    await using service = createVideoService(options);
    await expect(service.upload(1)).rejects.toMatchObject({ attempts: 1 });
  });
});

describe("with the local server, and the encoder stubbed by nock", () => {
  const entries = [];
  let local;
  let failedJob;
  let spans;
  afterAll(() => local.close());
  beforeAll(async () => {
    nock.enableNetConnect("127.0.0.1");
    nock(ENCODER_URL).put("/encode/1").query(true).reply(200).put("/encode/2").query(true).reply(415);
    local = await startLocalSqs();
    await local.sqs.createQueue("videos", { deadLetter: true });
    exporter.reset();
    const logger = pino({}, { write: (line) => entries.push(JSON.parse(line)) });
    const options = { ...CLIENT_OPTIONS, endpoint: local.endpoint, queue: "videos", encoderUrl: ENCODER_URL, logger };
    await using service = createVideoService(options);
    await trace.getTracer("videos").startActiveSpan("upload", async (span) => {
      await service.upload(1);
      failedJob = await service.upload(2);
      span.end();
    });
    await service.runJobs(2);
    spans = [...exporter.getFinishedSpans()];
  });

  test("the upload is the only root span", () => {
    expect(spans.filter((span) => !span.parentSpanContext).map(({ name }) => name)).toEqual(["upload"]);
  });

  test("each request to the encoder is a child of its job's span", () => {
    const names = new Map(spans.map((span) => [span.spanContext().spanId, span.name]));
    const parents = spans.filter(({ name }) => name === "PUT").map((span) => names.get(span.parentSpanContext.spanId));
    expect(parents).toEqual(["process videos", "process videos"]);
  });

  test("pino gets the failure, with the job's id and without the signature", () => {
    const message = `${ENCODER_URL}/encode/2?X-Amz-Signature=[redacted] returned 415`;
    expect(entries).toMatchObject([
      { event: "failed", jobId: failedJob.id, err: { type: "PermanentError", message } },
      { event: "deadLettered", jobId: failedJob.id },
    ]);
  });

  test("the dead letter has the reason without the signature", async () => {
    const [message] = await local.sqs.queue("videos-dead").receive();
    expect(message.deadLetter.reason).toContain("X-Amz-Signature=[redacted] returned 415");
  });

  test("both jobs are counted", async () => {
    const metrics = (await metricReader.collect()).resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
    const consumed = metrics.find(({ descriptor }) => descriptor.name === "messaging.client.consumed.messages");
    expect(consumed.dataPoints).toMatchObject([{ value: 2 }]);
  });
});
