import { once } from "node:events";
import { createServer } from "node:http";
import { hostname } from "node:os";
import { expect } from "vitest";
import { monitor, startWorker } from "../../src/index.js";
import { openTracker } from "../../src/tracker/index.js";
import { systemClock } from "../../src/util/clock.js";
import { test } from "../cli/support.js";
import { startExample } from "../examples/run.js";
import { waitForAbort } from "../support/test-environment.js";
import { createPage, openTrackedEnvironment, openUiPage } from "./ui-support.js";

test("lists the registered workers with their slots and jobs, and those that have gone", async ({ open }) => {
  const environment = await openTrackedEnvironment(open);
  const { sqs, tracker, queue, startTrackedWorker } = environment;
  const key = "<b>a/b</b>%";
  await tracker.getJobSet("launch").sendAll(queue, [1], { key: () => key });
  const worker = startTrackedWorker(waitForAbort, { concurrency: 4 });
  // Each heartbeat of this worker looks a minute old.
  const clock = { ...systemClock, epochMs: () => Date.now() - 60_000 };
  await using lateTracker = await openTracker(tracker.url, { clock });
  await using _silentWorker = startWorker(await sqs.createQueue("audio"), () => {}, { tracker: lateTracker });
  const { page, expectTexts } = await openUiPage(environment, `--tracker ${tracker.url}`, "#/workers");
  await expectTexts("[aria-label=Active] :is(b, .worker-slots)").toEqual([hostname(), "1 of 4 slots"]);
  await expectTexts("[aria-label^=Gone] .badge").toEqual(["not responding"]);
  await page.getByRole("link", { name: `launch / ${key}` }).click();
  await expectTexts(".metadata dd").toContain(key);
  await page.goBack();
  await worker.stop({ graceSeconds: 0 });
  await expectTexts("[aria-label^=Gone] .badge").toEqual(["stopped", "not responding"]);
});

test("shows the workers' jobs and progress, and an unreachable worker", async ({ open }) => {
  const environment = await open();
  const videosQueue = await environment.sqs.createQueue("videos");
  await videosQueue.send(1);
  const worker = startWorker(videosQueue, (job) => {
    job.progress(0.42, "<b>pass 2</b>");
    return waitForAbort(job);
  });
  const healthServer = createServer(monitor(worker)).listen(0, "127.0.0.1");
  await once(healthServer, "listening");
  try {
    const { expectTexts } = await openUiPage(
      environment,
      `--worker http://127.0.0.1:${healthServer.address().port}/healthz`,
      "#/workers",
    );
    await expectTexts(".badge, .job-note, .job-progress").toEqual(["working", "<b>pass 2</b>", "42%"]);
    healthServer.close().closeAllConnections();
    await expectTexts(".badge, .job").toEqual(["unreachable"]);
  } finally {
    healthServer.close();
    await worker.stop({ graceSeconds: 0 });
  }
});

test("the demo runs in the page until Ctrl-C", async ({ onTestFinished }) => {
  const demo = startExample({ onTestFinished }, "demo/main", { args: ["--ui", "300"] });
  try {
    const [url] = await demo.waitForOutput(/http\S+(?=\n)/);
    const { page, waitForText } = await createPage(url);
    await page.goto(`${url}#/workers`);
    await waitForText(/slots in use, on 3 workers/);
    await page.getByRole("link", { name: "Job sets" }).click();
    await page.getByRole("link", { name: /^launch/ }).click();
    await page.getByRole("button", { name: /^Running/ }).click();
    await waitForText(/Pass \d of uploads/);
    await page.goto(url);
    await page.getByRole("link", { name: /dead letters? of videos/ }).click();
    await page.getByRole("button", { name: "Load dead letters" }).click();
    await waitForText("No decoder for the codec prores");
  } finally {
    expect((await demo.signal("SIGINT")).code).toBe(0);
  }
});
