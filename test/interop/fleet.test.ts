import { execFileSync, spawn, spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import aws4 from "aws4";
import { request } from "undici";
import { expect, onTestFinished, test } from "vitest";
import { Sqs } from "../../src/index.js";
import { startLocalSqs } from "../../src/local/index.js";
import { captureProcess } from "../cli/support.js";
import { createTempDirectory } from "../handlers/support.js";
import { startMetadataStub } from "../support/metadata.js";
import { startMoto } from "./moto-server.js";

const TEMPLATE = readFileSync("examples/fleet.yaml", "utf8");

function probeStreams(file) {
  const args = ["-v", "error", "-count_frames", "-show_streams", "-of", "json", file];
  return JSON.parse(execFileSync("ffprobe", args)).streams;
}

test("a Spot notice stops a segmented encode, and another worker finishes it with no segment encoded twice", async () => {
  const directory = createTempDirectory();
  const [clip, log, gate] = ["my clip.mov", "segments.log", "gate"].map((name) => join(directory, name));
  execFileSync("ffmpeg", [
    "-v",
    "error",
    "-f",
    "lavfi",
    "-i",
    "testsrc=duration=6:size=1280x720:rate=10",
    "-c:v",
    "mpeg4",
    clip,
  ]);
  // Runs the real ffmpeg, logs the start time of each segment that it finishes, and delays the third until the notice.
  // The fourth cannot finish in the first worker, whose SIGTERM would otherwise race with it.
  const realFfmpeg = execFileSync("sh", ["-c", "command -v ffmpeg"], { encoding: "utf8" }).trim();
  const wrapper = `#!/bin/sh
    [ "$6" = 2 ] && { echo third segment; until [ -e "${gate}" ]; do sleep 0.02; done; }
    [ "$6" = 3 ] && [ "$SQS_CREW_ATTEMPT" = 1 ] && sleep 60
    "${realFfmpeg}" "$@" || exit
    [ "$5" != -ss ] || echo "$6" >> "${log}"`;
  writeFileSync(join(directory, "ffmpeg"), wrapper, { mode: 0o755 });
  const local = await startLocalSqs();
  onTestFinished(() => local.close());
  await (await local.sqs.createQueue("videos", { format: "text", deadLetter: true })).send(clip);
  const metadata = await startMetadataStub({});
  const startWorker = (...flags) => {
    const env = {
      ...process.env,
      AWS_ENDPOINT_URL: local.endpoint,
      SEGMENT_SECONDS: "1",
      PATH: `${directory}:${process.env.PATH}`,
    };
    const args = ["dist/cli/main.js", "work", "videos", ...flags, "--", "bash", "examples/encode-segments.sh"];
    const child = spawn(process.execPath, args, { env });
    onTestFinished(() => void child.kill("SIGKILL"));
    return captureProcess(child);
  };
  const readSegments = () => readFileSync(log, "utf8").trim().split("\n").join();

  const first = startWorker("--ec2");
  await first.waitForOutput("stdout", /third segment/);
  metadata.items["spot/instance-action"] = JSON.stringify({
    action: "terminate",
    time: new Date(Date.now() + 120_000),
  });
  await first.waitForOutput("stderr", /Stopping on a Spot interruption/);
  writeFileSync(gate, "");
  expect(await first.ended).toMatchObject({ code: 0, stderr: expect.stringContaining("resume from its checkpoint") });
  expect(readSegments()).toBe("0,1,2");

  expect((await startWorker("--stop-after-jobs", "1").ended).stderr).toContain("1 succeeded");
  expect(readSegments()).toBe("0,1,2,3,4,5");
  expect(probeStreams(`${clip}.360p.mp4`)).toMatchObject([{ codec_name: "h264", height: 360, nb_read_frames: "60" }]);
});

test("the segment example encodes a missing segment again, and fails permanently only for invalid content", () => {
  const directory = createTempDirectory();
  const [clip, notes] = ["clip.mov", "notes.mov"].map((name) => join(directory, name));
  const sources = ["testsrc=duration=3:size=640x360:rate=10", "sine=duration=3"].flatMap((source) => [
    "-f",
    "lavfi",
    "-i",
    source,
  ]);
  execFileSync("ffmpeg", ["-v", "error", ...sources, "-c:v", "mpeg4", clip]);
  writeFileSync(notes, "Remember to film something.");
  const encodeFile = (input, env) =>
    spawnSync("examples/encode-segments.sh", {
      input,
      env: { ...process.env, SEGMENT_SECONDS: "1", ...env },
      stdio: ["pipe", "pipe", "pipe", "pipe"],
    }).status;
  expect(encodeFile(clip, { SQS_CREW_CHECKPOINT: "2" })).toBe(0);
  const [video, audio] = probeStreams(`${clip}.360p.mp4`);
  expect(video.nb_read_frames).toBe("30");
  expect(Number(audio.duration)).toBeCloseTo(3, 1);
  expect(encodeFile(notes)).toBe(65);
  expect(encodeFile(join(directory, "unmounted.mov"))).toBe(1);
  writeFileSync(join(directory, "ffprobe"), "#!/bin/sh\nexit 127", { mode: 0o755 });
  expect(encodeFile(clip, { PATH: `${directory}:${process.env.PATH}` })).toBe(1);
});

test("the template's user data is valid Bash", () => {
  const script = TEMPLATE.match(/!Sub \|\n(.*?systemctl enable.*?\n)/s)[1].replace(/^ {12}/gm, "");
  expect(() => execFileSync("bash", ["-n"], { input: script })).not.toThrow();
  expect(script).toMatch(/^UNIT\nsystemctl/m);
});

test("moto creates the template's stack, and doctor finds no fault in its queue", async () => {
  const moto = await startMoto(["*"], { verifiesSignatures: false });
  onTestFinished(moto.stop);
  const callMoto = async (service, parameters) => {
    const unsigned = {
      service,
      region: "us-east-1",
      host: new URL(moto.endpoint).host,
      method: "POST",
      body: String(new URLSearchParams(parameters)),
    };
    const response = await request(moto.endpoint, aws4.sign(unsigned, moto.credentials));
    const text = await response.body.text();
    expect(response.statusCode, text).toBe(200);
    return text;
  };
  const [, SubnetIds] = (await callMoto("ec2", { Action: "DescribeSubnets", Version: "2016-11-15" })).match(
    /<subnetId>(.+?)</,
  );
  const [, SecurityGroupIds] = (
    await callMoto("ec2", { Action: "DescribeSecurityGroups", Version: "2016-11-15" })
  ).match(/<groupId>(.+?)</);
  const parameters = Object.entries({
    ApplicationBucket: "releases",
    ApplicationKey: "application.tar.gz",
    SubnetIds,
    SecurityGroupIds,
  }).flatMap(([key, value], index) => [
    [`Parameters.member.${index + 1}.ParameterKey`, key],
    [`Parameters.member.${index + 1}.ParameterValue`, value],
  ]);
  const stack = { StackName: "fleet", Version: "2010-05-15" };
  await callMoto("cloudformation", {
    Action: "CreateStack",
    ...stack,
    TemplateBody: TEMPLATE,
    "Capabilities.member.1": "CAPABILITY_IAM",
    ...Object.fromEntries(parameters),
  });
  expect(await callMoto("cloudformation", { Action: "DescribeStacks", ...stack })).toContain("CREATE_COMPLETE");
  const sqs = new Sqs({ endpoint: moto.endpoint, credentials: moto.credentials });
  onTestFinished(() => sqs.close());
  expect((await sqs.queue("videos").describe()).redrivePolicy).toMatchObject({ maxReceives: 10 });
  const env = { ...process.env, AWS_ENDPOINT_URL: moto.endpoint };
  for (const args of ["videos", "--self-test"]) {
    const { code, stdout } = await captureProcess(
      spawn(process.execPath, ["dist/cli/main.js", "doctor", args], { env }),
    ).ended;
    expect(stdout).not.toMatch(/^(warning|error)/m);
    expect(code).toBe(0);
  }
  expect(await sqs.queue("videos").stats()).toEqual({ visible: 0, inFlight: 0, delayed: 0 });
});
