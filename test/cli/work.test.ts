import { describe } from "vitest";
import { startMetadataStub } from "../support/metadata.js";
import { createRange, openWithJobs, parseJsonLines, test } from "./support.js";

describe.concurrent("work", () => {
  test("logs a line for each job of a command, and a summary", async ({ open, expect }) => {
    const { run } = await openWithJobs(open, ["0", "65"], { deadLetter: true });
    const script = String.raw`code=$(cat); echo "got $code"; [ $code = 0 ] || printf 'bad\033[2J' >&2; exit $code`;
    const { code, stdout, stderr } = await run(["work", "videos", "--stop-after-jobs", "2", "--", "sh", "-c", script]);
    expect(code).toBe(0);
    expect(stdout).toBe("got 0\ngot 65\n");
    expect(stderr).toMatch(/job \S+ succeeded in /);
    expect(stderr).toContain(String.raw`sh exited with code 65: bad\u001b[2J. Moving it to videos-dead.`);
    expect(stderr).toMatch(/Stopped at --stop-after-jobs after .*: 1 succeeded, 1 failed, 1 dead-lettered\.\n$/);
  });

  for (const handlerArgs of ["-- echo noise", "--handler noisy.mjs", "--handler noisy.mjs --isolate"]) {
    test(`--json prints only JSON, and the process exits, with ${handlerArgs}`, async ({ open, expect }) => {
      const { run, write } = await openWithJobs(open, ["1"]);
      await write("noisy.mjs", `setInterval(() => {}, 1000); console.log("noise"); export default console.log;`);
      const { code, stdout, stderr } = await run(`work videos --json --stop-after-jobs 1 ${handlerArgs}`);
      expect(parseJsonLines(stdout).map(({ event }) => event)).toEqual(["working", "started", "succeeded", "stopped"]);
      expect(code).toBe(0);
      expect(stderr).toContain("noise");
    });
  }

  test("suggests --format text when a module's body is not JSON", async ({ open, expect }) => {
    const { run, write } = await openWithJobs(open, ["not JSON"]);
    await write("empty.mjs", "export default () => {};");
    expect((await run("work videos --stop-after-jobs 1 --handler empty.mjs")).stderr).toContain("add --format text");
  });

  test("serves /healthz, logs the first signal and aborts on the second", async ({ open, expect }) => {
    const { start, bodies } = await openWithJobs(open, ["1"]);
    const { child, ended, waitForOutput } = start([
      ..."work videos --health-port 0 -- sh -c".split(" "),
      "echo on; sleep 50",
    ]);
    const [url] = await waitForOutput("stderr", /http:\/\/127\.0\.0\.1:\d+/);
    await waitForOutput("stdout", /on/);
    expect(await (await fetch(`${url}/healthz`)).json()).toMatchObject({ ok: true, status: "working" });
    child.kill("SIGTERM");
    await waitForOutput("stderr", /waiting for 1 running job\. A second Ctrl-C or SIGTERM aborts/);
    child.kill("SIGTERM");
    expect(await ended).toMatchObject({ code: 0, stderr: expect.stringContaining("1 released") });
    expect(bodies("deleted")).toEqual([]);
  });

  test("exits with 1 and reports a job that ignores its abort signal", async ({ open, expect }) => {
    const { start, write } = await openWithJobs(open, ["1"]);
    await write(
      "stuck.mjs",
      `export default () => new Promise(() => { setInterval(() => {}, 1000); console.log("on"); });`,
    );
    const { child, ended, waitForOutput } = start("work videos --handler stuck.mjs --grace-seconds 0");
    await waitForOutput("stdout", /on/);
    child.kill("SIGINT");
    expect(await ended).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/1 abandoned\.\n.*1 job may run again/),
    });
  });

  test("stops gracefully when its output is closed", async ({ open, expect }) => {
    const { start, queue } = await openWithJobs(open, createRange(2000).map(String));
    const { child, ended, waitForOutput } = start("work videos --json -- true");
    await waitForOutput("stdout", /succeeded/);
    child.stdout.destroy();
    expect(await ended).toMatchObject({ code: 0, stderr: "" });
    expect(await queue.stats()).toMatchObject({
      inFlight: 0,
      visible: expect.toSatisfy((visibleCount) => visibleCount > 0),
    });
  });

  test("fails, with the job released, when the command does not exist", async ({ open, expect }) => {
    const { run, queue } = await openWithJobs(open, ["1"]);
    const { code, stderr } = await run("work videos -- ./missing");
    expect(code).toBe(1);
    expect(stderr).toMatch(/sqs-crew: Cannot start \.\/missing .*\n$/);
    expect((await queue.stats()).visible).toBe(1);
  });
});

// Not concurrent, because the instance metadata stub modifies the environment.
test("work --ec2 stops on a Spot notice", async ({ open, expect }) => {
  await startMetadataStub({ "spot/instance-action": '{"action":"terminate","time":"2100-01-01T00:00:00Z"}' });
  const { run } = await openWithJobs(open, []);
  expect((await run("work videos --ec2 -- true")).stderr).toContain("Stopped on an EC2 notice");
});
