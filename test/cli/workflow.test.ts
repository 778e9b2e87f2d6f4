import { createRange, parseJsonLines, test } from "./support.js";

test.concurrent("4,000 rows are sent and processed, and dead letters are peeked, redriven and flushed", async ({
  open,
  expect,
}) => {
  const { run, write } = await open({ ledger: false });
  const runJson = async (args) => {
    const { code, stdout, stderr } = await run(`${args} --json`);
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
    return parseJsonLines(stdout);
  };
  await write(
    "jobs.csv",
    `id,input\n${createRange(4000)
      .map((n) => `00${n},clip-${n}.mp4\n`)
      .join("")}`,
  );
  await write(
    "encode.mjs",
    `export default ({ body }) => { if (body.id % 160 === 0) throw new Error("no codec for " + body.id); };`,
  );

  expect(await runJson("create-queue videos --dead-letter --max-receives 2")).toMatchObject([
    { deadLetter: "videos-dead" },
  ]);
  expect(await runJson("send videos jobs.csv")).toEqual([{ queue: "videos", sent: 4000, columns: ["id", "input"] }]);
  const events = await runJson(
    "work videos --handler encode.mjs --concurrency 50 --dead-letter videos-dead --backoff-base-seconds 0 --stop-after-jobs 4025",
  );
  expect(events.at(-1)).toMatchObject({ event: "stopped", succeeded: 3975, failed: 50, deadLettered: 25 });
  expect(await runJson("stats videos")).toMatchObject([{ visible: 0, inFlight: 0, deadLetter: { visible: 25 } }]);

  const deadLetters = await runJson("peek videos-dead --max 25");
  expect(new Set(deadLetters.map(({ text }) => text)).size).toBe(25);
  for (const { text, reason } of deadLetters) expect(reason).toBe(`no codec for ${JSON.parse(text).id}`);

  expect(await runJson("redrive videos-dead")).toMatchObject([{ moved: 25, failed: [] }]);
  expect(await runJson("flush videos --yes")).toEqual([{ queue: "videos", deleted: 25, remaining: 0 }]);
  expect(await runJson("flush videos --yes")).toEqual([{ queue: "videos", deleted: 0, remaining: 0 }]);
});

test.concurrent("plain lines reach a command and a module unchanged", async ({ open, expect }) => {
  const { sqs, run, write } = await open();
  await sqs.createQueue("clips.fifo");
  await write("print.mjs", "export default ({ body }) => console.log(typeof body, body);");
  await run("send clips.fifo --group-id all", { input: "a b.mp4\n12345678901234567890\nc.mp4\n" });
  const module = await run("work clips.fifo --stop-after-jobs 2 --handler print.mjs");
  expect(module.stdout).toBe("string a b.mp4\nstring 12345678901234567890\n");
  expect((await run("work clips.fifo --stop-after-jobs 1 -- cat")).stdout).toBe("c.mp4");
});
