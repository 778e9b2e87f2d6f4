import { execFileSync } from "node:child_process";
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { expect, test } from "vitest";
import { startLocalSqs } from "../../src/local/index.js";
import { runExample } from "../examples/run.js";
import { createTempDirectory } from "../handlers/support.js";

test("the pipeline example packages a CSV's videos, except a cancelled customer's, and retries a failure", async (context) => {
  const local = await startLocalSqs();
  context.onTestFinished(() => local.close());
  const directory = createTempDirectory();
  const [clip, broken, csvPath, output] = ["clip.mov", "broken.mov", "uploads.csv", "output"].map((name) =>
    join(directory, name),
  );
  execFileSync("ffmpeg", [
    "-v",
    "error",
    "-f",
    "lavfi",
    "-i",
    "testsrc=duration=1:size=320x180:rate=5",
    "-c:v",
    "mpeg4",
    clip,
  ]);
  writeFileSync(broken, "The upload was interrupted.");
  writeFileSync(csvPath, `id,customer,file\n1,north,${clip}\n2,south,${clip}\n3,north,${broken}\n4,south,${clip}\n`);
  const run = (...flags) =>
    runExample(context, "pipeline", { env: { AWS_ENDPOINT_URL: local.endpoint }, args: [csvPath, output, ...flags] });
  const readReport = (name) => parse(readFileSync(join(output, `${name}.csv`)), { columns: true, bom: true });

  await run("--cancel", "south");
  expect(readReport("uploads")).toMatchObject([
    { id: "1", customer: "north", status: "succeeded", result: '{"seconds":1}' },
    { id: "2", status: "cancelled", attempts: "0" },
    { id: "3", status: "failed", error: `${broken} is not a video` },
    { id: "4", status: "cancelled", attempts: "0" },
  ]);

  copyFileSync(clip, broken);
  expect(await run("--retry")).toEqual([
    "Uploads sent: 1",
    "uploads: 2 succeeded, 0 failed, 2 cancelled",
    "packages: 2 succeeded, 0 failed, 0 cancelled",
  ]);
  expect(readdirSync(output).filter((name) => name.startsWith("video-"))).toEqual(["video-1", "video-3"]);
  expect(readReport("packages")).toMatchObject([
    { id: "1", attempts: "1" },
    { id: "3", attempts: "1" },
  ]);
  for (const { result } of readReport("packages")) {
    const { streams } = JSON.parse(execFileSync("ffprobe", ["-v", "error", "-show_streams", "-of", "json", result]));
    expect(streams.map(({ height }) => height)).toEqual([720, 480, 360]);
  }
});
