import { describe } from "vitest";
import { createRange, parseJsonLines, test, watchRequests } from "./support.js";

describe.concurrent("queue management", () => {
  test("a queue is created, listed, counted and deleted, in the Query protocol too", async ({ open, expect }) => {
    const { sqs, run } = await open();
    await run("create-queue orders --fifo --dead-letter failed --visibility-seconds 90 --protocol query");
    expect(await sqs.queue("orders.fifo").describe()).toMatchObject({ visibilitySeconds: 90 });
    await sqs.queue("failed.fifo").send(1, { groupId: "a" });
    const [list, stats, unconfirmed] = await Promise.all(
      ["list", "stats", "delete-queue orders.fifo"].map((args) => run(args)),
    );
    expect(list.stdout).toBe("failed.fifo\norders.fifo\n");
    expect(stats.stdout).toMatch(/\norders\.fifo +0 +0 +0 +1 +failed\.fifo\n/);
    expect(unconfirmed.code).toBe(2);
    expect((await run("delete-queue orders.fifo --yes")).stdout).toContain("failed.fifo, was not deleted");
    expect(await sqs.listQueues()).toHaveLength(1);
  });

  test("update-queue changes only the given settings", async ({ open, expect }) => {
    const { sqs, run } = await open();
    await run("create-queue videos --dead-letter --kms-key-id alias/jobs --tag team=media --retention-seconds 600");
    const { stdout } = await run("update-queue videos --max-receives 3 --attribute VisibilityTimeout=90");
    expect(stdout).toContain("Updated videos");
    expect(await sqs.queue("videos").describe()).toMatchObject({
      visibilitySeconds: 90,
      retentionSeconds: 600,
      kmsKeyId: "alias/jobs",
      redrivePolicy: { maxReceives: 3 },
    });
    expect(await run("update-queue videos")).toMatchObject({ code: 2, stderr: expect.stringContaining("a setting") });
  });

  test("stats --watch prints no early estimate, and exits when its output closes", async ({ open, expect }) => {
    const { sqs, start } = await open();
    const queue = await sqs.createQueue("videos");
    await queue.sendAll(createRange(5));
    const { child, ended, waitForOutput } = start("stats videos --watch --interval-seconds 0.1");
    await waitForOutput("stdout", /videos +5 /);
    await queue.delete((await queue.receive())[0]);
    const [line] = await waitForOutput("stdout", /videos +4 .*\n/);
    expect(line).toMatch(/[█░]\n$/);
    child.stdout.destroy();
    expect(await ended).toMatchObject({ code: 0, stderr: "" });
  });

  test("peek needs --force if a receive could dead-letter a message", async ({ open, expect }) => {
    const { sqs, run, bodies } = await open();
    for (const name of ["videos", "videos.fifo"])
      await (await sqs.createQueue(name, { deadLetter: true })).send(1, { groupId: "a" });
    expect(await run("peek videos.fifo")).toMatchObject({ code: 2, stderr: expect.stringContaining("add --force") });
    expect(bodies("received")).toEqual([]);
    expect((await run("peek videos.fifo --force --max 1")).stdout).toMatch(/body +1\n/);
    expect((await run("peek videos --max 1")).stdout).toMatch(/body +1\n/);
  });

  test("peek escapes control characters, and explains a missing reason", async ({ open, expect }) => {
    const { sqs, run } = await open();
    const queue = await sqs.createQueue("videos", { format: "text", deadLetter: true, maxReceives: 1 });
    const text = "a\u009b2J\u202e\r\nb";
    await queue.send(text, { attributes: { note: text } });
    for (const _ of createRange(2)) await queue.receive({ visibilitySeconds: 0, waitSeconds: 0 });
    const textResult = await run("peek videos-dead --max 1");
    const jsonResult = await run("peek videos-dead --max 1 --json");
    expect(textResult.stdout + jsonResult.stdout).not.toMatch(/[\u009b\u202e\r]/);
    expect(parseJsonLines(jsonResult.stdout)).toMatchObject([{ text, attributes: { note: text } }]);
    expect(textResult.stderr).toMatch(/redrive policy moved has no reason.*--dead-letter/);
  });

  for (const [args, action] of [
    ["peek dead --max 1000", "ReceiveMessage"],
    ["redrive dead --to videos", "DeleteMessage"],
  ]) {
    test(`Ctrl-C in ${args} leaves no message in flight`, async ({ open, expect }) => {
      const { allow, reached } = watchRequests(action, 2);
      const { sqs, start } = await open({ allow, latencyMs: 30 });
      const queues = await Promise.all([sqs.createQueue("dead"), sqs.createQueue("videos")]);
      await queues[0].sendAll(createRange(3000));
      const { child, ended } = start(args);
      await reached;
      child.kill("SIGINT");
      expect(await ended).toMatchObject({ code: 1, stderr: expect.stringContaining("Interrupted.") });
      const [dead, videos] = await Promise.all(queues.map((queue) => queue.stats()));
      expect(dead.visible + videos.visible).toBe(3000);
    });
  }

  test("redrive requires --to when a message has no known source", async ({ open, expect }) => {
    const { sqs, run } = await open();
    await (await sqs.createQueue("dead")).send(1);
    expect(await run("redrive dead")).toMatchObject({ code: 1, stderr: expect.stringContaining("with --to") });
  });
});
