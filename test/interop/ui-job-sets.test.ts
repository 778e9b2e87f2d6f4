import { readFile } from "node:fs/promises";
import { expect } from "vitest";
import { PermanentError } from "../../src/index.js";
import { test } from "../cli/support.js";
import { createBodies, waitForAbort } from "../support/test-environment.js";
import { openTrackedEnvironment, openUiPage, POLL_OPTIONS } from "./ui-support.js";

const MARKUP = '<img src=x onerror="alert(1)"></pre><script>alert(2)</script>';

/** Sends each of `keys` as the body of its job. With a `handler`, runs the set to its end. */
async function setUpJobSet(open, keys, { handler, name = "launch", flags = "" } = {}) {
  const environment = await openTrackedEnvironment(open);
  const { tracker, queue, startTrackedWorker } = environment;
  const jobSet = tracker.getJobSet(name);
  await jobSet.sendAll(queue, keys, { key: (key) => key });
  if (handler) {
    const worker = startTrackedWorker(handler);
    await jobSet.waitUntilComplete();
    await worker.stop();
  }
  const pageHelpers = await openUiPage(environment, `--tracker ${tracker.url} ${flags}`, "#/job-sets");
  const openSet = () => pageHelpers.page.locator(".job-set").click();
  return { ...environment, ...pageHelpers, jobSet, openSet };
}

function failBadJobs({ body }) {
  if (body.startsWith("bad")) throw new PermanentError(`Cannot encode ${body}`);
  return { output: `${body}.mp4` };
}

test("without a tracker, says how to get one", async ({ open }) => {
  const { waitForText } = await openUiPage(await open(), "", "#/job-sets");
  await waitForText("Job sets need a tracker");
});

test("shows a working set's progress, rate, time left and outcomes", async ({ open }) => {
  const { page, startTrackedWorker, openSet, expectTexts } = await setUpJobSet(open, createBodies(5000));
  await expectTexts(".job-set-progress").toEqual(["0 of 5,000"]);
  await using _worker = startTrackedWorker(failBadJobs, { ratePerSecond: 20 });
  await expectTexts(".job-set-time").toEqual([expect.stringMatching(/^\d+ (s|min) left[\d.]+\/s$/)]);
  await openSet();
  await expectTexts(".metrics dd").toEqual(
    [/^\d+%$/, /^5,000$/, /^\d+$/, /^0$/, /\/s$/, /^\d+ (s|min)$/].map((pattern) => expect.stringMatching(pattern)),
  );
  const getSucceededCount = async () => Number(await page.locator(".legend .succeeded b").textContent());
  const latestCount = await getSucceededCount();
  await page.locator(".u-over").hover({ position: { x: 1, y: 50 } });
  await expect.poll(getSucceededCount, POLL_OPTIONS).toBeLessThan(latestCount);
});

test("pages, searches and filters a set, and shows a job's outcome, without a receive", async ({ open }) => {
  const keys = [...createBodies(60, "good"), "bad1", "bad2"];
  const { page, server, openSet, clickButton, expectTexts } = await setUpJobSet(open, keys, { handler: failBadJobs });
  const { ReceiveMessage } = server.counts().requests;
  await expectTexts(".job-set :is(small span, .badge)").toEqual(["2 failed", "complete with failures"]);
  await openSet();
  await expectTexts(".job-key").toEqual(keys.slice(0, 50));
  await clickButton("Next");
  await expectTexts(".job-key").toEqual(keys.slice(50));
  await page.getByRole("searchbox").fill("d59");
  await expectTexts(".job-key").toEqual(["good59"]);
  await page.locator(".row button").click();
  await expectTexts(".body").toEqual(["good59", '{\n  "output": "good59.mp4"\n}']);
  await page.getByRole("searchbox").fill("");
  await clickButton("Failed 2");
  await page.locator(".job-key").getByText("bad2").click();
  await expectTexts(".reason").toEqual(["Cannot encode bad2"]);
  await expectTexts(".metadata div").toContain("Attempts1");
  expect(server.counts().requests.ReceiveMessage).toBe(ReceiveMessage);
});

test("retries the selected jobs that failed, and then all others", async ({ open }) => {
  const { page, jobSet, openSet, clickButton, clickDialogButton, waitForText, expectTexts } = await setUpJobSet(
    open,
    ["good", "bad1", "bad2", "bad3"],
    { handler: failBadJobs },
  );
  await openSet();
  for (const key of ["good", "bad2"]) await page.getByLabel(`Select ${key}`).check();
  await clickButton("Retry 1");
  await clickDialogButton("Retry");
  await waitForText("Sent 1 job again");
  await expectTexts(".job-status").toEqual(["succeeded", "failed", "pending", "failed"]);
  await clickButton("Retry failed");
  await clickDialogButton("Retry");
  await waitForText("Sent 2 jobs again");
  expect(await jobSet.getCounts()).toMatchObject({ pending: 3, succeeded: 1 });
});

test("Retry says that the dead letter stays, and that message links to its job", async ({ open }) => {
  const { page, openSet, clickButton, clickDialogButton, waitForText, expectTexts } = await setUpJobSet(
    open,
    ["bad "],
    {
      handler: failBadJobs,
    },
  );
  await openSet();
  await clickButton("Retry failed");
  await waitForText("stays in the dead-letter queue");
  await clickDialogButton("Retry");
  await page.getByRole("link", { name: "videos" }).click();
  await clickButton("Load dead letters");
  await page.locator(".row button").click();
  await expectTexts(".metadata div").toEqual(expect.arrayContaining(["Job setlaunch", 'Key"bad "']));
  await page.getByRole("link", { name: "launch" }).click();
  await expectTexts(".job-key, .job-status").toEqual(['"bad "', "pending"]);
});

