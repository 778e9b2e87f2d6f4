import { existsSync } from "node:fs";
import { parse } from "csv-parse/sync";
import { expect } from "vitest";
import { openTracker } from "../../src/tracker/index.js";
import { parseJsonLines, test } from "./support.js";

const env = { SQS_CREW_TRACKER: "sqlite:jobs.db" };
const SEND = "send videos jobs.csv --job-set launch --key-field id";

async function openWithFile(open, content = "id,title\n1,first\n2,second\n3,third\n") {
  const fixture = await open();
  await fixture.sqs.createQueue("videos", { deadLetter: true });
  await fixture.write("jobs.csv", content);
  return { ...fixture, run: (args, options) => fixture.run(args, { env, ...options }) };
}

const getWorkArguments = (jobCount, script) => [
  "work",
  "videos",
  "--stop-after-jobs",
  String(jobCount),
  "--",
  "sh",
  "-c",
  script,
];

test.concurrent("a file goes through send, work, wait, status, report and retry", async ({ open }) => {
  const { run } = await openWithFile(open);
  expect((await run(SEND)).stdout).toContain("Job set launch: sent 3 new; skipped none.");
  await run(
    getWorkArguments(
      3,
      '[ "$SQS_CREW_KEY" = 2 ] && echo no audio >&2 && exit 65; printf "result=$SQS_CREW_JOB_SET/$SQS_CREW_KEY.mp4" >&3',
    ),
  );
  expect(await run("wait --job-set launch")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^launch is complete, after .*: 2 succeeded, 1 failed\.\n$/),
  });
  expect((await run("status")).stdout).toMatch(/^JOB SET +STATE +TOTAL.*\nlaunch +complete +3 +0 +0 +2 +1 +0 +0\n$/);
  expect((await run("status launch")).stdout).toMatch(/was completed .* ago\.\n█{20} 3 of 3\n2 succeeded, 1 failed\n$/);
  expect((await run("status launch 2")).stdout).toMatch(/status +failed\n.*error +sh exited with code 65: no audio\n/s);
  expect(parse((await run("report launch")).stdout, { columns: true, bom: true })).toMatchObject([
    { id: "1", title: "first", status: "succeeded", attempts: "1", result: "launch/1.mp4", error: "" },
    { id: "2", title: "second", status: "failed", result: "", error: "sh exited with code 65: no audio" },
    { id: "3", title: "third", status: "succeeded" },
  ]);
  expect(parseJsonLines((await run("report launch --status failed --json")).stdout)).toMatchObject([
    { key: "2", body: { title: "second" } },
  ]);
  expect((await run("retry launch")).stdout).toBe("Sent 1 job of launch again.\n");
  await run(getWorkArguments(1, "true"));
  expect(await run("wait --job-set launch")).toMatchObject({ code: 0 });
  expect(JSON.parse((await run(`${SEND} --json`)).stdout)).toMatchObject({ sent: 0, skipped: { succeeded: 3 } });
});

test.concurrent("cancel names an unknown key, and a second send enqueues the cancelled ones", async ({ open }) => {
  const { run } = await openWithFile(open);
  await run(SEND);
  expect(await run("cancel launch 1 9")).toEqual({
    code: 1,
    stdout: "Cancelled 1 job of launch.\n",
    stderr: 'sqs-crew: The job set launch has no key "9".\n',
  });
  expect((await run(SEND)).stdout).toContain("sent 1 cancelled; skipped 2 pending.");
  expect(await run("wait --job-set launch --timeout-seconds 0.5")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^Timed out/),
  });
});

test.concurrent("a key with two bodies, in the file or in the set, is an error before anything is sent", async ({
  open,
}) => {
  const { run, write, server } = await openWithFile(open, "id,title\n1,first\n2,second\n1,other\n");
  expect((await run(SEND)).stderr).toContain(
    'jobs.csv, line 4: lines 2 and 4 have the key "1" and different bodies. Nothing was sent.',
  );
  await write("jobs.csv", "id,title\n1,first\n");
  await run(SEND);
  await write("jobs.csv", "id,title\n2,second\n1,other\n");
  expect((await run(SEND)).stderr).toContain('jobs.csv, line 3: the key "1" is pending with another body');
  expect(server.counts().sent).toBe(1);
});

test.concurrent("a dry run reports what the set would skip, and creates no tracker", async ({ open }) => {
  const { run, write, directory } = await openWithFile(open, "id\n1\n1\n");
  expect((await run(`${SEND} --dry-run`)).stdout).toContain("would send 1 new; would skip 1 duplicate.");
  expect(existsSync(`${directory}/jobs.db`)).toBe(false);
  expect((await run(SEND)).stdout).toContain("sent 1 new; skipped 1 duplicate.");
  await write("jobs.csv", "id\n1\n2\n");
  expect((await run(`${SEND} --dry-run`)).stdout).toContain("would send 1 new; would skip 1 pending.");
});

