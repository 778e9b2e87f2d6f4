import { expect } from "vitest";
import { test } from "../cli/support.js";
import { createBodies } from "../support/test-environment.js";
import { sendDeadLetters } from "../ui/support.js";
import { DEAD_LETTERS, openUiPage, setUpDeadLetters } from "./ui-support.js";

/** `videos` has 2 dead letters in `dead`, and `audio` has 1. */
async function setUpSharedQueue(open, hash, serverOptions = {}) {
  const environment = await open(serverOptions);
  const { sqs } = environment;
  for (const [name, bodies] of Object.entries({ videos: ["v1", "v2"], audio: ["a1"] })) {
    const source = await (await sqs.createQueue(name, { deadLetter: "dead" })).url();
    const each = () => ({ attributes: { "sqs-crew.source": source } });
    await sqs.queue("dead", { format: "text" }).sendAll(bodies, { each });
  }
  return { ...environment, ...(await openUiPage(environment, "", hash)) };
}

test("the list shows a shared count once, and marks it as shared in each source's row", async ({ open }) => {
  const { expectTexts } = await setUpSharedQueue(open, "");
  await expectTexts("tbody :is(th a, .dead-letters)").toEqual(["dead", "3", "audio", "3 shared", "videos", "3 shared"]);
});

test("Load, Select all and Delete on a queue's page take only its own dead letters", async ({ open }) => {
  const { page, clickButton, clickDialogButton, waitForText, expectTexts, bodies } = await setUpSharedQueue(
    open,
    "#/queues/videos",
  );
  await waitForText("3 dead letters in dead, shared with 1 other queue");
  await clickButton("Load dead letters");
  await page.getByLabel("Select all 2").check();
  await clickButton("Delete 2");
  await expectTexts(".summary dd").toContain("2 from videos");
  await clickDialogButton("Delete");
  await expectTexts(".toast :is(b, p)").toEqual(["Deleted 2 messages", "2 from videos."]);
  expect(bodies("deleted").sort()).toEqual(["v1", "v2"]);
  await page.getByLabel("Source queue").selectOption("From audio (1)");
  await expectTexts(".row code").toEqual(["a1"]);
});

test.for([
  ["Delete all", "Delete all", "Deleted"],
  ["Redrive all", "Redrive", "Moved"],
])("%s takes only the queue's own dead letters", async ([buttonLabel, submitLabel, verb], { open }) => {
  const { clickButton, clickDialogButton, expectTexts, bodies } = await setUpSharedQueue(open, "#/queues/audio");
  await clickButton(buttonLabel);
  await expectTexts("dialog h2").toEqual([expect.stringContaining("all dead letters of audio?")]);
  await clickDialogButton(submitLabel);
  await expectTexts(".toast :is(b, p)").toEqual([
    `${verb} 1 message`,
    "1 from audio.",
    "Left 2 messages with another source or none.",
  ]);
  expect(bodies("deleted")).toEqual(["a1"]);
});

test.for(["Delete all", "Redrive all"])(
  "the dialog of %s leads with the count of the queue's own dead letters",
  async (buttonLabel, { open }) => {
    const { clickButton, clickDialogButton, expectTexts } = await setUpSharedQueue(open, "#/queues/audio");
    const expectCounts = () => expectTexts(".summary div:nth-child(n + 4) dd");
    const queueCounts = "About 3 visible, 0 in flight and 0 delayed";
    await clickButton(buttonLabel);
    await expectCounts().toEqual(["Only those from audio: load them for a count", queueCounts]);
    await expectTexts("dialog p").toContainEqual(expect.stringMatching(/visible messages? from audio/));
    await clickDialogButton("Cancel");
    await clickButton("Load dead letters");
    await expectTexts(".row code").toEqual(["a1"]);
    await clickButton(buttonLabel);
    await expectCounts().toEqual(["1 from audio, at the last load", "2 from videos", queueCounts]);
  },
);

test.for([
  ["the load reached its limit", 12, { countLagSeconds: 600 }, 0, 10],
  ["more arrived after the load", 2, {}, 1, 2],
])(
  "a source's count is a lower bound if %s",
  async ([, initialCount, serverOptions, laterCount, loadedCount], { open }) => {
    const createDeadLetters = (count) => createBodies(count).map((body) => [body, "boom"]);
    const { page, sqs, videosQueue, clickButton, expectTexts } = await setUpDeadLetters(open, {
      deadLetters: createDeadLetters(initialCount),
      ...serverOptions,
    });
    await page.getByLabel("How many to load").selectOption("Up to 10");
    await clickButton("Load dead letters");
    await expectTexts(".row").toHaveLength(loadedCount);
    await sendDeadLetters(sqs, videosQueue, createDeadLetters(laterCount));
    await clickButton("Delete all");
    await expectTexts(".summary dd").toContain(
      `At least ${loadedCount} from videos: there may be more than were loaded`,
    );
  },
);

