import { describe } from "vitest";
import { createS3Event, createSnsEvent, TOPIC } from "../support/events.js";
import { startS3Stub } from "../support/s3.js";
import { parseJsonLines, test } from "./support.js";

describe.concurrent("--envelope", () => {
  test("a command receives the inner text, and the envelope in environment variables", async ({ open, expect }) => {
    const { sqs, run } = await open();
    await (await sqs.createQueue("news", { format: "text" })).send(
      createSnsEvent("hello", { colour: { Type: "String", Value: "red" } }),
    );
    const script = 'echo "$(cat) $SQS_CREW_ATTR_COLOUR"; printenv SQS_CREW_ENVELOPE';
    const { stdout } = await run([..."work news --envelope sns --stop-after-jobs 1 -- sh -c".split(" "), script]);
    const [first, envelope] = stdout.split("\n");
    expect(first).toBe("hello red");
    expect(JSON.parse(envelope)).toEqual({ sns: expect.objectContaining({ TopicArn: TOPIC }) });
  });

  test("an isolated module receives the body and the envelope", async ({ open, expect }) => {
    const { sqs, run, write } = await open();
    await (await sqs.createQueue("uploads", { format: "text" })).send(createSnsEvent(createS3Event("a+b")));
    await write("show.mjs", "export default ({ body, envelope }) => console.log(body[0].key, envelope.sns.TopicArn);");
    const { stdout } = await run("work uploads --envelope s3 --stop-after-jobs 1 --handler show.mjs --isolate");
    expect(stdout).toBe(`a b ${TOPIC}\n`);
  });
});

describe.concurrent("--large-bodies", () => {
  const padding = "x".repeat(5_000_000);
  const job = JSON.stringify({ id: "1", pad: padding });

  async function openWithBucket(open, onTestFinished) {
    const [fixture, s3] = [await open(), await startS3Stub(onTestFinished)];
    await fixture.sqs.createQueue("jobs");
    return { ...fixture, s3, run: (args) => fixture.run(args, { env: { AWS_ENDPOINT_URL_S3: s3.endpoint } }) };
  }

  for (const [file, content] of Object.entries({
    "a.jsonl": job,
    "a.json": `[${job}]`,
    "a.csv": `id,pad\n1,${padding}\n`,
  })) {
    test(`send reads a large job from ${file}, and uploads it once`, async ({ open, expect, onTestFinished }) => {
      const { run, write, s3 } = await openWithBucket(open, onTestFinished);
      await write(file, content);
      expect(await run(`send jobs ${file} --large-bodies bodies`)).toMatchObject({ code: 0 });
      expect([...s3.objects.values()].map((object) => `${object}` === job)).toEqual([true]);
    });
  }

  test("a saved file contains the pointer, and its job runs after a restore", async ({
    open,
    expect,
    onTestFinished,
  }) => {
    const { run, write, read, s3 } = await openWithBucket(open, onTestFinished);
    await write("a.jsonl", job);
    expect(await run("send jobs a.jsonl --large-bodies bodies --dry-run")).toMatchObject({ code: 0 });
    await run("send jobs a.jsonl --large-bodies bodies");
    const [peeked] = parseJsonLines((await run("peek jobs --max 1 --json")).stdout);
    expect(peeked.error).toBeUndefined();
    expect(await run("flush jobs --yes --save saved.jsonl")).toMatchObject({ code: 0 });
    expect(parseJsonLines(await read("saved.jsonl"))).toMatchObject([{ text: peeked.text }]);
    expect(await run("send jobs saved.jsonl")).toMatchObject({ code: 0 });
    expect(s3.requests).toEqual([expect.stringMatching(/^PUT/)]);
    const withoutFlag = await run("work jobs --stop-after-jobs 1 --backoff-base-seconds 0 -- wc -c");
    expect(withoutFlag).toMatchObject({ stdout: "", stderr: expect.stringContaining("Add --large-bodies") });
    const passThrough = await run([
      ..."work jobs --no-large-bodies --stop-after-jobs 1 --backoff-base-seconds 0 -- sh -c".split(" "),
      "cat; exit 1",
    ]);
    expect(passThrough.stdout).toBe(peeked.text);
    const flags = "--large-bodies other,bodies --large-bodies-delete-after-success";
    const { stdout } = await run(`work jobs ${flags} --stop-after-jobs 1 -- wc -c`);
    expect(Number(stdout)).toEqual(job.length);
    expect(s3.objects.size).toBe(0);
  });

  test("an oversized body or an inapplicable flag is rejected before any upload", async ({
    open,
    expect,
    onTestFinished,
  }) => {
    const { run, write, s3 } = await openWithBucket(open, onTestFinished);
    await write("a.jsonl", job);
    const overLimit = await run("send jobs a.jsonl --large-bodies bodies --large-bodies-max-bytes 2000000");
    expect(overLimit).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/line 1: .*limit for large bodies \(maxBytes\) is 2000000/),
    });
    const unusedFlag = await run("send jobs a.jsonl --large-bodies-max-bytes 9");
    expect(unusedFlag).toMatchObject({ code: 2, stderr: "sqs-crew: --large-bodies-max-bytes needs --large-bodies\n" });
    expect(s3.requests).toEqual([]);
  });
});
