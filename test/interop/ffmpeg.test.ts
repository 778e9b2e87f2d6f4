import { execFile, execFileSync } from "node:child_process";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { startLocalSqs } from "../../src/local/index.js";
import { runExample, startExample } from "../examples/run.js";
import { createTempDirectory, waitUntil } from "../handlers/support.js";

async function seedQueue(context, files) {
  const local = await startLocalSqs();
  context.onTestFinished(() => local.close());
  const env = { AWS_ENDPOINT_URL: local.endpoint };
  await runExample(context, "producer", { env, args: files });
  return { local, env };
}

test("the ffmpeg example encodes clips, and dead-letters a file that is not a video", async (context) => {
  const directory = createTempDirectory();
  const clips = ["one.mov", "with a space.avi"].map((name) => join(directory, name));
  const sources = ["testsrc=duration=1:size=1280x720:rate=10", "sine=duration=1"];
  for (const clip of clips) {
    execFileSync("ffmpeg", [
      "-v",
      "error",
      ...sources.flatMap((source) => ["-f", "lavfi", "-i", source]),
      "-c:v",
      "mpeg4",
      clip,
    ]);
  }
  const invalidFile = join(directory, "notes.mov");
  writeFileSync(invalidFile, "Remember to film something.");
  const { local, env } = await seedQueue(context, [...clips, invalidFile]);

  const worker = startExample(context, "ffmpeg", { env });
  await waitUntil(() => expect(local.counts().deleted).toBe(3));
  expect(await worker.signal("SIGTERM")).toMatchObject({ code: 0 });

  for (const clip of clips) {
    const probe = execFileSync("ffprobe", ["-v", "error", "-show_streams", "-of", "json", `${clip}.360p.mp4`]);
    expect(JSON.parse(probe).streams).toMatchObject([
      { codec_name: "h264", width: 640, height: 360 },
      { codec_name: "aac" },
    ]);
  }
  expect(readdirSync(directory)).toHaveLength(5);
  const deadLetters = await local.sqs.queue("videos-dead").receive({ max: 10 });
  expect(deadLetters).toMatchObject([{ deadLetter: { reason: `${invalidFile} is not a video` } }]);
});

test("without ffmpeg the example's worker exits, and leaves the job in the queue", async (context) => {
  const { local, env } = await seedQueue(context, ["one.mov"]);
  const { ended } = startExample(context, "ffmpeg", { env: { ...env, PATH: createTempDirectory() } });
  expect(await ended).toMatchObject({ code: 1, stderr: expect.stringContaining("ffmpeg is not installed") });
  expect(await local.sqs.queue("videos").stats()).toMatchObject({ visible: 1 });
});

test("the backlog example shows priority, progress, a stall and a redrive in a terminal", {
  timeout: 300_000,
}, async (context) => {
  // The example waits 4 s for the counts, where SQS would need 60.
  const local = await startLocalSqs({ realistic: true, countLagSeconds: 2, ledger: true });
  context.onTestFinished(() => local.close());
  const directory = createTempDirectory();
  const env = { ...process.env, AWS_ENDPOINT_URL: local.endpoint, DIRECTORY: directory };
  const command = 'stty rows 30 cols 120; bash examples/backlog.sh "$DIRECTORY"';
  const { stdout } = await promisify(execFile)("script", ["-qec", command, "/dev/null"], {
    env,
    signal: context.signal,
  });

  const sentAtMs = local.ledger.find(({ event, queue }) => event === "sent" && queue === "paid").atMs;
  const laterReceives = local.ledger.filter(({ event, atMs }) => event === "received" && atMs >= sentAtMs);
  // One poll of `bulk` may already have been in flight.
  expect(laterReceives.map(({ queue }) => queue).join()).toMatch(/^(bulk,)?paid,paid,bulk/);
  expect(stdout).toMatch(/█.*\d+%.*bulk-\d\.mov/);
  expect(stdout).toMatch(/showed no progress for 10 s[\s\S]*2 jobs were dead-lettered meanwhile/);
  expect(stdout).toMatch(/1 +\[\* is not a video\]/);
  expect(readdirSync(directory).filter((name) => name.endsWith(".360p.mp4"))).toHaveLength(11);
  const deadLetters = await local.sqs.queue("videos-dead").peek();
  expect(deadLetters).toMatchObject([{ deadLetter: { reason: `${join(directory, "notes.mov")} is not a video` } }]);
});
