// Times the features that have no peer, through the library and the command line, at two sizes. Each run is a whole
// process. Build first, then: node test/bench/features.js [NAME [COUNT[xBODY_CHARACTERS]…]]

import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createServer } from "node:tls";
import { promisify } from "node:util";
import { s3Bodies } from "../../dist/aws/s3.js";
import { createLambdaRecord, createS3Event, createSnsEvent } from "../support/events.ts";
import { startS3Stub } from "../support/s3.ts";
import { createEnvironment } from "./run/processes.js";
import { createCertificate, startTlsSqs } from "./server/tls.js";

const RUN_COUNT = 3;
const [nameFilter = "", ...sizeArguments] = process.argv.slice(2);
const directory = mkdtempSync(join(tmpdir(), "sqs-crew-bench-"));
process.on("exit", () => rmSync(directory, { recursive: true }));
const [inputFile, usageFile] = [join(directory, "input.jsonl"), join(directory, "usage")];
const certificate = createCertificate(directory);

const createArray = (count, createItem) => Array.from({ length: count }, (_, index) => createItem(index));
const createOrder = (id) =>
  JSON.stringify({ id, customer: `Kundin ${id % 97}`, lines: createArray(id % 5, (sku) => ({ sku })) });
const REPORT_ROWS = createArray(1000, (row) => `${row},"München",${row * 0.37}\n`).join("");
const createReport = (id, length = 2e6) => `${id}\n`.padEnd(length, REPORT_ROWS);
const createQueueNames = (queueCount) => createArray(queueCount, (index) => `q${index}`);

const createLibraryArgs = (code) => [
  "--input-type=module",
  "-e",
  `import { Sqs, startWorker } from "sqs-crew"; const sqs = new Sqs(); ${code}`,
];
const createCliArgs = (commandLine) => ["dist/cli/main.js", ...commandLine.split(" ")];
const WITH_S3 = `import { S3Client } from "@aws-sdk/client-s3"; import { s3Bodies } from "sqs-crew/s3";
  const largeBodies = s3Bodies({ client: new S3Client(), bucket: "bodies" });`;

function createWorkFeature({
  queueCount = 1,
  weights,
  createText = createOrder,
  options = "{}",
  flags = "",
  preamble = "",
  concurrency = 100,
}) {
  return {
    sizes: [5000, 50_000],
    async setUp({ sqs }, count, { client }, bodyLength) {
      for (const name of createQueueNames(queueCount)) {
        const queue = await sqs.createQueue(name, {
          format: "text",
          largeBodies: s3Bodies({ client, bucket: "bodies" }),
        });
        await queue.sendAll(createArray(count / queueCount, (id) => createText(id, bodyLength)));
      }
    },
    library: (jobCount) =>
      createLibraryArgs(`${preamble} const queues = ${JSON.stringify(createQueueNames(queueCount))}.map((name) => sqs.queue(name, ${options}));
        startWorker(queues, () => {}, { concurrency: ${concurrency}, weights: ${JSON.stringify(weights)}, stopAfter: { jobs: ${jobCount} } });`),
    cli: (jobCount) =>
      createCliArgs(
        `work ${createQueueNames(queueCount)} --concurrency ${concurrency} --stop-after-jobs ${jobCount}${flags}${weights ? ` --weights ${weights}` : ""} --handler test/bench/contenders/empty-handler.js`,
      ),
    getExpectedCounts: (count) => ({ deleted: count }),
  };
}

const createEnvelopeFeature = (envelope, createText) =>
  createWorkFeature({ createText, options: `{ envelope: "${envelope}" }`, flags: ` --envelope ${envelope}` });
const largeWork = createWorkFeature({
  createText: (id, length) => JSON.stringify(createReport(id, length)),
  preamble: WITH_S3,
  options: "{ largeBodies }",
  flags: " --large-bodies bodies",
  concurrency: 4,
});

