import { describe } from "vitest";
import { openWithJobs, test } from "./support.js";

// Each prints the checkpoint that it starts from, and waits for the stop before it saves the next one.
const SCRIPT = `echo "from [$SQS_CREW_CHECKPOINT]"; [ -n "$SQS_CREW_CHECKPOINT" ] && exit 0
  until [ -e gate ]; do sleep 0.02; done; echo 'checkpoint=a $b é' >&3; sleep 60`;
const MODULE = `import { once } from "node:events";
export default async function handleJob(job) {
  console.log(\`from [\${job.checkpoint?.text ?? ""}]\`);
  if (job.checkpoint) return;
  await once(job.stopping, "abort");
  await job.saveCheckpoint({ text: "a $b é" });
}`;

describe.concurrent("checkpoints", () => {
  test.for([
    ["a command", ["--", "sh", "-c", SCRIPT]],
    ["an isolated module", ["--format", "text", "--isolate", "--handler", "handler.mjs"]],
  ])("a stop ends %s at its next checkpoint, and another worker resumes it", async ([, args], { open, expect }) => {
    const { start, run, write, server } = await openWithJobs(open, ["job"]);
    await write("handler.mjs", MODULE);
    const { child, waitForOutput, ended } = start(["work", "videos", ...args]);
    await waitForOutput("stdout", /from \[\]/);
    child.kill("SIGTERM");
    await waitForOutput("stderr", /Stopping/);
    await write("gate", "");
    expect(await ended).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/was interrupted.*resume from its checkpoint/),
    });
    expect((await run(["work", "videos", "--stop-after-jobs", "1", ...args])).stdout).toBe("from [a $b é]\n");
    expect(server.depth("videos")).toEqual({ visible: 0, inFlight: 0, delayed: 0 });
  });

  test.for([
    [
      "keeps the last complete line of a command that fails",
      "echo checkpoint=1 >&3; printf checkpoint=2 >&3; exit 1",
      "1",
      "exited with code 1",
    ],
    [
      "fails a command whose checkpoint is too long",
      "printf 'checkpoint=%09000d\\n' 1 >&3; sleep 60",
      undefined,
      "the limit is 8192",
    ],
    ["fails a command whose checkpoint has a NUL", "printf 'checkpoint=a\\000\\n' >&3; sleep 60", undefined, "U+0000"],
  ])("work %s", async ([, script, expectedCheckpoint, expectedError], { open, expect }) => {
    const { run, queue } = await openWithJobs(open, ["job"]);
    const { stderr } = await run([
      "work",
      "videos",
      "--stop-after-jobs",
      "1",
      "--backoff-base-seconds",
      "0",
      "--",
      "sh",
      "-c",
      script,
    ]);
    expect(stderr).toContain(expectedError);
    expect((await queue.receive())[0].checkpoint).toBe(expectedCheckpoint);
  });
});
