import { describe } from "vitest";
import { formatProgressLine } from "../../src/cli/terminal/progress.js";
import { test } from "./support.js";

describe.concurrent("the CLI", () => {
  for (const [args, code, expectedText] of [
    ["sned", 2, "Did you mean send?"],
    ["work videos --concurrency many -- true", 2, "It must be a number."],
    ["work videos --stop-after-idle-seconds -1 -- true", 2, "--stop-after-idle-seconds must be a number from 0"],
    ["work videos --max-receives 3 -- true", 2, "--max-receives needs --dead-letter"],
    ["wait videos --timeout-seconds -1", 2, "--timeout-seconds must be a number from 0"],
    ["wait missing", 1, "or create the queue."],
    ["send videos --delay-seconds 901", 2, "--delay-seconds must be an integer from 0 to 900, got 901"],
    ["send videos missing.csv --dry-run", 1, "Cannot read missing.csv: no such file or directory."],
    ["--region eu-west-1 work missing -- true", 1, "the region (eu-west-1), or create the queue."],
  ]) {
    test(`rejects "${args}" with one line and exit code ${code}`, async ({ open, expect }) => {
      const result = await (await open()).run(args);
      expect(result).toEqual({ code, stdout: "", stderr: expect.stringMatching(/^sqs-crew: .*\n$/) });
      expect(result.stderr).toContain(expectedText);
    });
  }

  test("prints its version", async ({ open, expect }) => {
    const { run } = await open();
    expect(await run("--version")).toMatchObject({ code: 0, stdout: expect.stringMatching(/^\d+\.\d+\.\d+\n$/) });
  });

  test("has an example in the help of every command", async ({ expect }) => {
    for (const name of "send work wait stats peek redrive flush create-queue delete-queue list local".split(" ")) {
      const { default: command } = await import(`../../src/cli/commands/${name}.ts`);
      let help = "";
      command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
      expect(help).toMatch(new RegExp(`Examples:\n  sqs-crew ${name}`));
    }
  });

  test("runs a local server, and prints its environment variables", async ({ open, expect }) => {
    const { start, run } = await open();
    const { child, ended, waitForOutput } = start("local --port 0 --latency-ms 1 --faults 0 --seed 1");
    const [exports] = await waitForOutput("stdout", /(export .*\n){4}/);
    const env = Object.fromEntries([...exports.matchAll(/export (\w+)=(.*)/g)].map((match) => match.slice(1)));
    expect((await run("create-queue videos", { env })).stdout).toBe(`${env.AWS_ENDPOINT_URL}/000000000000/videos\n`);
    child.kill("SIGINT");
    expect((await ended).code).toBe(0);
  });

  test("shows progress with the rate and the remaining time", ({ expect }) => {
    expect(formatProgressLine("Sending", 2500, 10_000, 25_000)).toBe(
      "Sending █████░░░░░░░░░░░░░░░ 2,500 of 10,000  100/s  75 s left",
    );
    expect(formatProgressLine("Deleting", 120, 100, 1000)).toBe("Deleting  120  120/s");
    expect(formatProgressLine("Sending", 2, 10, 60_000)).toMatch(/ 2\.0\/min {2}4 min left$/);
  });
});
