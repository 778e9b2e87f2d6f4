import { describe } from "vitest";
import { test } from "./support.js";

const TIME = "2999-01-31T09:00+01:00";
const STORED = '"sqs-crew.run-at":"2999-01-31T08:00:00.000Z"';

describe.concurrent("send --run-at", () => {
  test("delays each job", async ({ open, expect }) => {
    const { run, sqs, server } = await open();
    await sqs.createQueue("videos");
    expect(await run(`send videos --run-at ${TIME}`, { input: "1\n2\n" })).toMatchObject({ code: 0 });
    expect(server.depth("videos")).toEqual({ visible: 0, inFlight: 0, delayed: 2 });
  });

  test("preserves the time through a file of unsent jobs, a flush and a restore", async ({ open, expect }) => {
    let isSendAllowed = false;
    const { run, sqs, read } = await open({ allow: (action) => action !== "SendMessage" || isSendAllowed });
    const queue = await sqs.createQueue("videos");
    expect(await run(`send videos --run-at ${TIME}`, { input: "1\n" })).toMatchObject({ code: 1 });
    expect(await read("videos.unsent.jsonl")).toContain(STORED);
    isSendAllowed = true;
    await run("send videos videos.unsent.jsonl");
    await run("flush videos --yes --save saved.jsonl");
    await run("send videos saved.jsonl");
    expect(JSON.stringify((await queue.receive({ waitSeconds: 1 }))[0].attributes)).toContain(STORED);
  });

  for (const [args, problem] of [
    ["videos --run-at 2030-01-31T09:00", "with a zone, such as 2030-01-31T09:00:00Z"],
    ["videos --run-at 2030-01-31", "with a zone"],
    ["videos --run-at 2030-02-30T09:00Z", "must be a date and time"],
    [`videos --run-at ${TIME} --delay-seconds 5`, "--run-at cannot be combined with a delay"],
    [`videos.fifo --run-at ${TIME} --group-id a`, "--run-at cannot be used on a FIFO queue"],
  ]) {
    test(`rejects ${args}`, async ({ open, expect }) => {
      const { run } = await open();
      const expected = { code: 2, stderr: expect.stringContaining(problem) };
      expect(await run(`send ${args}`, { input: "1\n" })).toMatchObject(expected);
    });
  }
});
