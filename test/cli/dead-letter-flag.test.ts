import { describe } from "vitest";
import { startStubServer } from "../support/test-environment.js";
import { test } from "./support.js";

describe.concurrent("work --dead-letter with no value", () => {
  test("moves a failed job to the redrive policy's target, with the reason", async ({ open, expect }) => {
    const { run, sqs } = await open();
    await (await sqs.createQueue("videos", { deadLetter: true })).send(1);
    const { code } = await run("work videos --max-receives 1 --stop-after-jobs 1 --dead-letter -- false");
    const [{ deadLetter }] = await sqs.queue("videos-dead").receive({ waitSeconds: 1 });
    expect(code).toBe(0);
    expect(deadLetter.reason).toContain("exited with code 1");
  });

  test("is rejected if the queue has no redrive policy", async ({ open, expect }) => {
    const { run, sqs } = await open();
    await sqs.createQueue("videos");
    const { code, stderr } = await run("work videos --dead-letter -- false");
    expect(code).toBe(2);
    expect(stderr).toContain("--dead-letter needs a queue's name here");
  });
});

test("work --dead-letter NAME resolves the name in the source queue's region and account", async ({ open, expect }) => {
  const { run, sqs, server } = await open();
  await (await sqs.createQueue("videos")).send(1);
  await sqs.createQueue("failed");
  const { endpoint, receivedRequests } = await startStubServer(
    (request) => request.forward(request.body.replaceAll("111122223333", "000000000000")),
    server.endpoint,
  );
  const source = "arn:aws:sqs:eu-west-1:111122223333:videos";
  await run(
    `work ${source} --endpoint-url ${endpoint} --dead-letter failed --max-receives 1 --stop-after-jobs 1 -- false`,
  );
  const { headers, body } = receivedRequests.find(({ action }) => action === "SendMessageBatch");
  expect(headers.authorization).toContain("/eu-west-1/sqs/");
  expect(JSON.parse(body).QueueUrl).toBe(`${endpoint}/111122223333/failed`);
});
