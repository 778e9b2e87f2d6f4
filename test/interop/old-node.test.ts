// Loads the built package in Node 24, which .ci/run installs.
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };

const OLD_NODE = process.env.SQS_CREW_UNSUPPORTED_NODE ?? join(homedir(), ".cache/sqs-crew/unsupported-node/bin/node");
const MESSAGE = /^sqs-crew needs Node 26 or later, but this is Node 24\.[\d.]+\n$/;
const ENTRIES = Object.keys(manifest.exports)
  .filter((path) => !path.endsWith(".json"))
  .map((path) => path.replace(".", "sqs-crew"));

function runOldNode(...args) {
  const result = spawnSync(OLD_NODE, args, { encoding: "utf8" });
  if (result.error) throw new Error(`Node 24 is not at ${OLD_NODE}. Run .ci/run, or set SQS_CREW_UNSUPPORTED_NODE.`);
  return result;
}

test.each(ENTRIES.flatMap((entry) => [`await import("${entry}")`, `require("${entry}")`]))("%s throws", (load) => {
  const program = `(async () => ${load})().catch((error) => console.log(error.message))`;
  expect(runOldNode("--eval", program).stdout).toMatch(MESSAGE);
});

test("the command line prints one line, and exits with 1", () => {
  expect(runOldNode(manifest.bin["sqs-crew"], "list")).toMatchObject({
    status: 1,
    stdout: "",
    stderr: expect.stringMatching(MESSAGE),
  });
});

test.each([
  ["cjs", 'import { Sqs } from "sqs-crew"; new Sqs();'],
  ["cjs", 'new (require("sqs-crew").Sqs)();'],
  ["esm", 'import { lambdaHandler } from "sqs-crew/lambda"; lambdaHandler(() => {});'],
])("a bundle in the format %s of %s throws", async (format, contents) => {
  const directory = mkdtempSync(join(tmpdir(), "sqs-crew-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const outfile = join(directory, format === "esm" ? "app.mjs" : "app.cjs");
  await build({ stdin: { contents, resolveDir: "." }, bundle: true, platform: "node", minify: true, format, outfile });
  const program = "import(process.argv[1]).catch((error) => console.log(error.message))";
  expect(runOldNode("--eval", program, outfile).stdout).toMatch(MESSAGE);
});