test.concurrent("a report keeps the columns' order, and a spreadsheet evaluates none of its cells", async ({
  open,
}) => {
  const { run } = await openWithFile(open, 'id,2024,status,=col\n=1+1,-5,"a;=cmd",@SUM(A1)\n"é\n2",+1,-x,=2\n');
  await run(`${SEND} --delimiter , --header-line 1`);
  const { stdout } = await run("report launch");
  expect(stdout).toContain('"a;=cmd"');
  expect(parse(stdout, { bom: true }).map((row) => row.slice(0, 6))).toEqual([
    ["id", "2024", "status", "'=col", "key", "job_status"],
    ["'=1+1", "-5", "a;=cmd", "'@SUM(A1)", "'=1+1", "pending"],
    ["é\n2", "'+1", "'-x", "'=2", "é\n2", "pending"],
  ]);
});

test.concurrent("lines of plain text have a body column, and --on-complete sends the set's name", async ({ open }) => {
  const { run, sqs } = await openWithFile(open);
  const done = await sqs.createQueue("done");
  await run("send videos --job-set names --on-complete done", { input: "a.mov\nb.mov\na.mov\n" });
  await run("cancel names");
  expect(parse((await run("report names")).stdout, { columns: true, bom: true })).toMatchObject([
    { body: "a.mov" },
    { body: "b.mov" },
  ]);
  expect((await done.receive())[0].body).toEqual({ jobSet: "names" });
});

test.concurrent("an isolated handler's result is stored, and status lists the worker with its job", async ({
  open,
}) => {
  const { run, start, write, directory } = await openWithFile(open);
  const handler =
    "export default ({ body: { id } }) => (id === '1' ? { id } : id === '2' ? 2n : new Promise(() => {}));";
  await write("handler.mjs", handler);
  await run(SEND);
  const { child } = start("work videos --handler handler.mjs --isolate", { env });
  await using tracker = await openTracker(`sqlite:${directory}/jobs.db`);
  await expect.poll(async () => (await tracker.listWorkers())[0]?.jobs[0]?.key, { timeout: 30_000 }).toBe("3");
  expect((await run("status --workers")).stdout).toMatch(
    new RegExp(`:${child.pid}:\\w+ +[\\d.]+ +videos +1 of 1 .* 3\n$`),
  );
  expect(await Array.fromAsync(tracker.getJobSet("launch").listJobs({ status: "succeeded" }))).toMatchObject([
    { result: { id: "1" } },
    { resultError: expect.stringContaining("BigInt") },
  ]);
});

test.concurrent.for([
  [SEND, 2, "Job sets need a tracker"],
  ["send videos jobs.csv --key-field id", 2, "--key-field needs --job-set"],
  ["send videos jobs.csv --tracker sqlite:jobs.db", 2, "--tracker needs --job-set"],
  ["status --tracker sqlite:typo.db", 1, "typo.db: the file does not exist"],
  ["status --tracker jobs.db", 2, "--tracker must be sqlite:FILE or dynamodb:TABLE"],
  ["wait", 2, "Name a queue, or a job set"],
])("%s is rejected", async ([args, code, expected], { open }) => {
  const { run } = await openWithFile(open);
  expect(await run(args, { env: {} })).toMatchObject({ code, stderr: expect.stringContaining(expected) });
});

test.concurrent("iam-policy allows a worker the tracker's table and the onComplete queue", async ({ open }) => {
  const { run, sqs } = await openWithFile(open);
  await sqs.createQueue("done");
  const { Statement } = JSON.parse(
    (await run("iam-policy work videos --tracker dynamodb:jobs --on-complete done")).stdout,
  );
  const getActions = (suffix) => Statement.find(({ Resource }) => Resource.endsWith(suffix)).Action;
  expect(getActions(":table/jobs")).toContain("dynamodb:PutItem");
  expect(getActions(":table/jobs/index/*")).toEqual(["dynamodb:Query"]);
  expect(getActions(":done")).toContain("sqs:SendMessage");
});

test.concurrent("flush and redrive record their jobs in the tracker", async ({ open }) => {
  const { run } = await openWithFile(open);
  await run(SEND);
  await run(getWorkArguments(1, "exit 65"));
  await run("flush videos --yes --match third");
  await run("redrive videos-dead");
  expect(JSON.parse((await run("status launch --json")).stdout).counts).toMatchObject({ pending: 2, missing: 1 });
});
