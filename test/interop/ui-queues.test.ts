import { expect } from "vitest";
import { systemClock } from "../../src/util/clock.js";
import { test } from "../cli/support.js";
import { createBodies } from "../support/test-environment.js";
import { getTotalRequestCount, sendDeadLetters, startTestUi } from "../ui/support.js";
import { createPage, DEAD_LETTERS, openUiPage, POLL_OPTIONS, setUpDeadLetters } from "./ui-support.js";

test("lists each queue with its dead letters, shows no rate after a flush, and draws its depth", async ({ open }) => {
  const environment = await open();
  const { page, waitForText, expectTexts } = await openUiPage(environment);
  await waitForText("There are no queues in us-east-1");
  const videosQueue = await environment.sqs.createQueue("videos", { deadLetter: true, format: "text" });
  await videosQueue.sendAll(createBodies(500));
  await sendDeadLetters(environment.sqs, videosQueue, DEAD_LETTERS);
  await expectTexts("tbody :is(th a, .depth, [data-label])").toEqual(["videos", "500", "500", "0", "0", "5"]);
  await videosQueue.flush({ max: 100 });
  await expectTexts("tbody :is(.depth, .depth-rate)").toEqual(["400", expect.stringMatching(/^(Measuring|No trend)$/)]);

  await page.getByRole("link", { name: "videos", exact: true }).click();
  await expectTexts(".legend span").toEqual(["Depth 400", "In flight 0", "Dead letters 5"]);
  await page.locator(".u-over").hover({ position: { x: 1, y: 50 } });
  await expectTexts(".legend .depth").toEqual(["Depth 500"]);
});

test("shows the net rate of a backlog that grows in bursts, and the time left of one that falls", async ({ open }) => {
  let nowMs = 0;
  const startEpochMs = Date.now();
  const clock = { ...systemClock, monotonicMs: () => nowMs, epochMs: () => startEpochMs + nowMs };
  const { sqs } = await open({ clock });
  const { url, callApi } = await startTestUi(sqs);
  const queues = [await sqs.createQueue("bursts"), await sqs.createQueue("falling")];
  await Promise.all(queues.map((queue) => queue.sendAll(createBodies(600))));
  for (let step = 1; step <= 30; step++) {
    nowMs += 2500;
    if (step % 6 === 0) await queues[0].sendAll(createBodies(100));
    for (const queue of queues) {
      await Promise.all((await queue.receive({ max: 10 })).map((message) => queue.delete(message)));
      await callApi("getQueue", { queue: queue.name });
    }
  }
  const { page, expectTexts } = await createPage(url);
  await page.goto(url);
  await expectTexts("tbody .depth-rate").toEqual([
    expect.stringMatching(/^Rising by 2\.\d\/s$/),
    "Falling by 4.0/s75 s left",
  ]);
});

test("among 300 queues, opens with the one that has dead letters, and sorts and filters", async ({ open }) => {
  const environment = await open();
  const { sqs } = environment;
  const queues = await Promise.all(createBodies(150, "q").map((name) => sqs.createQueue(name, { deadLetter: true })));
  await sendDeadLetters(sqs, queues[149], DEAD_LETTERS);
  await queues[120].sendAll(createBodies(9));
  const { page, clickButton, expectTexts } = await openUiPage(environment);
  await expectTexts("tbody tr:nth-child(-n + 3) th a").toEqual(["q149", "q120", "q0"]);
  await page.getByLabel("Order").selectOption("Deepest first");
  await expectTexts("tbody tr:first-child th a").toEqual(["q120"]);
  await clickButton("With dead letters");
  await expectTexts("tbody :is(th a, .dead-letters)").toEqual(["q149", "5"]);
  await page.getByRole("searchbox").fill("-dead");
  await expectTexts("tbody :is(th a, .dead-letters)").toEqual(["q149-dead", "5"]);
});

