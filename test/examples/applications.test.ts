import { describe, expect, test } from "vitest";
import { startLocalSqs } from "../../src/local/index.js";
import { runExample, startExample } from "./run.js";

describe.concurrent("examples for applications", () => {
  test("the testing example's 4 tests pass", async (context) => {
    expect(await runExample(context, "testing")).toContainEqual(expect.stringMatching(/ pass 4$/));
  });

  test("the mocking example's 3 tests pass", async (context) => {
    expect(await runExample(context, "mocking")).toContainEqual(expect.stringMatching(/ pass 3$/));
  });

  test("the migrated program ships and deletes both orders", async (context) => {
    expect(await runExample(context, "migrating")).toEqual([
      "Shipped order 1.",
      "Shipped order 2.",
      "2 messages deleted.",
    ]);
  });

  test("middleware runs around the handler, and adds a field", async (context) => {
    expect(await runExample(context, "middleware")).toEqual([
      "attempt 1 started",
      "invoice 17 for acme",
      "attempt 1 ended",
    ]);
  });

  test("a batch worker saves every click except the invalid one", async (context) => {
    expect(await runExample(context, "batches")).toEqual(["999 saved, 1 failed."]);
  });

  async function setUpNest(context) {
    const local = await startLocalSqs();
    context.onTestFinished(() => local.close());
    return { local, startApp: () => startExample(context, "nestjs", { env: { AWS_ENDPOINT_URL: local.endpoint } }) };
  }

  test("NestJS finishes and deletes the running job on SIGTERM", async (context) => {
    const { local, startApp } = await setUpNest(context);
    await (await local.sqs.createQueue("videos")).send({ input: "a.mov" });
    const app = startApp();
    await app.waitForOutput(/Encoding a.mov/);
    expect((await app.signal("SIGTERM")).stdout).toContain("Encoded a.mov.");
    expect(local.counts().deleted).toBe(1);
  });

  test("NestJS exits with QueueDoesNotExist if its queue is missing", async (context) => {
    const { code, stderr } = await (await setUpNest(context)).startApp().ended;
    expect(code).toBe(1);
    expect(stderr).toContain("QueueDoesNotExist");
  });
});
