import { expect } from "vitest";
import { serializePointer } from "../../src/message/pointer.js";
import { test } from "../cli/support.js";
import { createBodies } from "../support/test-environment.js";
import { sendDeadLetters } from "../ui/support.js";
import { DEAD_LETTERS, openUiPage, setUpDeadLetters } from "./ui-support.js";

test("groups, searches, redrives, edits and deletes dead letters", async ({ open }) => {
  const { page, dialog, clickButton, clickDialogButton, waitForText, expectTexts, server, getSentBodies } =
    await setUpDeadLetters(open, {
      realistic: true,
      countLagSeconds: 0,
    });
  await waitForText("Loading uses up one of each message's receives");
  await waitForText("Loading 1,000 messages takes at least 200 requests.");
  expect(server.counts().requests.ReceiveMessage).toBeFalsy();
  await clickButton("Load dead letters");
  await expectTexts(".reasons button").toEqual(["All reasons 5", "No such file: * 3", "No decoder for prores 2"]);

  await page.getByRole("searchbox").fill("1234567890");
  await expectTexts(".row code").toEqual([DEAD_LETTERS[0][0]]);
  await page.locator(".row button").click();
  await expectTexts(".body").toEqual(['{\n  "id": 12345678901234567890,\n  "codec": "prores"\n}']);
  await clickButton("Edit");
  const editor = dialog.getByLabel("Body");
  const text = await editor.inputValue();
  await editor.fill(text.slice(1));
  await clickDialogButton("Redrive with this body");
  await waitForText("The edited body must be valid JSON");
  await editor.fill(text.replace("prores", "h264"));
  await clickDialogButton("Redrive with this body");
  await waitForText("Moved 1 message");
  expect(getSentBodies()).toEqual(['{"id":12345678901234567890,"codec":"h264"}']);

  await page.getByRole("searchbox").fill("");
  await page.getByLabel("Select all 4").check();
  // The reason filter hides 1 of the 4 selected messages, which must not be deleted.
  await clickButton("No such file: * 3");
  await clickButton("Redrive 3");
  await dialog.getByLabel("Send to").fill("videos-dead");
  await clickDialogButton("Redrive");
  await waitForText("into itself");
  await clickDialogButton("Cancel");
  await clickButton("Delete 3");
  await expectTexts(".summary dd").toEqual(["videos-dead", "000000000000", "us-east-1", "3", "3 from videos"]);
  await clickDialogButton("Delete");
  await waitForText("Deleted 3 messages");
  await clickButton("Show all reasons");
  await expectTexts(".row code").toEqual([DEAD_LETTERS[1][0]]);
  await clickButton("Redrive all");
  await clickDialogButton("Redrive");
  await waitForText("Moved 1 message");
  expect(getSentBodies()[1]).toBe(DEAD_LETTERS[1][0]);
  expect(server.depth("videos-dead")).toEqual({ visible: 0, inFlight: 0, delayed: 0 });
});

test("keeps the selection when the search changes, and finds JSON as the page shows it", async ({ open }) => {
  const deadLetters = ['{"n":7}', '{"name":"caf\\u00e9"}', '{"n":8}'].map((body) => [body, "boom"]);
  const { page, clickButton, expectTexts } = await setUpDeadLetters(open, { deadLetters });
  await clickButton("Load dead letters");
  for (const [index, search] of ['"n": 7', "café"].entries()) {
    await page.getByRole("searchbox").fill(search);
    await expectTexts(".row code").toEqual([deadLetters[index][0]]);
    await page.locator(".row input").check();
  }
  await expectTexts(".list-header > :is(label, span)").toEqual(["1 selected", "1 more selected, outside the filters"]);
  await page.getByRole("searchbox").fill("no match");
  await expectTexts(".row").toEqual([]);
  await page.getByRole("searchbox").fill("");
  await expectTexts(".list-header > :is(label, span)").toEqual(["2 selected"]);
});

test("lists reasons that differ only in a status or a codec separately", async ({ open }) => {
  const reasons = ["No decoder for av1", "No decoder for h265", "Upstream returned 404", "Upstream returned 503"];
  const deadLetters = reasons.map((reason) => ["1", reason]);
  const { clickButton, expectTexts } = await setUpDeadLetters(open, { deadLetters });
  await clickButton("Load dead letters");
  await expectTexts(".reasons span").toEqual(["All reasons", ...reasons]);
});

