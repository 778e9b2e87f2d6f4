import { readdir } from "node:fs/promises";
import { describe } from "vitest";
import { createRange, parseJsonLines, test, watchRequests } from "./support.js";

// Version 1 of the saved-message format. Users have such files, so these lines must not change.
const VERSION_1 = String.raw`{"sqsCrewMessage":1,"text":"{\"id\": 12345678901234567890}\n","attributes":{"size":{"DataType":"Number.int","StringValue":"12345678901234567890"},"hash":{"DataType":"Binary","BinaryValue":"AP8="}},"groupId":"a","id":"m-1","sentAt":"2026-01-02T03:04:05.000Z"}
{"sqsCrewMessage":1,"text":"not JSON","attributes":{"app":"shop"},"groupId":"a","deduplicationId":"d-1","line":7}
{"sqsCrewMessage":1,"text":"later","groupId":"a","delaySeconds":900,"line":8}
`;

const RESTORED = {
  text: '{"id": 12345678901234567890}\n',
  groupId: "a",
  rawAttributes: {
    size: { DataType: "Number.int", StringValue: "12345678901234567890" },
    hash: { DataType: "Binary", BinaryValue: "AP8=" },
  },
};

describe.concurrent("flush", () => {
  test("without a terminal, prints the queue's counts, requires --yes and creates no file", async ({
    open,
    expect,
  }) => {
    const { sqs, run, bodies, directory } = await open();
    await (await sqs.createQueue("videos")).sendAll([1, 2]);
    const { code, stderr } = await run("flush videos --save copy.jsonl", { input: "y\n" });
    expect(stderr).toMatch(/account 000000000000, region us-east-1.* 2 visible messages.*add --yes/);
    expect(code).toBe(2);
    expect(bodies("deleted")).toEqual([]);
    expect(await readdir(directory)).toEqual([]);
  });

  test("suggests --purge for delayed messages", async ({ open, expect }) => {
    const { sqs, run } = await open();
    await (await sqs.createQueue("videos")).send(1, { delaySeconds: 900 });
    expect((await run("flush videos --yes")).stderr).toMatch(/still counts 1 message: in flight.*--purge/);
  });

  test("--purge calls PurgeQueue, and warns if it is interrupted", async ({ open, expect }) => {
    const { allow, reached } = watchRequests("PurgeQueue", 1);
    const { sqs, start, bodies } = await open({ allow });
    await (await sqs.createQueue("videos")).send(1, { delaySeconds: 900 });
    const { child, ended } = start("flush videos --yes --purge");
    await reached;
    child.kill("SIGINT");
    expect((await ended).stderr).toContain("send nothing to videos for 60 s");
    expect(bodies("purged")).toEqual(["1"]);
  });

  test("--save never overwrites a file", async ({ open, expect }) => {
    const { sqs, run, write, read, bodies } = await open();
    await (await sqs.createQueue("videos")).send(1);
    await write("copy.jsonl", "existing");
    const { code } = await run("flush videos --yes --save copy.jsonl");
    expect(code).toBe(2);
    expect(await read("copy.jsonl")).toBe("existing");
    expect(bodies("received")).toEqual([]);
  });

  test("after Ctrl-C each message is either saved or visible", async ({ open, expect }) => {
    const { allow, reached } = watchRequests("DeleteMessage", 1);
    const { sqs, start, read, bodies } = await open({ allow });
    const queue = await sqs.createQueue("videos");
    await queue.sendAll(createRange(5000));
    const { child, ended } = start("flush videos --yes --save copy.jsonl");
    await reached;
    child.kill("SIGINT");
    const { code, stderr } = await ended;
    const saved = parseJsonLines(await read("copy.jsonl")).map(({ text }) => text);
    expect(code).toBe(1);
    expect(stderr).toContain(`Deleted ${saved.length.toLocaleString("en-US")} `);
    expect(saved.sort()).toEqual(bodies("deleted").sort());
    expect(await queue.stats()).toEqual({ visible: 5000 - saved.length, inFlight: 0, delayed: 0 });
  });
});