test("paginates 1,000 queues, and sends no request while hidden", async ({ open }) => {
  const environment = await open();
  await Promise.all(createBodies(1000, "q").map((name) => environment.sqs.createQueue(name)));
  const { page, clickButton, expectTexts } = await openUiPage(environment);
  await expectTexts("tbody th").toEqual(createBodies(40, "q"));
  await clickButton("Next");
  await expectTexts("tbody th").toEqual(createBodies(80, "q").slice(40));
  await page.keyboard.press("/");
  await page.keyboard.type("q999");
  await expectTexts("tbody th").toEqual(["q999"]);

  // `document.hidden` is always false in headless mode, so override it.
  const setHidden = (value) =>
    page.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, value);
  // The response headers are sent after the server's last SQS request.
  await page.waitForResponse(/getOverview/);
  await setHidden(true);
  const initialRequestCount = getTotalRequestCount(environment.server);
  await expect(page.waitForRequest(/api/, { timeout: 5000 })).rejects.toThrow("Timeout");
  expect(getTotalRequestCount(environment.server)).toBe(initialRequestCount);
  await setHidden(false);
  await expect.poll(() => getTotalRequestCount(environment.server), POLL_OPTIONS).toBeGreaterThan(initialRequestCount);
});

test("sends and flushes by keyboard alone, and Enter activates the dialog's Cancel button", async ({ open }) => {
  const { page, dialog, waitForText, expectTexts, server, getSentBodies } = await setUpDeadLetters(open);
  const pressKeys = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const tabToElement = async (name) => {
    for (let tabCount = 0; (await page.evaluate(() => document.activeElement.textContent)) !== name; tabCount++) {
      expect(tabCount).toBeLessThan(30);
      await pressKeys("Tab");
    }
  };
  await waitForText("Send a job");
  await tabToElement("Send a job");
  await pressKeys("Enter");
  await expectTexts(".summary dd").toContain("us-east-1");
  await page.keyboard.type('{"id": 98765432109876543210}');
  await tabToElement("Send");
  await pressKeys("Enter");
  await waitForText("Sent job");
  expect(getSentBodies()).toEqual(['{"id": 98765432109876543210}']);

  await pressKeys("Shift+Tab", "Enter");
  await expectTexts(".summary dd").toEqual([
    "videos",
    "000000000000",
    "us-east-1",
    "About 1 visible, 0 in flight and 0 delayed",
  ]);
  await pressKeys("Enter");
  await dialog.waitFor({ state: "detached" });
  expect(server.depth("videos").visible).toBe(1);
  await pressKeys("Enter");
  await expectTexts(".summary dd").toContain("us-east-1");
  await pressKeys("Tab", "Enter");
  await waitForText("Deleted 1 message");
  expect(server.counts().deleted).toBe(1);

  await tabToElement("Load dead letters");
  await pressKeys("Enter");
  await page.locator(".row button").first().focus();
  await pressKeys("ArrowDown", "Enter");
  await page.locator("li:nth-child(2) .body").waitFor();
});

test("a flush says that it spares invisible messages, and a purge counts down", async ({ open }) => {
  const { dialog, clickButton, clickDialogButton, waitForText } = await setUpDeadLetters(open);
  await clickButton("Flush");
  await waitForText("Those in flight or delayed stay.");
  expect(await dialog.textContent()).not.toContain("everything");
  await dialog.getByLabel("Purge those in flight").check();
  await clickDialogButton("Purge");
  await waitForText(/Sending is safe again in 5\d s\./);
  await clickDialogButton("Stop");
  await waitForText("A purge that has started cannot be cancelled");
});

test("read-only mode has no write controls, and the page follows prefers-color-scheme", async ({ open }) => {
  const { page, clickButton, expectTexts } = await setUpDeadLetters(open, { flags: "--read-only" });
  await clickButton("Load dead letters");
  await page.locator(".row button").first().click();
  await expectTexts(".buttons button").toEqual(["Load again", "Copy body"]);
  expect(await page.getByRole("checkbox").count()).toBe(0);
  const getBackgroundRed = async (colorScheme) => {
    await page.emulateMedia({ colorScheme });
    return page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)));
  };
  expect(await getBackgroundRed("light")).toBeGreaterThan(200);
  expect(await getBackgroundRed("dark")).toBeLessThan(50);
});
