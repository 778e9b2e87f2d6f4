// Benchmarks the web page with 1,000 queues. After a build, run it with: node test/bench/ui.ts
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { CHROMIUM_PATH, OFFLINE_FLAGS } from "../interop/browser.ts";
import { createEnvironment } from "./run/processes.js";
import { createCertificate, startTlsSqs } from "./server/tls.js";

const RUN_COUNT = 5;
const MEASUREMENT_SECONDS = 20;

const profileDirectory = await mkdtemp(join(tmpdir(), "sqs-crew-bench-"));
const certificate = createCertificate(profileDirectory);
const local = await startTlsSqs({}, certificate);
await Promise.all(Array.from({ length: 500 }, (_, index) => local.sqs.createQueue(`q${index}`, { deadLetter: true })));

// Uses the DevTools protocol directly, because Playwright keeps every page visible.
const flags = ["--headless", "--no-sandbox", "--remote-debugging-port=0", `--user-data-dir=${profileDirectory}`];
const chromium = spawn(CHROMIUM_PATH, [...flags, ...OFFLINE_FLAGS, "about:blank"]);
process.on("exit", () => chromium.kill());
const devToolsUrl = `http://${new URL(await waitForOutput(chromium.stderr, /ws:\S+/)).host}/json`;

const paintTimesMs = [];
const tableTimesMs = [];
for (let runNumber = 1; runNumber <= RUN_COUNT; runNumber++) {
  const env = createEnvironment(local.tlsEndpoint, certificate.certificateFile);
  const ui = spawn(process.execPath, ["dist/cli/main.js", "ui"], { env });
  process.on("exit", () => ui.kill());
  const tab = await openTab();
  await tab.sendCommand("Page.navigate", { url: await waitForOutput(ui.stdout, /http\S+/) });
  tableTimesMs.push(await tab.waitUntil('document.querySelector("tbody tr") && performance.now()'));
  paintTimesMs.push(await tab.waitUntil('performance.getEntriesByName("first-contentful-paint")[0]?.startTime'));
  await (runNumber === RUN_COUNT ? countRequests(tab) : tab.close());
  ui.kill();
}
console.log(`first paint: ${formatTimings(paintTimesMs)}\nqueues with their counts: ${formatTimings(tableTimesMs)}`);

chromium.kill();
await once(chromium, "exit");
await local.close();
await rm(profileDirectory, { recursive: true, force: true, maxRetries: 5 });

async function countRequests(tab) {
  const getRequestCount = () => Object.values(local.counts().requests).reduce((sum, count) => sum + count);
  const reportRequestCount = async (state) => {
    await sleep(500);
    const initialCount = getRequestCount();
    await sleep(MEASUREMENT_SECONDS * 1000);
    console.log(`${state}: ${getRequestCount() - initialCount} requests to SQS in ${MEASUREMENT_SECONDS} s`);
  };
  await reportRequestCount("open");
  await openTab();
  await tab.waitUntil("document.hidden");
  await reportRequestCount("behind another tab");
  await tab.sendCommand("Page.bringToFront");
  await tab.waitUntil("!document.hidden");
  await tab.close();
  await reportRequestCount("closed");
}

async function openTab() {
  const { id, webSocketDebuggerUrl } = await (await fetch(`${devToolsUrl}/new`, { method: "PUT" })).json();
  const socket = new WebSocket(webSocketDebuggerUrl);
  await once(socket, "open");
  const sendCommand = async (method, params = {}) => {
    socket.send(JSON.stringify({ id: 1, method, params }));
    return JSON.parse((await once(socket, "message"))[0].data).result;
  };
  const waitUntil = async (expression) => {
    for (let attemptCount = 0; attemptCount < 1000; attemptCount++, await sleep(10)) {
      const value = (await sendCommand("Runtime.evaluate", { expression }))?.result.value;
      if (value) return value;
    }
    throw new Error(`${expression} was still falsy after 1000 attempts`);
  };
  return { sendCommand, waitUntil, close: () => fetch(`${devToolsUrl}/close/${id}`) };
}

async function waitForOutput(stream, pattern) {
  for await (const line of createInterface(stream)) {
    if (pattern.test(line)) return pattern.exec(line)[0];
  }
  throw new Error(`The stream ended with no line that matches ${pattern}`);
}

function formatTimings(timesMs) {
  const sortedMs = timesMs.map(Math.round).sort((a, b) => a - b);
  return `median ${sortedMs[Math.floor(RUN_COUNT / 2)]} ms, from ${sortedMs[0]} to ${sortedMs.at(-1)}`;
}
