import { expect } from "vitest";
import { formatCount } from "../../src/util/format.js";
import { test } from "../cli/support.js";
import { createBodies, startStubServer } from "../support/test-environment.js";
import { openUiPage, POLL_OPTIONS, setUpDeadLetters } from "./ui-support.js";

test("reports an SQS or UI server outage, preserves form input, and recovers", async ({ open }) => {
  const { page, dialog, clickButton, clickDialogButton, waitForText, expectTexts, server, command, start, url } =
    await setUpDeadLetters(open);
  await expectTexts(".connection-status").toEqual(["Live"]);
  server.setFaults({ serverError: 1 });
  await waitForText(/These values are \d+ s old\./);
  server.setFaults({});
  await expectTexts(".connection-status").toEqual(["Live"]);

  await page.context().setOffline(true);
  await waitForText("Connection to sqs-crew ui lost.");
  await page.context().setOffline(false);
  await expectTexts(".connection-status, .callout").toEqual(["Live"]);

  await clickButton("Send a job");
  await dialog.getByLabel("Body").fill("[1]");
  await expectTexts(".summary dd").toContain("us-east-1");
  command.child.kill("SIGKILL");
  await command.ended;
  await clickDialogButton("Send");
  await waitForText("Some or all of this may have been applied.");
  expect(await dialog.getByLabel("Body").inputValue()).toBe("[1]");
  start(`ui --port ${new URL(url).port}`);
  await waitForText("Invalid token.");
});

test("a hung SQS puts an age on the values, and a dialog that opened meanwhile recovers", async ({ open }) => {
  const { clickButton, clickDialogButton, waitForText, expectTexts, server } = await setUpDeadLetters(open);
  await expectTexts(".connection-status").toEqual(["Live"]);
  server.setFaults({ hang: 1 });
  await clickButton("Flush");
  await waitForText(/These values are \d+ s old\./);
  await expectTexts(".summary dd").toContain("unknown");
  server.setFaults({});
  await clickDialogButton("Flush");
  await waitForText("Deleted 0 messages");
});

test("Stop ends the retries of a send", async ({ open }) => {
  const { sqs, server, start } = await open();
  await sqs.createQueue("videos");
  const stopped = Promise.withResolvers();
  const { endpoint } = await startStubServer(async (request) => {
    const response = await request.forward();
    return request.action === "SendMessageBatch" ? stopped.promise.then(() => ({ status: 500 })) : response;
  }, server.endpoint);
  const environment = { start: (args) => start(args, { env: { AWS_ENDPOINT_URL: endpoint } }) };
  const { page, dialog, clickButton, clickDialogButton, waitForText } = await openUiPage(
    environment,
    "",
    "#/queues/videos",
  );
  await clickButton("Send a job");
  await dialog.getByLabel("Body").fill("1");
  await clickDialogButton("Send");
  await expect.poll(() => server.depth("videos").visible, POLL_OPTIONS).toBe(1);
  await Promise.all([page.waitForResponse(/cancelTask/), clickDialogButton("Stop")]);
  stopped.resolve();
  await waitForText("SQS did not confirm the send, but may have the job.");
  expect(server.depth("videos").visible).toBe(1);
});

test("a redrive whose deletes are denied reports its copy, and offers to delete the original", async ({ open }) => {
  let isDenied = true;
  const allow = (action) => !(isDenied && action === "DeleteMessage");
  const { clickButton, clickDialogButton, waitForText, getSentBodies, bodies } = await setUpDeadLetters(open, {
    allow,
  });
  await clickButton("Redrive all");
  await clickDialogButton("Redrive");
  await waitForText("Copied but not deleted: 1 message");
  isDenied = false;
  await clickButton("Delete 1 original");
  await clickDialogButton("Delete");
  await waitForText("Deleted 1 message");
  expect(bodies("deleted")).toEqual(getSentBodies());
});

test("a load whose releases are denied says so", async ({ open }) => {
  const allow = (action) => action !== "ChangeMessageVisibility";
  const { clickButton, waitForText } = await setUpDeadLetters(open, { allow });
  await clickButton("Load dead letters");
  await waitForText("Could not release 5 messages");
});

test.for([
  ["Send a job", "Leave, and discard what you typed?"],
  ["Redrive all", "Leave, and stop the action that is running?"],
])("Back asks before it closes %s", async ([buttonLabel, expectedQuestion], { open }) => {
  const { page, dialog, url, clickButton, clickDialogButton, waitForText, server } = await setUpDeadLetters(open);
  await page.getByRole("link", { name: "All queues" }).click();
  await page.getByRole("link", { name: "videos", exact: true }).click();
  await clickButton(buttonLabel);
  if (buttonLabel === "Send a job") {
    await dialog.getByLabel("Body").fill("[1]");
  } else {
    server.setFaults({ hang: 1, actions: ["ReceiveMessage"] });
    await clickDialogButton("Redrive");
    await waitForText("Waiting for SQS");
  }
  const goBack = async (answer) => {
    const [question] = await Promise.all([page.waitForEvent("dialog"), page.evaluate(() => history.back())]);
    expect(question.message()).toBe(expectedQuestion);
    await question[answer]();
  };
  await goBack("dismiss");
  await page.waitForURL(`${url}#/queues/videos`);
  expect(await dialog.isVisible()).toBe(true);
  await goBack("accept");
  await dialog.waitFor({ state: "detached" });
});

test.for(["Stop", "Ctrl-C"])("%s cancels a flush and reports the partial count", async (trigger, { open }) => {
  const { videosQueue, clickButton, clickDialogButton, waitForText, expectTexts, server, command } =
    await setUpDeadLetters(open, { latencyMs: 250 });
  await videosQueue.sendAll(createBodies(20_000));
  await clickButton("Flush");
  await clickDialogButton("Flush");
  await waitForText("messages so far");
  if (trigger === "Stop") await Promise.all([waitForText("Stopping…"), clickDialogButton("Stop")]);
  else command.child.kill("SIGINT");
  await expectTexts(".toast b").toEqual(["Stopped"]);
  const { visible, inFlight } = server.depth("videos");
  expect(visible).toBeGreaterThan(0);
  expect(inFlight).toBe(0);
  const summary = `Deleted ${formatCount(20_000 - visible, "message")}; any others stay in videos.`;
  await expectTexts(".toast p").toEqual([summary]);
  if (trigger === "Ctrl-C") expect((await command.ended).stderr).toContain(`Interrupted. ${summary}`);
});