const FEATURES = {
  "1 queue": createWorkFeature({}),
  "2 queues": createWorkFeature({ queueCount: 2 }),
  "50 queues": createWorkFeature({ queueCount: 50 }),
  "50 queues by weight": createWorkFeature({ queueCount: 50, weights: Array(50).fill(1) }),
  "SNS envelopes": createEnvelopeFeature("sns", (id) => createSnsEvent(createOrder(id))),
  "S3 envelopes": createEnvelopeFeature("s3", (id) => createS3Event(`uploads/clip+${id}%C3%A9.mov`)),
  "large bodies, send": {
    sizes: [20, 200],
    async setUp({ sqs }, count, _s3, bodyLength) {
      await sqs.createQueue("q0");
      const createLine = (id) => `${JSON.stringify({ csv: createReport(id, bodyLength) })}\n`;
      writeFileSync(inputFile, createArray(count, createLine).join(""));
    },
    library: () =>
      createLibraryArgs(`${WITH_S3} import { open } from "node:fs/promises";
        async function* bodies() { for await (const chunk of (await open(${JSON.stringify(inputFile)})).readLines()) yield JSON.parse(chunk); }
        await sqs.queue("q0", { largeBodies }).sendAll(bodies());`),
    cli: () => createCliArgs(`send q0 ${inputFile} --large-bodies bodies`),
    getExpectedCounts: (count) => ({ sent: count }),
  },
  "large bodies, work": { ...largeWork, sizes: [20, 200] },
  "redrive 1 in 97": {
    sizes: [9700, 97_000],
    async setUp({ sqs }, count) {
      await sqs.createQueue("q0");
      await (await sqs.createQueue("dead", { format: "text" })).sendAll(createArray(count, createOrder));
    },
    library: () =>
      createLibraryArgs(`await sqs.queue("dead").redrive({ to: sqs.queue("q0"), filter: { match: '42","' } });`),
    cli: () => createCliArgs('redrive dead --to q0 --match 42","'),
    getExpectedCounts: (count) => ({ deleted: count / 97 }),
  },
  "Lambda, cold start": {
    sizes: [10, 10_000],
    setUp(_local, count) {
      const fields = { receipt: "r", queue: "q0", receiveCount: 1, sentAt: new Date(), rawAttributes: {} };
      const Records = createArray(count, (id) => createLambdaRecord({ ...fields, id: `${id}`, text: createOrder(id) }));
      writeFileSync(inputFile, JSON.stringify({ Records }));
    },
    library: (count) => [
      "--input-type=module",
      "-e",
      `import { readFileSync } from "node:fs"; import { lambdaHandler } from "sqs-crew/lambda";
      let jobCount = 0;
      await lambdaHandler(() => void jobCount++)(JSON.parse(readFileSync(${JSON.stringify(inputFile)})));
      process.exitCode = jobCount === ${count} ? 0 : 1;`,
    ],
    getExpectedCounts: () => ({ deleted: 0 }),
  },
};

/** Resolves to a TLS endpoint of the stub. */
async function listenWithTls({ server }, cleanups) {
  const tlsOptions = { key: readFileSync(certificate.keyFile), cert: readFileSync(certificate.certificateFile) };
  const tlsServer = createServer(tlsOptions, (socket) => server.emit("connection", socket));
  await once(tlsServer.listen(0, "127.0.0.1"), "listening");
  cleanups.push(() => tlsServer.close());
  return `https://127.0.0.1:${tlsServer.address().port}`;
}

async function runTrial(feature, entryPoint, size) {
  const [count, bodyLength] = String(size).split("x").map(Number);
  const local = await startTlsSqs({}, certificate);
  const cleanups = [local.close];
  const s3 = await startS3Stub((cleanup) => cleanups.push(cleanup));
  await feature.setUp(local, count, s3, bodyLength);
  const initialCounts = local.counts();
  const env = {
    ...createEnvironment(local.tlsEndpoint, certificate.certificateFile),
    AWS_ENDPOINT_URL_S3: await listenWithTls(s3, cleanups),
  };
  const usageHook = `data:text/javascript,import fs from "node:fs"; process.on("exit", () => fs.writeFileSync(${JSON.stringify(usageFile)}, String(process.resourceUsage().maxRSS >> 10)))`;
  const startMs = performance.now();
  // Spawn through a shell. Otherwise Linux includes this process's RSS in the child's `maxRSS`.
  const args = [
    "-c",
    '"$@" >/dev/null && true',
    "sh",
    process.execPath,
    "--import",
    usageHook,
    ...feature[entryPoint](count),
  ];
  await promisify(execFile)("sh", args, { env, timeout: 180_000, maxBuffer: 2 ** 27 });
  const durationMs = performance.now() - startMs;
  for (const [name, expected] of Object.entries(feature.getExpectedCounts(count))) {
    const actual = local.counts()[name] - initialCounts[name];
    if (actual !== expected) throw new Error(`Expected ${expected} messages ${name}, got ${actual}`);
  }
  await Promise.all(cleanups.map((cleanup) => cleanup()));
  return { durationMs, rssMib: readFileSync(usageFile, "utf8") };
}

for (const [name, feature] of Object.entries(FEATURES)) {
  if (!name.includes(nameFilter)) continue;
  const entryPoints = ["library", "cli"].filter((key) => feature[key]);
  for (const size of sizeArguments.length > 0 ? sizeArguments : feature.sizes) {
    const runs = entryPoints.map(() => []);
    // The entry points alternate, so that a change in the machine's speed affects both.
    while (runs[0].length < RUN_COUNT)
      for (const [index, entryPoint] of entryPoints.entries())
        runs[index].push(await runTrial(feature, entryPoint, size));
    const medians = runs.map((trials) => trials.sort((a, b) => a.durationMs - b.durationMs)[RUN_COUNT >> 1]);
    const cells = medians.map(({ durationMs, rssMib }, index) => {
      const comparison = index > 0 ? ` (${(durationMs / medians[0].durationMs).toFixed(2)} times the library's)` : "";
      return `${entryPoints[index]}: ${(durationMs / 1000).toFixed(2)} s${comparison}, ${rssMib} MiB`;
    });
    console.log(`| ${name} | ${size} | ${cells.join(" | ")} |`);
  }
}
