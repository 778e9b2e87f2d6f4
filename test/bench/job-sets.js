// Times job sets on SQLite: empty jobs beside BullMQ on Redis, and the commands on a large set. Both servers run on
// loopback without TLS or added latency, as Redis usually does. It needs redis-server. After `npm run bench` has
// installed the peers: node test/bench/job-sets.js [jobs] [commands] [KEY_COUNT]
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const JOB_COUNT = 20_000;
const RUN_COUNT = 3;
const CONCURRENCIES = [1, 50, 500];
const CLI_PATH = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const CONTENDER_PATH = fileURLToPath(new URL("contenders/tracked-jobs.js", import.meta.url));
const PRINT_PEAK_MEMORY = "data:text/javascript,process.on('exit',()=>console.error(process.resourceUsage().maxRSS))";

const args = process.argv.slice(2);
const isSelected = (part) => args.includes(part) || !args.some((argument) => /^[a-z]/.test(argument));
const directory = mkdtempSync(join(tmpdir(), "sqs-crew-bench-"));
const servers = [];
process.on("exit", () => {
  for (const server of servers) server.kill("SIGKILL");
  rmSync(directory, { recursive: true, force: true, maxRetries: 3 });
});

const [endpoint] = await startServer(process.execPath, [CLI_PATH, "local", "--port", "0"], /http:\/\/127\.0\.0\.1:\d+/);
const env = {
  PATH: process.env.PATH,
  AWS_ENDPOINT_URL: endpoint,
  AWS_REGION: "us-east-1",
  AWS_ACCESS_KEY_ID: "bench",
  AWS_SECRET_ACCESS_KEY: "bench",
  AWS_EC2_METADATA_DISABLED: "true",
};
if (isSelected("jobs")) await compareWithBullMq();
if (isSelected("commands")) await timeCommands(Number(args.find(Number) ?? 1_000_000));
process.exit();

async function compareWithBullMq() {
  const port = String(await findFreePort());
  await startServer("redis-server", ["--port", port, "--bind", "127.0.0.1", "--save", ""], /Ready to accept/);
  console.log(
    `| ${JOB_COUNT.toLocaleString("en-US")} empty jobs | Concurrency | Send | Work | Worker's CPU |\n|---|---|---|---|---|`,
  );
  for (const concurrency of CONCURRENCIES) {
    const results = { "sqs-crew": [], BullMQ: [] };
    for (let runIndex = 0; runIndex < RUN_COUNT; runIndex++) {
      for (const [name, runs] of Object.entries(results)) {
        const queueName = `jobs-${concurrency}-${runIndex}`;
        const trial = {
          name,
          queueName,
          concurrency,
          jobCount: JOB_COUNT,
          port,
          file: join(directory, `${queueName}.db`),
        };
        const { stdout } = await promisify(execFile)(process.execPath, [CONTENDER_PATH, JSON.stringify(trial)], {
          env,
          timeout: 120_000,
        });
        runs.push(JSON.parse(stdout));
      }
    }
    for (const [name, runs] of Object.entries(results)) {
      const formatMedian = (field) =>
        formatSeconds(runs.map((run) => run[field]).sort((a, b) => a - b)[RUN_COUNT >> 1]);
      console.log(`| ${name} | ${concurrency} | ${["sendMs", "workMs", "cpuMs"].map(formatMedian).join(" | ")} |`);
    }
  }
}

async function timeCommands(keyCount) {
  const rows = Array.from(
    { length: keyCount },
    (_, index) => `${index},customer-${index % 997},s3://uploads/clip-${index}.mov\n`,
  );
  writeFileSync(join(directory, "jobs.csv"), `id,customer,source\n${rows.join("")}`);
  const send = "send videos jobs.csv --job-set launch --key-field id";
  await runCommand("create-queue videos");
  console.log(`\n| ${keyCount.toLocaleString("en-US")} keys | Time | Peak memory |\n|---|---|---|`);
  const commands = {
    send,
    "send again": send,
    status: "status",
    "status NAME": "status launch",
    "status NAME KEY": "status launch 4711",
    report: "report launch",
    cancel: "cancel launch",
  };
  for (const [label, command] of Object.entries(commands)) {
    const { ms, peakKib } = await runCommand(command);
    console.log(`| \`${label}\` | ${formatSeconds(ms)} | ${Math.round(peakKib / 1024)} MiB |`);
  }
}

async function runCommand(command) {
  const startMs = performance.now();
  const child = spawn(process.execPath, ["--import", PRINT_PEAK_MEMORY, CLI_PATH, ...command.split(" ")], {
    cwd: directory,
    env: { ...env, SQS_CREW_TRACKER: "sqlite:jobs.db" },
    timeout: 900_000,
  });
  child.stdout.resume();
  const [[code], stderr] = await Promise.all([once(child, "close"), child.stderr.toArray()]);
  if (code !== 0) throw new Error(`${command} failed: ${stderr}`);
  return { ms: performance.now() - startMs, peakKib: Number(stderr.join("").trim().split("\n").at(-1)) };
}

/** Resolves to the match of `readyPattern` in the server's output. */
function startServer(program, programArgs, readyPattern) {
  const server = spawn(program, programArgs, { cwd: directory });
  servers.push(server);
  return new Promise((resolve, reject) => {
    const onData = (chunk) => readyPattern.test(chunk) && resolve(readyPattern.exec(chunk));
    for (const stream of [server.stdout, server.stderr]) stream.on("data", onData);
    server.on("error", reject).on("exit", (code) => reject(new Error(`${program} exited with code ${code}`)));
  });
}

async function findFreePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

function formatSeconds(ms) {
  return `${(ms / 1000).toFixed(2)} s`;
}
