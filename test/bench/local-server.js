// Measures the local server itself, with and without a data directory. Build first, then: node test/bench/local-server.js

import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Sqs } from "../../dist/index.js";
import { startLocalSqs } from "../../dist/local/index.js";

const BODY = "x".repeat(200);
const RECEIVER_COUNT = 8;

/** Runs the server in a child process, so that its CPU and memory are measured separately. */
async function startServerProcess(dataDir) {
  const child = fork(fileURLToPath(import.meta.url), ["serve", ...(dataDir ? [dataDir] : [])]);
  const [{ endpoint, startMs }] = await once(child, "message");
  const sqs = new Sqs({ endpoint, region: "us-east-1", credentials: { accessKeyId: "a", secretAccessKey: "b" } });
  const stop = async () => {
    await sqs.close();
    child.send("usage");
    const [usage] = await once(child, "message");
    child.kill("SIGKILL");
    await once(child, "exit");
    return usage;
  };
  return { queue: sqs.queue("jobs", { format: "text" }), startMs, stop };
}

async function runServer(dataDir) {
  const startedAtMs = performance.now();
  const { endpoint } = await startLocalSqs({ dataDir, queues: ["jobs"] });
  const cpuAtStart = process.cpuUsage();
  process.send({ endpoint, startMs: performance.now() - startedAtMs });
  process.on("disconnect", () => process.exit());
  process.on("message", () => {
    const { user, system } = process.cpuUsage(cpuAtStart);
    process.send({ cpuSeconds: ((user + system) / 1e6).toFixed(1), rssMib: process.resourceUsage().maxRSS >> 10 });
  });
}

async function drainQueue(queue, count) {
  let remainingCount = count;
  const receiveAndDelete = async () => {
    while (remainingCount > 0) {
      const messages = await queue.receive({ max: 10, waitSeconds: 0 });
      remainingCount -= messages.length;
      await Promise.all(messages.map((message) => queue.delete(message)));
    }
  };
  await Promise.all(Array.from({ length: RECEIVER_COUNT }, receiveAndDelete));
}

async function measureServer(count, dataDir) {
  const fillQueue = (queue) => queue.sendAll(Array(count).fill(BODY));
  const getJournalMib = async () => ((await stat(join(dataDir, "journal.jsonl"))).size / 2 ** 20).toFixed(1);
  const server = await startServerProcess(dataDir);
  await fillQueue(server.queue);
  const fullMib = dataDir && (await getJournalMib());
  await drainQueue(server.queue, count);
  const row = { count, ...(await server.stop()) };
  if (!dataDir) return row;
  const drainedMib = await getJournalMib();
  const refilledServer = await startServerProcess(dataDir);
  await fillQueue(refilledServer.queue);
  await refilledServer.stop();
  const restartedServer = await startServerProcess(dataDir);
  await restartedServer.stop();
  return { ...row, fullMib, drainedMib, restartMs: Math.round(restartedServer.startMs) };
}

if (process.argv[2] === "serve") {
  await runServer(process.argv[3]);
} else {
  const rows = [];
  for (const count of [10_000, 100_000]) {
    const dataDir = await mkdtemp(join(tmpdir(), "sqs-crew-bench-"));
    rows.push(await measureServer(count), await measureServer(count, dataDir));
    await rm(dataDir, { recursive: true });
  }
  console.table(rows);
}
