import { mkdir, readdir, rmdir } from "node:fs/promises";
import { join } from "node:path";
import { describe } from "vitest";
import { createRange, parseJsonLines, test, watchRequests } from "./support.js";

const joinLines = (values) => `${values.join("\n")}\n`;

describe.concurrent("send", () => {
  test("preserves the text, and all digits of the group and deduplication IDs", async ({ open, expect }) => {
    const { sqs, run } = await open();
    const queue = await sqs.createQueue("orders.fifo");
    const [first, second] = [1, 2].map((n) => `{ "id": 9007199254740992${n}, "user": 12345678901234567890 }`);
    await run("send orders.fifo --group-field user --dedup-field id --attribute app=a=b", {
      input: joinLines([first, second, first]),
    });
    const sharedFields = { groupId: "12345678901234567890", attributes: { app: "a=b" } };
    expect(await queue.receive({ max: 10 })).toMatchObject([first, second].map((text) => ({ text, ...sharedFields })));
  });

  test("sends nothing from a pipe whose line 9,000 SQS would reject", async ({ open, expect }) => {
    const { sqs, run, bodies } = await open();
    await sqs.createQueue("videos");
    const { code, stderr } = await run("send videos", { input: joinLines([...createRange(8999), "bell\u0007"]) });
    expect(stderr).toMatch(/^sqs-crew: standard input, line 9000: the body contains U\+0007.* Nothing was sent\.\n$/);
    expect(code).toBe(1);
    expect(bodies("sent")).toEqual([]);
  });

  test("sends UTF-16 without a byte-order mark only with --encoding", async ({ open, expect }) => {
    const { sqs, run, write, bodies } = await open();
    await sqs.createQueue("videos");
    await write("jobs.txt", Buffer.from("id\turl\r\n1\ta.mp4\r\n", "utf16le"));
    expect(await run("send videos jobs.txt")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(
        /^sqs-crew: jobs\.txt, line 1: .*the file is not UTF-8 text.*--encoding.*Nothing was sent/,
      ),
    });
    expect((await run("send videos jobs.txt --encoding utf-16le")).stderr).toMatch(/--format tsv.*--format lines/);
    expect(bodies("sent")).toEqual([]);
    await run("send videos jobs.txt --encoding utf-16le --format tsv");
    expect(bodies("sent")).toEqual(['{"id":"1","url":"a.mp4"}']);
  });

  test("--dry-run shows the first job and makes no request", async ({ open, expect }) => {
    const { server, run, write } = await open();
    await write("jobs.csv", "Videos\nid;title\n007;Intro\n");
    expect(await run("send videos jobs.csv --dry-run")).toEqual({
      code: 0,
      stdout:
        'Checked 1 job, read as CSV with the columns "id", "title". Nothing was sent.\nFirst job: {"id":"007","title":"Intro"}\n',
      stderr: "The header is line 2. Earlier lines are skipped.\n",
    });
    expect(server.counts().requests).toEqual({});
  });

  test("sends a table with no header under --columns, and prints the column names", async ({ open, expect }) => {
    const { sqs, run, write, bodies } = await open();
    await sqs.createQueue("videos");
    await write("manifest.csv", "media,clips/a.mp4\nmedia,clips/b.mp4\n");
    const { stdout } = await run("send videos manifest.csv --columns bucket,key");
    expect(stdout).toBe('Sent 2 jobs to videos, read as CSV with the columns "bucket", "key".\n');
    expect(bodies("sent")).toEqual(["a", "b"].map((name) => `{"bucket":"media","key":"clips/${name}.mp4"}`));
  });

  test.for([
    ["csv", "id\na\uFFFE\uFFFF\n"],
    ["json", '[{"id":"a\uFFFE\uFFFF"}]'],
    ["jsonl", '{"id":"a\uFFFE\uFFFF"}'],
  ])("escapes the two characters in %s that SQS forbids and JSON allows", async ([format, input], { open, expect }) => {
    const { sqs, run, bodies } = await open();
    await sqs.createQueue("videos");
    await run(`send videos --format ${format}`, { input });
    expect(bodies("sent")).toEqual(['{"id":"a\\ufffe\\uffff"}']);
  });

  test("after Ctrl-C writes the unsent jobs to a new file that send accepts", async ({ open, expect }) => {
    const { allow, reached } = watchRequests("SendMessage", 2);
    const { sqs, start, run, write, read, bodies } = await open({ allow });
    await sqs.createQueue("videos.fifo");
    const jobs = createRange(3000).map((n) => `{"n":${n}}`);
    await write("jobs.jsonl", joinLines(jobs));
    await write("jobs.unsent.jsonl", "existing");
    const { child, ended } = start("send videos.fifo jobs.jsonl --group-id all");
    await reached;
    child.kill("SIGINT");
    expect(await ended).toMatchObject({ code: 1, stderr: expect.stringContaining("in jobs.unsent-2.jsonl") });
    expect(await read("jobs.unsent.jsonl")).toBe("existing");
    expect((await run("send videos.fifo jobs.unsent-2.jsonl")).code).toBe(0);
    expect(bodies("sent")).toEqual(jobs);
  });

  test("saves possibly sent jobs separately, with their options", async ({ open, expect }) => {
    const { sqs, run, read } = await open({ faults: { drop: 1, actions: ["SendMessageBatch"] } });
    await sqs.createQueue("videos.fifo");
    const { code, stdout } = await run("send videos.fifo --group-id g --dedup-field n --json", {
      input: joinLines(createRange(25).map((n) => `{"n":${n}}`)),
    });
    const { sent, maybeSent, unsent } = JSON.parse(stdout);
    expect(code).toBe(1);
    expect(sent).toBe(0);
    expect(maybeSent.count).toBe(10);
    expect(unsent.count).toBe(15);
    expect(parseJsonLines(await read(maybeSent.file)).map(({ line }) => line - 1)).toEqual(createRange(10));
    expect((await read(unsent.file)).split("\n")[0]).toBe(
      '{"sqsCrewMessage":1,"text":"{\\"n\\":10}","groupId":"g","deduplicationId":"10","line":11}',
    );
  });

  test("lists the unsent line numbers if it cannot write the file", async ({ open, expect }) => {
    const { allow, reached } = watchRequests("GetQueueUrl", 1);
    const { sqs, start, directory } = await open({ allow });
    await sqs.createQueue("small", { attributes: { MaximumMessageSize: "1024" } });
    const cwd = join(directory, "deleted");
    await mkdir(cwd);
    const { child, ended } = start("send small", { cwd });
    await reached;
    await rmdir(cwd);
    const largeBody = "x".repeat(2000);
    child.stdin.end(joinLines(["a", largeBody, "b", largeBody, largeBody]));
    expect((await ended).stderr).toMatch(
      /Sent 2 of 5 jobs\. Not sent: 3, on lines 2, 4-5\. Cannot create small\.unsent/,
    );
    expect(await readdir(directory)).toEqual([]);
  });
});