test("a row distinguishes a result, a result that was not stored and an input", async ({ open }) => {
  const results = { small: "done", large: "x".repeat(20_000) };
  const handler = ({ body }) => results[body];
  const { openSet, expectTexts } = await setUpJobSet(open, ["small", "large", "none"], { handler });
  await openSet();
  await expectTexts(".job-preview").toEqual([
    "done",
    expect.stringMatching(/^Result not stored: The result has 20002 bytes/),
    "Input: none",
  ]);
});

test("the time axis of a complete set spans its history, or at least 1 s", async ({ open }) => {
  const { page, jobSet, openSet } = await setUpJobSet(open, createBodies(50), { handler: failBadJobs });
  const { history } = await jobSet.getStatus();
  const expectedFraction = Math.min(1, (history.at(-1).time - history[0].time) / 1000);
  await openSet();
  const plot = page.locator(".u-over");
  const getLastSampleFraction = async () => {
    const { x, width } = await plot.boundingBox();
    await plot.hover({ position: { x: width - 2, y: 50 } });
    const point = await page.locator(".u-cursor-pt").first().boundingBox();
    return (point.x + point.width / 2 - x) / width;
  };
  await expect.poll(getLastSampleFraction, POLL_OPTIONS).toBeCloseTo(expectedFraction, 2);
});

test("Flush says that the pending jobs of a set become missing", async ({ open }) => {
  const { page, jobSet, openSet, clickButton, clickDialogButton, waitForText } = await setUpJobSet(open, ["a", "b"]);
  await openSet();
  await page.getByRole("link", { name: "videos" }).click();
  await clickButton("Flush");
  await waitForText("A pending job of a job set becomes missing when its message is deleted.");
  await clickDialogButton("Flush");
  await waitForText("Deleted 2 messages");
  expect((await jobSet.getCounts()).missing).toBe(2);
});

test("shows a running job's progress, cancels it, and then cancels the whole set", async ({ open }) => {
  const { page, jobSet, startTrackedWorker, openSet, clickButton, clickDialogButton, waitForText, expectTexts } =
    await setUpJobSet(open, ["a", "b", "c"]);
  const abortedKeys = [];
  const handler = async (job) => {
    job.progress(0.42, MARKUP);
    await waitForAbort(job);
    abortedKeys.push(job.body);
  };
  await using _worker = startTrackedWorker(handler, { concurrency: 3 });
  await openSet();
  await expectTexts("li:first-child :is(.job-preview, .job-progress)").toEqual([MARKUP, "42%"]);
  expect(await page.locator(".outcome-bar i").count()).toBe(0);
  await page.getByLabel("Select b").check();
  await clickButton("Cancel 1");
  await expectTexts(".summary dd").toEqual(["launch", "b"]);
  await clickDialogButton("Cancel the job");
  await expect.poll(() => abortedKeys, POLL_OPTIONS).toEqual(["b"]);
  await clickButton("Cancel all");
  await clickDialogButton("Cancel the jobs");
  await waitForText("Cancelled 2 jobs");
  expect((await jobSet.getCounts()).cancelled).toBe(3);
});

test("renders hostile names, keys, results and errors as text, within a 360 px viewport", async ({ open }) => {
  const keys = [MARKUP, "../%zz#?\u202egpj.exe", "__proto__", "W".repeat(500)];
  const handler = ({ body }) => {
    if (body === "__proto__") throw new PermanentError(MARKUP + "W".repeat(1500));
    return { [MARKUP]: body };
  };
  const name = `${MARKUP}/%#"\n${"W".repeat(300)}`;
  const { page, openSet, expectTexts } = await setUpJobSet(open, keys, { handler, name });
  await page.setViewportSize({ width: 360, height: 740 });
  const expectSafeLayout = async () => {
    expect(await page.locator("main img, main script").count()).toBe(0);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(360);
  };
  await expectTexts(".job-set b").toEqual([name]);
  await expectSafeLayout();
  await openSet();
  await expectTexts("h1").toEqual([name]);
  const shownKeys = keys.map((key) => key.replace("\u202e", "\\u202e"));
  await expectTexts(".job-key").toEqual(shownKeys);
  for (const [index, key] of shownKeys.entries()) {
    await page.locator(".row button").nth(index).click();
    await expectTexts(".metadata dd").toContain(key);
    await expectTexts(".reason, .body .key").toEqual([expect.stringContaining("<script>alert(2)</script>")]);
    await expectSafeLayout();
  }
});

test("downloads the report of the selected status, also with --read-only, which hides every action", async ({
  open,
}) => {
  const options = { handler: failBadJobs, name: 'q1/"launch"', flags: "--read-only" };
  const { page, openSet, clickButton, expectTexts } = await setUpJobSet(open, ["good", "bad"], options);
  await openSet();
  await clickButton("Failed 1");
  await expectTexts(".job-key").toEqual(["bad"]);
  expect(await page.locator("input[type=checkbox], .heading button").count()).toBe(0);
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByText("Report of failed jobs").click(),
  ]);
  expect(download.suggestedFilename()).toBe("q1_launch_-failed.csv");
  expect(await readFile(await download.path(), "utf8")).toMatch(
    /^\uFEFFbody,key,status,.*\nbad,bad,failed,1,.*Cannot encode bad\n$/,
  );
});
