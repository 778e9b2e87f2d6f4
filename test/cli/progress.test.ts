import { execFileSync, spawnSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished } from "vitest";
import { formatJobBars } from "../../src/cli/work/job-bars.js";
import { WorkLog } from "../../src/cli/work/log.js";
import { startWorker } from "../../src/index.js";
import { captureOutput, waitUntil } from "../handlers/support.js";
import { createRange, openWithJobs, parseJsonLines, test } from "./support.js";

const PROGRAM = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const hasTmux = spawnSync("tmux", ["-V"]).status === 0;

test("logs job starts unless --quiet is set, and draws no bars without a TTY", async ({ open }) => {
  const { run } = await openWithJobs(open, ["1", "2"]);
  const { stderr } = await run("work videos --stop-after-jobs 1 -- sleep 1");
  expect(stderr).toMatch(/\d job (\S+) started\n.* job \1 succeeded/);
  expect(stderr).not.toMatch(/[█░]/);
  expect((await run("work videos --stop-after-jobs 1 --quiet -- true")).stderr).not.toContain("started");
});

test("JSON lines include the job's queue, and a stalled command is dead-lettered with its reason", async ({ open }) => {
  const { run } = await openWithJobs(open, ["1"], { deadLetter: true });
  const flags = "--json --stop-after-jobs 1 --stall-seconds 0.2 --dead-letter --max-receives 1";
  const { stdout } = await run(`work videos ${flags} -- sleep 50`);
  expect(parseJsonLines(stdout).slice(1, -1)).toMatchObject([
    { event: "started", queue: "videos", attempt: 1 },
    { event: "failed", queue: "videos", error: "The job showed no progress for 0.2 s." },
    { event: "deadLettered", queue: "videos-dead", sourceQueue: "videos" },
  ]);
});

test("with several queues, a job's line includes its queue name", async ({ open }) => {
  const { queue } = await openWithJobs(open, ["1"]);
  const readLog = captureOutput("stderr");
  const worker = startWorker(queue, () => {}, { stopAfter: { jobs: 1 } });
  new WorkLog({}, 2).subscribe(worker);
  await worker.done;
  expect(readLog()).toMatch(/ videos: job \S+ started\n.* videos: job \S+ succeeded/);
});

test("bars show queue names, omit new jobs, and count the jobs beyond the height", () => {
  const createJob = (queue, ms, progress, note) => ({
    id: "0123456789",
    queue,
    startedAt: new Date(ms),
    progress,
    note,
  });
  const jobs = [
    createJob("paid", 0, 0.999, "pass 2"),
    createJob("backlog", 60_000),
    createJob("a", 0),
    createJob("a", 0),
    createJob("a", 64_900),
  ];
  expect(formatJobBars(jobs, 65_000, { height: 3, width: 40 }, true)).toEqual([
    "paid    01234567 ██████████  99%  1 min 5 s   pass 2",
    "backlog 01234567 ░░░░░░░░░░       5.0 s",
    "and 2 more jobs",
  ]);
});

/** Runs `work` in a 70 by 10 terminal. Returns a function that reads its lines, including the scrollback. */
function startInTerminal({ directory, server }, args) {
  const env = { ...process.env, AWS_ENDPOINT_URL: server.endpoint, TMUX: undefined };
  const runTmux = (...tmuxArgs) =>
    execFileSync("tmux", ["-u", "-f", "/dev/null", "-S", join(directory, "tmux"), ...tmuxArgs], {
      env,
      cwd: directory,
    });
  const script = `"${process.execPath}" "${PROGRAM}" work videos ${args}; echo ended; sleep 60`;
  const pid = Number(runTmux("new-session", "-d", "-P", "-F", "#{pid}", "-x", "70", "-y", "10", "sh", "-c", script));
  onTestFinished(() => void process.kill(pid));
  return () =>
    String(runTmux("capture-pane", "-p", "-J", "-S", "-"))
      .trimEnd()
      .split(/ *\n/);
}

const WAIT_FOR_GO_FILE = "until [ -e go ]; do sleep 0.05; done";

test.runIf(hasTmux)(
  "on a TTY, bars stay below the output, fit the screen, and are erased on exit",
  async ({ open }) => {
    const fixture = await openWithJobs(open, createRange(7).map(String));
    await fixture.write(
      "job.sh",
      String.raw`n=$(cat); printf '0.5 \033[2J%s\n' ${"漢".repeat(80)} >&3
    if [ $n = 0 ]; then
      sleep 1
      for i in $(seq 15); do echo "out $i"; sleep 0.02; echo "err $i" >&2; sleep 0.02; done
      printf 'frame 1\r'; sleep 0.3; printf 'frame 2'
      ${WAIT_FOR_GO_FILE}; echo ' done'; touch finished
    fi
    until [ -e finished ]; do sleep 0.05; done`,
    );
    const readScreen = startInTerminal(fixture, "--quiet --concurrency 7 --stop-after-jobs 7 -- sh job.sh");
    const startLine = expect.stringMatching(/Working videos, 7 jobs at a time\.$/);
    const output = createRange(15).flatMap((index) => [`out ${index + 1}`, `err ${index + 1}`]);
    const bars = Array(4).fill(expect.stringMatching(/^\w{8} █+░+ {2}50% .* s +\\u001b\[2J漢+/));
    await waitUntil(() => expect(readScreen()).toEqual([startLine, ...output, "frame 2", ...bars, "and 3 more jobs"]));
    await fixture.write("go", "");
    await waitUntil(() => expect(readScreen().at(-1)).toBe("ended"));
    expect(readScreen()).toEqual([
      startLine,
      ...output,
      "frame 2 done",
      expect.stringContaining("7 succeeded"),
      "ended",
    ]);
  },
);

test.runIf(hasTmux)("bars are erased when a module calls process.exit", async ({ open }) => {
  const fixture = await openWithJobs(open, ["1"]);
  await fixture.write(
    "job.mjs",
    `import { existsSync } from "node:fs";
    export default () => new Promise(() => setInterval(() => existsSync("go") && process.exit(), 20));`,
  );
  const readScreen = startInTerminal(fixture, "--quiet --handler job.mjs");
  await waitUntil(() => expect(readScreen().at(-1)).toContain("░"));
  await fixture.write("go", "");
  await waitUntil(() => expect(readScreen().slice(1)).toEqual(["ended"]));
});
