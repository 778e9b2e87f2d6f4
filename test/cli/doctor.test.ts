import { describe } from "vitest";
import { checkSettings } from "../../src/cli/doctor/settings.js";
import { systemClock } from "../../src/util/clock.js";
import { createRange, parseJsonLines, test, watchRequests } from "./support.js";

const getFindings = ({ stdout }, ...levels) => parseJsonLines(stdout).filter(({ level }) => levels.includes(level));

describe.concurrent("doctor", () => {
  test("a default queue passes, and no message is touched", async ({ open, expect }) => {
    const { sqs, run, server } = await open();
    await (await sqs.createQueue("videos", { deadLetter: true })).send(1);
    const result = await run("doctor videos --json");
    expect(result.code).toBe(0);
    expect(getFindings(result, "warning", "error")).toEqual([]);
    expect(getFindings(result, "unchecked")).toMatchObject([
      { message: expect.stringContaining("sqs:ReceiveMessage") },
    ]);
    expect(server.ledger.map(({ event }) => event)).toEqual(["sent"]);
    expect((await run("doctor videos --protocol query")).stdout).toMatch(
      /^ok +permissions: sqs:DeleteMessage on .*videos is allowed/m,
    );
  });

  test.for([
    ["warning", "has none", {}, ""],
    ["error", "has none", {}, " --dead-letter"],
    ["error", "after 1 receive", { deadLetter: true, maxReceives: 1 }, ""],
    ["warning", "--max-receives 11 is never reached", { deadLetter: true }, " --max-receives 11"],
    ["warning", "an outage", { deadLetter: true, retentionSeconds: 3600 }, ""],
    ["error", "20 jobs in 2 slots", { deadLetter: true, retentionSeconds: 400_000 }, " --job-seconds 40000 --slots 2"],
    ["warning", "has no KMS key", { deadLetter: "plain", kmsKeyId: "1234" }, ""],
    ["error", "less than its source", { deadLetter: "brief" }, ""],
  ])("it reports a %s with %j", async ([level, text, settings, flags], { open, expect }) => {
    const { sqs, run } = await open();
    await Promise.all([sqs.createQueue("brief", { retentionSeconds: 600 }), sqs.createQueue("plain")]);
    await (await sqs.createQueue("videos", settings)).sendAll(createRange(20));
    const result = await run(`doctor videos --json${flags}`);
    expect(getFindings(result, "warning", "error")).toMatchObject([
      { level, message: expect.stringContaining(text), fix: expect.any(String) },
    ]);
    expect(result.code).toBe(level === "error" ? 1 : 0);
  });

  test.for([
    ["DeleteMessage", "videos"],
    ["ChangeMessageVisibility", "videos"],
    ["SendMessage", "videos"],
    ["SendMessage", "videos-dead"],
    ["GetQueueAttributes", "videos"],
  ])("it finds that %s on %s is denied", async ([deniedAction, deniedQueue], { open, expect }) => {
    let isRestricted = false;
    const isDenied = (action, name) =>
      (action === deniedAction && name === deniedQueue) || (action === "GetQueueAttributes" && name === "videos-dead");
    const { sqs, run } = await open({ allow: (action, name) => !(isRestricted && isDenied(action, name)) });
    await sqs.createQueue("videos", { deadLetter: true });
    isRestricted = true;
    const result = await run("doctor videos --json");
    const message = expect.stringMatching(`sqs:${deniedAction}.*${deniedQueue}`);
    expect(getFindings(result, "error")).toMatchObject([
      { check: "permissions", message, fix: expect.stringContaining("iam-policy work videos") },
    ]);
    expect(result.code).toBe(1);
  });

  test("it reports a wrong clock, a missing queue and wrong credentials", async ({ open, expect }) => {
    const skewed = await open({ clock: { ...systemClock, epochMs: () => Date.now() - 120_000 } });
    await skewed.sqs.createQueue("videos", { deadLetter: true });
    expect(getFindings(await skewed.run("doctor videos --json"), "warning")).toMatchObject([
      { check: "clock", message: expect.stringContaining("ahead of") },
    ]);
    expect(getFindings(await skewed.run("doctor missing --json"), "error")).toMatchObject([{ check: "region" }]);
    const verifying = await open({ credentials: { accessKeyId: "other", secretAccessKey: "other" } });
    expect(getFindings(await verifying.run("doctor videos --json"), "error")).toMatchObject([{ check: "identity" }]);
  });

  test("--self-test passes each step on a realistic server, and deletes its queues", async ({ open, expect }) => {
    const { sqs, run } = await open({ realistic: true });
    const result = await run("doctor --self-test --json");
    expect(
      getFindings(result, "ok")
        .map(({ check }) => check)
        .join(),
    ).toBe("create,send,heartbeat,retry,requeue,dead letter,redrive,flush,clean-up,clean-up");
    expect(result.code).toBe(0);
    expect(await sqs.listQueues()).toEqual([]);
  });

  test("--self-test fails at the step whose permission is missing", async ({ open, expect }) => {
    const { sqs, run } = await open({ allow: (action) => action !== "ChangeMessageVisibility" });
    const result = await run("doctor --self-test --json");
    expect(getFindings(result, "error")).toMatchObject([
      { check: "heartbeat", message: expect.stringContaining("sqs:ChangeMessageVisibility") },
    ]);
    expect(result.code).toBe(1);
    expect(await sqs.listQueues()).toEqual([]);
  });

  test.for(["CreateQueue", "ChangeMessageVisibility"])(
    "--self-test deletes its queues after Ctrl-C during %s",
    async (action, { open, expect }) => {
      const { allow, reached } = watchRequests(action, 1);
      const { sqs, start } = await open({ allow });
      const { child, ended } = start("doctor --self-test");
      await reached;
      child.kill("SIGINT");
      expect(await ended).toMatchObject({ code: 1, stdout: expect.stringContaining("Interrupted.") });
      expect(await sqs.listQueues()).toEqual([]);
    },
  );
});

test("doctor warns near SQS's limit on messages in flight", ({ expect }) => {
  const queue = {
    queueClient: { name: "videos" },
    retentionSeconds: 1e6,
    stats: { visible: 0, inFlight: 100_000, delayed: 0 },
  };
  expect(checkSettings(queue, undefined, { slots: 1 }).at(-1)).toMatchObject({
    level: "warning",
    check: "messages in flight",
  });
});
