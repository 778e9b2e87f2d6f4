// Runs the code blocks of the README and the tutorial.
import { spawn } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startLocalSqs } from "../../src/local/index.js";
import { captureProcess } from "../cli/support.js";

const NPM_OFFLINE = { npm_config_offline: "true", npm_config_audit: "false", npm_config_update_notifier: "false" };

/** Saves npm's startup for the commands that end. The real npx still starts the server. */
const NPX_FUNCTION = 'npx() { "node_modules/.bin/$@"; }';

const parseCodeBlocks = (markdown) =>
  Array.from(markdown.matchAll(/^```(\w+)\n(.*?)^```/gms), ([, language, code]) => ({ language, code }));

/** Creates a directory with a built clone. The clone has no scripts: an install would rebuild `dist` during other tests. */
function createDirectoryWithClone() {
  const directory = mkdtempSync(join(tmpdir(), "sqs-crew-docs-"));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  const { scripts, ...manifest } = JSON.parse(readFileSync("package.json", "utf8"));
  mkdirSync(join(directory, "sqs-crew"));
  writeFileSync(join(directory, "sqs-crew/package.json"), JSON.stringify(manifest));
  symlinkSync(resolve("dist"), join(directory, "sqs-crew/dist"));
  return directory;
}

/** Runs code blocks in order. Each inherits the working directory and environment of the previous one. */
class ShellSession {
  #lastOutput = "";
  /** The long-running command, which the docs start in a separate terminal. */
  backgroundProcess;

  constructor(cwd, env) {
    // Remove the variables that npm sets for scripts, which a user's shell would not have.
    const userVariables = Object.entries(env).filter(([name]) => !name.startsWith("npm_"));
    this.env = { ...Object.fromEntries(userVariables), ...NPM_OFFLINE, PWD: cwd };
  }

  async runBlock({ language, code }) {
    if (language === "text") this.#expectOutput(code);
    else if (language !== "sh") writeFileSync(join(this.env.PWD, /^\/\/ (\S+)\n/.exec(code)[1]), code);
    else if (code.includes("# runs until Ctrl-C")) this.backgroundProcess = this.#spawnShell(`exec ${code}`);
    else await this.#runCommands(code);
  }

  interruptBackground() {
    process.kill(-this.backgroundProcess.child.pid, "SIGINT");
    return this.backgroundProcess.ended;
  }

  #spawnShell(script) {
    const child = spawn("bash", ["-ec", script], { cwd: this.env.PWD, env: this.env, detached: true });
    let isRunning = true;
    child.on("close", () => (isRunning = false)).stdin.end();
    onTestFinished(() => void (isRunning && process.kill(-child.pid, "SIGKILL")));
    return captureProcess(child);
  }

  async #runCommands(commands) {
    const { code, stdout, stderr } = await this.#spawnShell(`${NPX_FUNCTION}; {\n${commands}\n} >&2; env -0`).ended;
    expect(code, commands + stderr).toBe(0);
    this.env = Object.fromEntries(stdout.matchAll(/([^=]+)=([^\0]*)\0/g).map((match) => match.slice(1)));
    this.#lastOutput = stderr;
  }

  /** In `expected`, "…" matches any text. */
  #expectOutput(expected) {
    const parts = expected.split("…").map((part) => part.replace(/\W/g, "\\$&"));
    expect(this.#lastOutput).toMatch(new RegExp(parts.join(".+")));
  }
}

test("the README's first example runs", async () => {
  const session = new ShellSession(join(createDirectoryWithClone(), "sqs-crew"), process.env);
  await session.runBlock(parseCodeBlocks(readFileSync("README.md", "utf8")).find(({ language }) => language === "ts"));
  await session.runBlock({ language: "sh", code: "node first.mts | sort" });
  await session.runBlock({ language: "text", code: "Encoding a.mov\nEncoding b.mov\n" });
});

test("the tutorial finishes its jobs on the local server, and then with a profile", { timeout: 180_000 }, async () => {
  // The documented port may be in use, and this server's counts do not lag.
  const page = readFileSync("docs/tutorial.md", "utf8")
    .replace("sqs-crew local ", "$&--port 0 ")
    .replace("sqs-crew wait words", "$& --quiet-seconds 1");
  const [localBlocks, awsBlocks, cleanupBlocks] = page
    .split(/^## \d+\. (?:Move to AWS|Clean up)$/m)
    .map(parseCodeBlocks);
  const { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION, ...cleanEnv } = process.env;

  const directory = createDirectoryWithClone();
  let session = new ShellSession(directory, cleanEnv);
  for (const block of localBlocks) {
    if (block.code.startsWith("export ")) {
      const [exportLine, port] = await session.backgroundProcess.waitForOutput(
        "stdout",
        /export .*:(\d+)\n(export .*\n){3}/,
      );
      block.code = block.code.replace("9324", port);
      expect(block.code).toBe(exportLine);
    }
    await session.runBlock(block);
  }
  await session.interruptBackground();

  // Simulate AWS with a server that accepts only the profile's credentials.
  const aws = await startLocalSqs({ credentials: { accessKeyId: "AKIAPROFILE", secretAccessKey: "secret" } });
  onTestFinished(() => aws.close());
  const credentialsFile = join(directory, "credentials");
  writeFileSync(credentialsFile, "[my-profile]\naws_access_key_id = AKIAPROFILE\naws_secret_access_key = secret\n");
  const env = { ...cleanEnv, AWS_ENDPOINT_URL_SQS: aws.endpoint, AWS_SHARED_CREDENTIALS_FILE: credentialsFile };
  session = new ShellSession(session.env.PWD, env);
  for (const block of awsBlocks) await session.runBlock(block);
  expect(await session.interruptBackground()).toMatchObject({ code: 0 });
  for (const block of cleanupBlocks) await session.runBlock(block);
  expect(aws.counts()).toMatchObject({ sent: 3, deleted: 3 });
  expect(await aws.sqs.listQueues()).toEqual([]);
});
