import { expect } from "vitest";
import { test } from "../cli/support.js";
import { createBodies } from "../support/test-environment.js";
import { openUiPage } from "./ui-support.js";

async function setUpWaitingJobs(open, name, maxReceives, { flags = "", ...serverOptions } = {}) {
  const environment = await open(serverOptions);
  const queue = await environment.sqs.createQueue(name, { deadLetter: true, maxReceives, format: "text" });
  await queue.sendAll(createBodies(30), { each: (body) => (queue.isFifo ? { groupId: body } : {}) });
  const pageHelpers = await openUiPage(environment, flags, `#/queues/${name}`);
  await pageHelpers.clickButton("Waiting jobs");
  const confirmLoad = async (buttonLabel) => {
    await pageHelpers.clickButton(buttonLabel);
    await pageHelpers.clickDialogButton("Load");
    await pageHelpers.dialog.waitFor({ state: "detached" });
  };
  return { ...environment, ...pageHelpers, queue, confirmLoad };
}

const SEARCH_LABEL = "Search the whole queue, receiving every message";

test("loading and searching a standard queue with one receive dead-letters nothing", async ({ open }) => {
  const { page, confirmLoad, expectTexts, server, bodies } = await setUpWaitingJobs(open, "videos", 1);
  await confirmLoad("Load messages");
  await page.getByRole("searchbox").fill("job29");
  await confirmLoad(SEARCH_LABEL);
  await confirmLoad(SEARCH_LABEL);
  await expectTexts(".row code").toEqual(["job29"]);
  expect(bodies("deadLettered")).toEqual([]);
  expect(server.depth("videos").visible).toBe(30);
});

test("on a FIFO queue, counts the jobs that a search scanned and did not load", async ({ open }) => {
  const { page, confirmLoad, clickButton, clickDialogButton, waitForText, server } = await setUpWaitingJobs(
    open,
    "videos.fifo",
    3,
  );
  await confirmLoad("Load messages");
  await page.getByRole("searchbox").fill("job29");
  await confirmLoad(SEARCH_LABEL);
  await clickButton(SEARCH_LABEL);
  await waitForText("This can use the last receive of 10 jobs.");
  await clickDialogButton("Load");
  await waitForText("SQS will now dead-letter each of 10 scanned messages even if");
  await clickButton(SEARCH_LABEL);
  await waitForText("This can dead-letter 10 jobs");
  await waitForText("This can use the last receive of 20 jobs.");
  await clickDialogButton("Load");
  await waitForText("10 jobs had no receive left.");
  expect(server.depth("videos-dead.fifo").visible).toBe(10);
});

test("without the permission to send, says how many jobs a load dead-letters, before and after", async ({ open }) => {
  let isDenied = false;
  const allow = (action) => !(isDenied && action === "SendMessage");
  const { clickButton, clickDialogButton, waitForText } = await setUpWaitingJobs(open, "videos", 1, { allow });
  isDenied = true;
  await clickButton("Load messages");
  await waitForText("because sqs:SendMessage is denied");
  await waitForText("This can dead-letter about 10 jobs.");
  await clickDialogButton("Load");
  await waitForText("SQS will now dead-letter each of 10 scanned messages even if");
});

test("--read-only receives and sends nothing on a queue with a redrive policy", async ({ open }) => {
  const { page, waitForText, server } = await setUpWaitingJobs(open, "videos", 1, { flags: "--read-only" });
  const { SendMessageBatch } = server.counts().requests;
  await waitForText("Loading is disabled by --read-only");
  expect(await page.getByRole("button", { name: "Load messages" }).isDisabled()).toBe(true);
  expect(server.counts().requests.SendMessageBatch).toBe(SendMessageBatch);
  expect(server.counts().requests.ReceiveMessage).toBeFalsy();
});

test("Move all needs a destination, and moves the waiting jobs to it", async ({ open }) => {
  const { dialog, sqs, server, clickButton, clickDialogButton, waitForText } = await setUpWaitingJobs(
    open,
    "videos",
    10,
  );
  await sqs.createQueue("audio");
  await clickButton("Move all");
  await waitForText("is copied to the queue that you name");
  await clickDialogButton("Move");
  await waitForText("Specify the destination queue.");
  await dialog.getByLabel("Send to").fill("audio");
  await clickDialogButton("Move");
  await waitForText("Moved 30 messages to audio");
  expect(server.depth("audio").visible).toBe(30);
});

test("the texts about a load follow its limit and the queue's maxReceives", async ({ open }) => {
  const { page, clickButton, waitForText } = await setUpWaitingJobs(open, "videos", 1);
  await waitForText("Loading 10 messages takes at least 2 requests.");
  await page.getByLabel("How many to load").selectOption("Up to 1,000");
  await waitForText("Loading 1,000 messages takes at least 200 requests.");
  await clickButton("Load messages");
  await waitForText("A job has only 1 receive, so each is requeued");
});

test.for(["videos", "videos.fifo"])("edits a waiting job of %s in its own queue", async (name, { open }) => {
  const { page, dialog, confirmLoad, clickButton, clickDialogButton, waitForText, bodies, server } =
    await setUpWaitingJobs(open, name, 10);
  await confirmLoad("Load messages");
  await page.locator(".row code").getByText("job3").click();
  await clickButton("Redrive");
  await clickDialogButton("Redrive");
  await waitForText("Specify the destination queue.");
  expect(bodies("received")).toHaveLength(10);
  await clickDialogButton("Cancel");
  await clickButton("Edit");
  await dialog.getByLabel("Body").fill("edited");
  await clickDialogButton("Replace the job");
  await waitForText("Replaced 1 message");
  expect([bodies("deleted"), bodies("sent").slice(30)]).toEqual([["job3"], ["edited"]]);
  expect(server.depth(name).visible).toBe(30);
});

test("warns about FIFO jobs that another scan would dead-letter, and restores the focus", async ({ open }) => {
  const environment = await open();
  const videosQueue = await environment.sqs.createQueue("videos.fifo", { deadLetter: true, maxReceives: 2 });
  await videosQueue.sendAll(createBodies(5), { each: (body) => ({ groupId: body }) });
  const { page, clickButton, clickDialogButton, waitForText, expectTexts } = await openUiPage(
    environment,
    "",
    "#/queues/videos.fifo",
  );
  await clickButton("Waiting jobs");
  await clickButton("Load messages");
  await clickDialogButton("Load");
  await expectTexts(".messages:focus .row").toHaveLength(5);
  await page.locator(".row input").first().check();
  await clickButton("Delete 1");
  await waitForText("This can use the last receive of 5 jobs.");
  await clickDialogButton("Delete");
  await expectTexts(".messages:focus .row").toHaveLength(4);
  await page.locator(".row input").first().check();
  await clickButton("Delete 1");
  await waitForText("This can dead-letter 4 jobs");
  await clickDialogButton("Delete");
  await waitForText("Deleted 0 messages");
  expect(environment.server.depth("videos-dead.fifo").visible).toBe(4);
});
