import { describe } from "vitest";
import { createRange, parseJsonLines, test } from "./support.js";

/** Seeds the queue `dead` with `count` dead letters of `videos`. Every fourth has a timeout as its reason. */
async function seedDeadLetters(sqs, count) {
  const [deadLetterQueue, videos] = await Promise.all([sqs.createQueue("dead"), sqs.createQueue("videos")]);
  const source = await videos.url();
  const formatReason = (n) => (n % 4 === 0 ? `timed out after ${n} s` : `no codec for ${n}.mp4`);
  await deadLetterQueue.sendAll(createRange(count), {
    each: (n) => ({ attributes: { "sqs-crew.reason": formatReason(n), "sqs-crew.source": source } }),
  });
  return { deadLetterQueue, videos };
}

describe.concurrent("dead letters", () => {
  test("are summarized, and one group is redriven after a dry run", async ({ open, expect }) => {
    const { sqs, run, server } = await open({ realistic: true });
    await seedDeadLetters(sqs, 40);
    const { stdout } = await run("peek dead --summary");
    expect(stdout).toBe("Found 40 messages in dead, by reason:\n30  [no codec for *]\n10  [timed out after * s]\n");
    const redriveArgs = ["redrive", "dead", "--reason", "[timed out after * s]"];
    expect((await run([...redriveArgs, "--dry-run"])).stdout).toBe("Would move 10 messages from dead.\n");
    expect(server.depth("videos").visible).toBe(0);
    expect(parseJsonLines((await run([...redriveArgs, "--json"])).stdout)).toMatchObject([{ moved: 10, skipped: 30 }]);
    expect(server.depth("dead").visible).toBe(30);
    expect(server.depth("videos").visible).toBe(10);
  });

  test("are selected by their source, and counted by source", async ({ open, expect }) => {
    const { sqs, run, bodies } = await open();
    const { deadLetterQueue } = await seedDeadLetters(sqs, 3);
    const source = await (await sqs.createQueue("audio")).url();
    await deadLetterQueue.send(7, { attributes: { "sqs-crew.source": source } });
    expect((await run("peek dead --summary")).stderr).toContain("By source: 3 from videos, 1 from audio.");
    await run("flush dead --yes --source audio");
    expect(bodies("deleted")).toEqual(["7"]);
  });

  test("are marked as shared by stats, if two queues have one dead-letter queue", async ({ open, expect }) => {
    const { sqs, run } = await open();
    for (const name of ["audio", "videos"]) await sqs.createQueue(name, { deadLetter: "dead" });
    await sqs.createQueue("emails", { deadLetter: true });
    expect((await run("stats")).stdout.match(/^\w+(?= .*\(shared\)$)/gm)).toEqual(["audio", "videos"]);
  });

  test("that a redrive copied and could not delete are printed by id", async ({ open, expect }) => {
    const { sqs, run, server } = await open({ allow: (action) => action !== "DeleteMessage" });
    await seedDeadLetters(sqs, 30);
    const { code, stdout, stderr } = await run("redrive dead");
    expect(code).toBe(1);
    expect(stderr).toContain("Copied but not deleted: 1 message");
    expect(stdout).toBe(`${server.ledger.find(({ event }) => event === "received").id}\n`);
  });

  test("are streamed, and deleted by id", async ({ open, expect }) => {
    const { sqs, run, bodies } = await open();
    await seedDeadLetters(sqs, 1500);
    const messages = parseJsonLines((await run("peek dead --all --json")).stdout);
    expect(new Set(messages.map(({ id }) => id)).size).toBe(1500);
    expect(bodies("received").length).toBe(1500);
    expect((await run("flush dead --dry-run --match 149")).stdout).toBe("Would delete 12 messages from dead.\n");
    const { stderr } = await run(`flush dead --yes --id ${messages[7].id} --id missing`);
    expect(bodies("deleted")).toEqual([messages[7].text]);
    expect(stderr).toContain("Found 1 of 2 ids");
  });

  test("are released when the stdout of peek --all closes", async ({ open, expect }) => {
    const { sqs, start, server } = await open();
    await seedDeadLetters(sqs, 3000);
    const { child, waitForOutput, ended } = start("peek dead --all");
    await waitForOutput("stdout", /reason/);
    child.stdout.destroy();
    expect((await ended).code).toBe(0);
    expect(server.depth("dead").visible).toBe(3000);
  });

  test("on FIFO, the blocked groups are listed", async ({ open, expect }) => {
    const { sqs, run } = await open();
    await (await sqs.createQueue("dead.fifo")).sendAll(createRange(30), { each: () => ({ groupId: "shop" }) });
    expect((await run("flush dead.fifo --yes --match 29")).stderr).toContain("more in 1 group: shop");
  });

  for (const args of [
    "flush videos.fifo --yes --match 1",
    "redrive videos.fifo --dry-run",
    "flush videos-dead --yes --purge --max 1",
    "flush videos-dead --yes --reason=",
    "flush videos-dead --yes --reason a --reason b",
  ]) {
    test(`${args} exits with code 2 before any receive`, async ({ open, expect }) => {
      const { sqs, run, bodies } = await open();
      for (const name of ["videos", "videos.fifo"])
        await (await sqs.createQueue(name, { deadLetter: true })).send(1, { groupId: "a" });
      expect((await run(args)).code).toBe(2);
      expect(bodies("received")).toEqual([]);
    });
  }

  test("that were saved keep their reason as dead letters, and lose it as jobs", async ({ open, expect }) => {
    const { sqs, run } = await open();
    const { deadLetterQueue, videos } = await seedDeadLetters(sqs, 1);
    await run("flush dead --yes --save copy.jsonl");
    await Promise.all([run("send dead copy.jsonl"), run("send videos copy.jsonl")]);
    expect((await deadLetterQueue.receive())[0].deadLetter.reason).toBe("timed out after 0 s");
    expect((await videos.receive())[0].attributes).toEqual({});
  });
});

test("stats counts dead letters that are in flight", async ({ open, expect }) => {
  const { sqs, run } = await open();
  await sqs.createQueue("videos", { deadLetter: true });
  await sqs.queue("videos-dead").sendAll([1, 2]);
  await sqs.queue("videos-dead").receive();
  expect((await run("stats videos")).stdout).toMatch(/ 2 {2}videos-dead\n/);
});