test("Redrive all names its destination, before and after", async ({ open }) => {
  const { dialog, clickButton, clickDialogButton, expectTexts } = await setUpSharedQueue(open, "#/queues/audio");
  await clickButton("Redrive all");
  await dialog.getByLabel("Send to").fill("videos");
  await expectTexts("dialog p").toEqual([
    "Each visible message from audio is copied to videos, and then deleted here.",
  ]);
  await clickDialogButton("Redrive");
  await expectTexts(".toast b").toEqual(["Moved 1 message to videos"]);
});

test("--read-only disables loading from a dead-letter queue only if it has a redrive policy", async ({ open }) => {
  const environment = await open();
  await environment.sqs.createQueue("videos-dead", { deadLetter: "deeper" });
  await environment.sqs.createQueue("videos", { deadLetter: "videos-dead" });
  const { page, clickButton } = await openUiPage(environment, "--read-only", "#/queues/videos");
  await page.getByRole("button", { name: "Load dead letters", disabled: true }).waitFor();
  await page.getByRole("link", { name: "videos-dead" }).click();
  await clickButton("Moved on to deeper");
  expect(await page.getByRole("button", { name: "Load dead letters" }).isEnabled()).toBe(true);
});

test("including the other sources names them, and warns of the ignored search", async ({ open }) => {
  const { page, dialog, clickButton, clickDialogButton, expectTexts } = await setUpSharedQueue(
    open,
    "#/queues/videos",
    { countLagSeconds: 600 },
  );
  await clickButton("Load dead letters");
  await page.getByLabel("Source queue").selectOption("All sources (3)");
  await page.getByRole("searchbox").fill('a1"');
  await clickButton("Delete all");
  await dialog.getByLabel("Include those with another source").check();
  await expectTexts("dialog h2").toEqual(["Delete all of dead?"]);
  await expectTexts(".summary dd").toContain("2 from videos, 1 from audio");
  await expectTexts("dialog .callout").toEqual([expect.stringMatching(/every source queue.*ignores the filters/)]);
  await clickDialogButton("Delete all");
  await expectTexts(".toast p").toContain("2 from videos, 1 from audio.");
});

test("a dead-letter queue that is opened by a direct link names its sources", async ({ open }) => {
  const { page, clickButton, expectTexts } = await setUpSharedQueue(open, "#/queues/dead");
  await page.getByText("Holds the dead letters of").getByRole("link", { name: "audio" }).waitFor();
  await clickButton("Load dead letters");
  await expectTexts(".row .source").toHaveLength(3);
});

test("a dead-letter queue that no redrive policy names has Redrive all", async ({ open }) => {
  const environment = await open();
  const { sqs, server } = environment;
  await sqs.createQueue("videos-dead");
  await sendDeadLetters(sqs, await sqs.createQueue("videos"), DEAD_LETTERS);
  const { clickButton, clickDialogButton, waitForText } = await openUiPage(environment, "", "#/queues/videos-dead");
  await clickButton("Redrive all");
  await clickDialogButton("Redrive");
  await waitForText("Moved 5 messages");
  expect(server.depth("videos").visible).toBe(5);
});

test.for(["", ".fifo"])(
  "loads videos-dead%s, which has a redrive policy, from its source's page",
  async (suffix, { open }) => {
    const environment = await open();
    const { sqs } = environment;
    await sqs.createQueue(`videos-dead${suffix}`, { deadLetter: `deeper${suffix}` });
    const videosQueue = await sqs.createQueue(`videos${suffix}`, { deadLetter: `videos-dead${suffix}` });
    await sendDeadLetters(sqs, videosQueue, DEAD_LETTERS, { groupId: "a" });
    const { clickButton, clickDialogButton, expectTexts } = await openUiPage(
      environment,
      "",
      `#/queues/videos${suffix}`,
    );
    await clickButton("Load dead letters");
    await clickDialogButton("Load");
    await expectTexts(".row").toHaveLength(5);
  },
);

test("requires a destination for a message without a source, and confirmation to load waiting jobs", async ({
  open,
}) => {
  const { page, clickButton, clickDialogButton, waitForText, expectTexts, sqs, getSentBodies, server } =
    await setUpDeadLetters(open, { deadLetters: [] });
  await sqs.queue("videos-dead").send("stray");
  await clickButton("Redrive all");
  await page.getByLabel("Include those with another source").check();
  await clickDialogButton("Redrive");
  await waitForText("has no source queue attribute");
  await page.getByLabel("Send to").fill("videos");
  await clickDialogButton("Redrive");
  await waitForText("Moved 1 message");

  await clickButton("Waiting jobs");
  await clickButton("Load messages");
  await waitForText("A job that has used half of its 10 receives is requeued");
  expect(server.ledger.filter(({ event, queue }) => event === "received" && queue === "videos")).toEqual([]);
  await clickDialogButton("Load");
  await expectTexts(".row code").toEqual(getSentBodies());
});