test("renders markup and very long bodies as text, within a 360 px viewport", async ({ open }) => {
  const markup = '<img src=x onerror="alert(1)"></pre><script>alert(2)</script>';
  const bodies = [
    markup,
    JSON.stringify({ [markup]: markup, ["__proto__"]: "\u202egpj.exe" }),
    "[".repeat(400_000) + "]".repeat(400_000),
    "W".repeat(1_000_000),
  ];
  const deadLetters = bodies.map((body) => [body, `${markup}${"W".repeat(1500)}`]);
  const { page, clickButton, expectTexts, waitForText, clickDialogButton, getSentBodies } = await setUpDeadLetters(
    open,
    { deadLetters },
  );
  await page.setViewportSize({ width: 360, height: 740 });
  await clickButton("Load dead letters");
  for (const [prefix, expectedText] of [
    ["<img", markup],
    ['{"<img', '"__proto__": "\\u202egpj.exe"'],
    ["[[[", "[\n  [\n"],
    ["WWW", "W".repeat(1000)],
  ]) {
    await page
      .locator(".row code")
      .getByText(new RegExp(`^${prefix.replace(/[[{]/g, "\\$&")}`))
      .click();
    await expectTexts(".body").toEqual([expect.stringContaining(expectedText)]);
    await expectTexts(".reason").toEqual([deadLetters[0][1]]);
    expect(await page.locator("main img, main script").count()).toBe(0);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(360);
  }
  await page.getByLabel("Select all 4").check();
  await clickButton("Redrive 4");
  await clickDialogButton("Redrive");
  await waitForText("Moved 4 messages");
  expect(getSentBodies().sort()).toEqual(bodies.sort());
});

test("on a FIFO queue, shows each group, prompts for another load and warns about deduplication", async ({ open }) => {
  const environment = await open();
  const ordersQueue = await environment.sqs.createQueue("orders.fifo", { deadLetter: true });
  await sendDeadLetters(
    environment.sqs,
    ordersQueue,
    createBodies(14).map((body) => [body, "boom"]),
    { groupId: "a" },
  );
  const { page, clickButton, clickDialogButton, waitForText, expectTexts } = await openUiPage(
    environment,
    "",
    "#/queues/orders.fifo",
  );
  await clickButton("Load dead letters");
  await page.getByLabel("Select all 10").check();
  await clickButton("Redrive 10");
  await clickDialogButton("Redrive");
  await expectTexts(".empty h3").toEqual(["No loaded messages remain"]);
  await waitForText("Load again to see whether there are more.");
  await clickButton("Load dead letters");
  await expectTexts(".messages:focus .row").toHaveLength(4);
  await expectTexts(".row .group").toEqual(Array(4).fill("group a"));
  await clickButton("Send a job");
  await waitForText("drops a repeat of the same body within five minutes");
});

test("disallows editing an S3 pointer, confirms discarding on Esc, and shows the endpoint at 360 px", async ({
  open,
}) => {
  const { page, dialog, clickButton, clickDialogButton, waitForText, expectTexts, sqs, server } =
    await setUpDeadLetters(open);
  await sqs.queue("videos-dead").queueClient.call("SendMessage", serializePointer({ bucket: "bodies", key: "a" }, 2e6));
  await page.setViewportSize({ width: 360, height: 740 });
  await waitForText(new URL(server.endpoint).host);
  await clickButton("Load dead letters");
  await page.getByLabel("Source queue").selectOption("All sources (6)");
  await page.locator(".row code").getByText("PayloadS3Pointer").click();
  await waitForText("s3://bodies/a");
  await expectTexts(".detail :is(button, .callout)").toEqual(["Redrive", "Delete", "Copy body"]);

  await page.locator(".row code").getByText('{"id":3}').click();
  await clickButton("Edit");
  await dialog.getByLabel("Body").fill("[]");
  for (let pressCount = 0; pressCount < 3; pressCount++) await page.keyboard.press("Escape");
  await waitForText("Discard what you typed?");
  expect(await dialog.getByLabel("Body").inputValue()).toBe("[]");
  await clickDialogButton("Discard");
  await dialog.waitFor({ state: "detached" });
});

test("at 375 px, a button shows the reasons after the first 5", async ({ open }) => {
  const deadLetters = [..."abcdefghi"].map((letter) => [letter, `No codec ${letter}`]);
  const { page, clickButton, expectTexts } = await setUpDeadLetters(open, { deadLetters });
  await clickButton("Load dead letters");
  await expectTexts(".reasons [title]:visible").toHaveLength(9);
  await page.setViewportSize({ width: 375, height: 740 });
  await expectTexts(".reasons [title]:visible").toHaveLength(5);
  await clickButton("Show all 9 reasons");
  await expectTexts(".reasons [title]:visible").toHaveLength(9);
});
