// Opens the page in Chromium, served by the built CLI.
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { startWorker } from "../../src/index.js";
import { openTracker } from "../../src/tracker/index.js";
import { createSqliteUrl } from "../tracker/support.js";
import { sendDeadLetters } from "../ui/support.js";
import { launchChromium } from "./browser.js";

export const POLL_OPTIONS = { timeout: 30_000 };
export const DEAD_LETTERS = [
  ['{"id":12345678901234567890,"codec":"prores"}', "No decoder for prores"],
  ['{"id":2,"codec":"prores"}', "No decoder for prores"],
  ['{"id":3}', "No such file: /in/3.mov"],
  ['{"id":4}', "No such file: /in/4.mov"],
  ['{"id":5}', "No such file: /in/5.mov"],
];

let browser: Awaited<ReturnType<typeof launchChromium>>;
beforeAll(async () => {
  browser = await launchChromium();
});
afterAll(() => browser.close());

/** The test fails if the page throws, opens an alert, violates its CSP or requests anything outside `url`. */
export async function createPage(url) {
  const page = await browser.newPage();
  const violations = [];
  page.on("pageerror", (error) => violations.push(error));
  page.on("dialog", (dialog) => dialog.type() === "alert" && violations.push(dialog.message()));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && violations.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || violations.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(violations).toEqual([]);
  });
  page.setDefaultTimeout(POLL_OPTIONS.timeout);
  const dialog = page.getByRole("dialog");
  return {
    page,
    dialog,
    clickButton: (name) => page.getByRole("button", { name, exact: true }).click(),
    clickDialogButton: (name) => dialog.getByRole("button", { name, exact: true }).click(),
    waitForText: (text) => page.getByText(text).first().waitFor(),
    expectTexts: (selector) => expect.poll(() => page.locator(selector).allTextContents(), POLL_OPTIONS),
  };
}

export async function openUiPage({ start }, flags = "", hash = "") {
  const command = start(`ui ${flags}`.trim());
  const [url] = await command.waitForOutput("stdout", /http\S+(?=\n)/);
  const pageHelpers = await createPage(url);
  await pageHelpers.page.goto(url + hash);
  return { ...pageHelpers, command, url };
}

export async function setUpDeadLetters(open, { deadLetters = DEAD_LETTERS, flags = "", ...serverOptions } = {}) {
  const environment = await open(serverOptions);
  const videosQueue = await environment.sqs.createQueue("videos", { deadLetter: true, format: "text" });
  await sendDeadLetters(environment.sqs, videosQueue, deadLetters);
  const getSentBodies = () =>
    environment.server.ledger
      .filter(({ event, queue }) => event === "sent" && queue === "videos")
      .map(({ body }) => body);
  return { ...environment, videosQueue, getSentBodies, ...(await openUiPage(environment, flags, "#/queues/videos")) };
}

/** A local server with the queue "videos", and a SQLite tracker. */
export async function openTrackedEnvironment(open) {
  const environment = await open();
  const tracker = await openTracker(await createSqliteUrl());
  onTestFinished(() => tracker.close());
  const queue = await environment.sqs.createQueue("videos", { deadLetter: true });
  const startTrackedWorker = (handler, options) => {
    const worker = startWorker(queue, handler, { tracker, concurrency: 10, ...options });
    onTestFinished(() => worker.stop({ graceSeconds: 0 }));
    return worker.on("failed", () => {});
  };
  return { ...environment, tracker, queue, startTrackedWorker };
}
