import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { startLocalSqs } from "../../src/local/index.js";
import { runExample, startExample } from "./run.js";

describe.concurrent("examples", () => {
  async function startServer({ onTestFinished }) {
    const local = await startLocalSqs();
    onTestFinished(() => local.close());
    return { local, env: { AWS_ENDPOINT_URL: local.endpoint } };
  }

  test("the worker runs what the producer sent, and stops on SIGTERM", async (context) => {
    const { local, env } = await startServer(context);
    const worker = startExample(context, "worker", { env });
    expect(await runExample(context, "producer", { env, args: ["a.mov", "b.mov"] })).toEqual(["Sent 2 jobs."]);
    await worker.waitForOutput(/Encoded [ab].mov at 360p.\nEncoded [ab].mov at 360p/);
    const { code, stdout } = await worker.signal("SIGTERM");
    expect(code).toBe(0);
    expect(stdout).toContain("Stopped: 2 succeeded, 0 failed.");
    expect(local.counts().deleted).toBe(2);
  });

  test("an ECS task is protected while it has a job, and a rejected request is logged and retried", async (context) => {
    const { local, env } = await startServer(context);
    const requests = [];
    const agent = createServer(async (request, response) => {
      const body = await json(request);
      requests.push([request.method, request.url, body]);
      response.end(
        JSON.stringify(requests.length === 1 ? { failure: { Reason: "TASK_NOT_VALID" } } : { protection: body }),
      );
      if (!body.ProtectionEnabled) agent.emit("protectionDisabled");
    });
    await once(agent.listen(0, "127.0.0.1"), "listening");
    context.onTestFinished(() => void agent.close());
    await (await local.sqs.createQueue("videos", { deadLetter: true })).send({ input: "a.mov", height: 360 });

    const ECS_AGENT_URI = `http://127.0.0.1:${agent.address().port}/api/task`;
    const example = startExample(context, "ecs-protection", { env: { ...env, ECS_AGENT_URI, RENEW_SECONDS: "0.2" } });
    await once(agent, "protectionDisabled");
    const { code, stdout, stderr } = await example.signal("SIGTERM");
    expect(code).toBe(0);
    expect(stdout).toBe("Encoded a.mov.\n");
    expect(stderr.match(/Task protection.*/g)).toEqual([expect.stringContaining("TASK_NOT_VALID")]);
    const createPutRequest = (body) => ["PUT", "/api/task/task-protection/v1/state", body];
    const enableRequest = createPutRequest({ ProtectionEnabled: true, ExpiresInMinutes: 10 });
    expect([...requests.slice(0, 2), requests.at(-1)]).toEqual([
      enableRequest,
      enableRequest,
      createPutRequest({ ProtectionEnabled: false }),
    ]);
  });

  test("the flush deletes visible messages, and reports the delayed one", async (context) => {
    const { local, env } = await startServer(context);
    const videos = await local.sqs.createQueue("videos", { deadLetter: true });
    await videos.sendAll([0, 0, 0, 900], { each: (delaySeconds) => ({ delaySeconds }) });
    expect(await runExample(context, "flush", { env })).toEqual([
      "Deleted 3 jobs.",
      expect.stringMatching(/^About 1 /),
    ]);
    expect(await videos.stats()).toEqual({ visible: 0, inFlight: 0, delayed: 1 });
  });

  test("faults expose the handler that is not idempotent, and only that one", async (context) => {
    const lines = await runExample(context, "faults");
    const [paidCents, addedCents, storedCents] = lines.map((line) => Number(line.match(/(\d+) cents/)[1]));
    expect(paidCents).toBe(1000);
    expect(storedCents).toBe(1000);
    expect(addedCents).toBeGreaterThan(paidCents);
  });

  test("each known job type runs, and the unknown one is dead-lettered", async (context) => {
    expect(await runExample(context, "job-types")).toEqual([
      "encoded a.mov at 720",
      "encoded b.mov at 720 and 1080",
      "took a thumbnail of b.mov at 3 s",
      expect.stringMatching(/^kept {"type":"subtitles.v1","video":"b.mov"}: .*does not match the schema: type/),
    ]);
  });

  test("send hooks add attributes to every message and log it", async (context) => {
    const lines = await runExample(context, "send-hooks");
    expect(lines.slice(0, 3)).toEqual([1, 2, 3].map((id) => expect.stringMatching(`^video ${id} was sent as \\w`)));
    expect(lines.slice(3).map((line) => JSON.parse(line.split(" ")[1]))).toEqual(
      [/^request-42$/, /^[\w-]{36}$/, /^[\w-]{36}$/].map((id) => ({
        app: "uploader",
        version: 2,
        correlationId: expect.stringMatching(id),
      })),
    );
  });

  test("the monitored worker serves its health and metrics", async (context) => {
    const example = startExample(context, "monitoring", { env: { PORT: "0" } });
    const [, health, metrics] = await example.waitForOutput(/See (\S+) and (\S+)\n(Encoded.*\n){3}/);
    expect(await (await fetch(health)).json()).toMatchObject({ ok: true });
    expect(await (await fetch(metrics)).text()).toContain('sqs_crew_jobs_total{outcome="succeeded",queue="videos"} 3');
    expect(await example.signal("SIGINT")).toMatchObject({ code: 0 });
  });

  test("tracing prints four spans of one trace", async (context) => {
    const lines = await runExample(context, "tracing");
    const [trace] = lines[0].match(/^trace (?!0+:)[0-9a-f]{32}/);
    const names = ["send videos", "upload", "encode video 17", "process videos"];
    expect(lines).toEqual(names.map((name) => `${trace}: ${name}`));
  });
});
