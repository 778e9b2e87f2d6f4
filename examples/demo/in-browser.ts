// A slow demo for `sqs-crew ui`: the jobs of a set take seconds and report their progress, and some are dead-lettered.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startLocalSqs } from "sqs-crew/local";
import { openTracker } from "sqs-crew/tracker";
import { getJobCount } from "./arguments.ts";
import { credentials, Fleet } from "./fleet.ts";
import type { Upload } from "./slow-worker.ts";

const JOB_COUNT = getJobCount(2000);
const WORKER_COUNT = 3;

// With SQS's 60 s count lag, most jobs would finish before the counts changed.
const local = await startLocalSqs({ realistic: true, countLagSeconds: 1 });
const videos = await local.sqs.createQueue<Upload>("videos", { deadLetter: true });
await local.sqs.createQueue("thumbnails", { deadLetter: true });
await local.sqs.createQueue("emails");
const directory = await mkdtemp(join(tmpdir(), "sqs-crew-demo-"));
const tracker = await openTracker(`sqlite:${join(directory, "jobs.db")}`);
const uploads = Array.from({ length: JOB_COUNT }, (_, index): Upload => {
  const id = index + 1;
  return { id, file: `uploads/clip-${id}.mov`, codec: id % 23 === 0 ? "prores" : "h264" };
});
await tracker.getJobSet("launch").sendAll(videos, uploads, { key: ({ id }) => `clip-${id}` });

const fleet = new Fleet(new URL("./slow-worker.ts", import.meta.url), [local.endpoint, tracker.url], () => {});
for (let index = 0; index < WORKER_COUNT; index++) fleet.add();
console.log(`${WORKER_COUNT} workers are encoding ${JOB_COUNT.toLocaleString("en-US")} videos on a local SQS server.`);
console.log('Follow the set "launch" under Job sets. Some of its jobs fail: open the queue "videos", load its dead');
console.log("letters, and edit one from prores to h264.\n");

const cliPath = join(createRequire(import.meta.url).resolve("sqs-crew/package.json"), "../dist/cli/main.js");
const flags = ["--endpoint-url", local.endpoint, "--region", "us-east-1", "--tracker", tracker.url];
// A separate environment, so that the UI process cannot read your real credentials.
const env = { AWS_ACCESS_KEY_ID: credentials.accessKeyId, AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey };
const uiProcess = spawn(process.execPath, [cliPath, "ui", ...flags], { env, stdio: "inherit" });
for (const signal of ["SIGINT", "SIGTERM"] as const) process.once(signal, () => uiProcess.kill("SIGINT"));

const [exitCode] = await once(uiProcess, "close");
await fleet.stop();
await tracker.close();
await local.close();
await rm(directory, { recursive: true });
process.exitCode = exitCode ?? 1;