describe.concurrent("saved messages", () => {
  test("of version 1 are restored, under any file name", async ({ open, expect }) => {
    const { sqs, run, write } = await open();
    const queue = await sqs.createQueue("videos", { format: "text" });
    await write("copy.txt", VERSION_1);
    await run("send videos copy.txt");
    expect(await queue.receive({ max: 10 })).toMatchObject([
      RESTORED,
      { text: "not JSON", attributes: { app: "shop" } },
    ]);
    expect((await queue.stats()).delayed).toBe(1);
  });

  test("keep the source that SQS recorded, for a redrive", async ({ open, expect }) => {
    const { sqs, run, server } = await open();
    const queue = await sqs.createQueue("videos", { deadLetter: true, maxReceives: 1 });
    await queue.send(1);
    while (server.depth("videos").visible > 0) await queue.receive({ visibilitySeconds: 0, waitSeconds: 0 });
    await run("flush videos-dead --yes --max 1 --save copy.jsonl");
    await run("send videos-dead copy.jsonl");
    expect(await sqs.queue("videos-dead").redrive({ max: 1 })).toMatchObject({ moved: 1 });
    await run("send videos copy.jsonl");
    expect(await queue.receive({ max: 2 })).toMatchObject([{ deadLetter: undefined }, { deadLetter: undefined }]);
  });

  test("keep their checkpoint, also in the file of a failed restore", async ({ open, expect }) => {
    let canSend = false;
    const { sqs, run, write } = await open({ allow: (action) => canSend || action !== "SendMessage" });
    const queue = await sqs.createQueue("videos");
    await write("a.jsonl", '{"sqsCrewMessage":1,"text":"1","checkpoint":{"frame":7}}\n');
    await run("send videos a.jsonl");
    canSend = true;
    await run("send videos a.unsent.jsonl");
    await run("flush videos --yes --max 1 --save b.jsonl");
    await run("send videos b.jsonl");
    expect(await queue.receive({ waitSeconds: 1 })).toMatchObject([{ body: 1, checkpoint: { frame: 7 } }]);
    const attributes = createRange(10).map((index) => `--attribute=a${index}=1`);
    expect((await run(["send", "videos", "b.jsonl", ...attributes])).stderr).toContain("exceeds 10 attributes");
  });

  test("keep their job set, where a restore makes them pending", async ({ open, expect }) => {
    const { sqs, run, write } = await open();
    const queue = await sqs.createQueue("videos");
    await write("jobs.csv", "id\n7\n");
    const runTracked = (line) => run(`${line} --tracker sqlite:jobs.db`);
    await runTracked("send videos jobs.csv --job-set launch --key-field id");
    await runTracked("flush videos --yes --max 1 --save copy.jsonl");
    await runTracked("send videos copy.jsonl");
    expect((await runTracked("status launch 7 --json")).stdout).toContain('"status":"pending"');
    expect(await queue.receive({ waitSeconds: 1 })).toMatchObject([{ jobSet: { name: "launch", key: "7" } }]);
    await runTracked("cancel launch 7");
    expect((await runTracked("send videos copy.jsonl")).stdout).toContain("A worker will discard 1 of them");
  });

  test("are written as version 1, and are not deduplicated when restored to a FIFO queue", async ({ open, expect }) => {
    const { sqs, run, read } = await open();
    const queue = await sqs.createQueue("videos.fifo", { format: "text", contentBasedDeduplication: true });
    const { id } = await queue.send(RESTORED.text, { groupId: "a", attributes: RESTORED.rawAttributes });
    await run("flush videos.fifo --yes --save copy.jsonl");
    const version1Record = JSON.parse(VERSION_1.split("\n")[0]);
    expect(parseJsonLines(await read("copy.jsonl"))).toEqual([
      { ...version1Record, id, sentAt: expect.stringMatching(/^\d{4}-.*Z$/) },
    ]);
    await run("send videos.fifo copy.jsonl");
    expect(await queue.receive({ waitSeconds: 1 })).toMatchObject([RESTORED]);
  });
});
