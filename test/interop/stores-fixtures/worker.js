// One worker of a fleet. It appends a line to the log for each job that it runs.
import { appendFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { idempotent, Sqs, startWorker } from "../../../dist/index.js";
import { connect } from "./connect.js";

const { kind, address, endpoint, log, jobMs, claimSeconds } = JSON.parse(process.argv[2]);
const { store } = await connect[kind](address);

async function handleJob({ body }) {
  appendFileSync(log, `started ${body} ${process.pid}\n`);
  await delay(jobMs);
  appendFileSync(log, `finished ${body} ${process.pid}\n`);
}

const handler = idempotent(handleJob, { store, key: ({ body }) => [log, body], claimSeconds });
startWorker(new Sqs({ endpoint }).queue("jobs"), handler, { concurrency: 8, visibilitySeconds: claimSeconds });
console.error("ready");
