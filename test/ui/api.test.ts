import { expect, test } from "vitest";
import { serializePointer } from "../../src/message/pointer.js";
import { fetchWorkerView } from "../../src/ui/workers.js";
import { formatCount } from "../../src/util/format.js";
import { test as cliTest } from "../cli/support.js";
import { enqueueBacklog } from "../support/backlog.js";
import {
  createBodies,
  createTestEnvironment,
  EMPTY_STATS,
  getBodies,
  startStubServer,
} from "../support/test-environment.js";
import { getTotalRequestCount, sendDeadLetters, startTestUi } from "./support.js";

const FIRST_PAGE = { search: "", filter: "all", sort: "attention", pageIndex: 0 };

async function setUpDeadLetters(deadLetters, serverOptions = {}) {
  const environment = await createTestEnvironment(serverOptions);
  const jobsQueue = await environment.seedQueue([], { deadLetter: true });
  const ids = await sendDeadLetters(environment.sqs, jobsQueue, deadLetters);
  const ui = await startTestUi(environment.sqs);
  const searchMessages = (input = {}) =>
    ui.callApi("searchMessages", { queue: "jobs-dead", search: "", rowCount: 10, ...input });
  return { ...environment, ...ui, jobsQueue, ids, searchMessages };
}

test("reads each queue once at 50 requests a second, then at 10, and only on request", async () => {
  const { sqs, local, clock, getRequestCount } = await createTestEnvironment();
  await Promise.all(createBodies(150, "q").map((name) => sqs.createQueue(name, { deadLetter: true })));
  const { callApi } = await startTestUi(sqs);
  const requestCounts = [];
  for (let round = 0; round < 5; round++) {
    const initialCount = getRequestCount("GetQueueAttributes");
    await Promise.all([callApi("getOverview", FIRST_PAGE), callApi("getOverview", FIRST_PAGE)]);
    requestCounts.push(getRequestCount("GetQueueAttributes") - initialCount);
    await clock.advanceSeconds(2);
  }
  expect(requestCounts).toEqual([100, 100, 100, 20, 20]);
  expect(await callApi("getOverview", FIRST_PAGE)).toMatchObject({ queueCount: 300, readCount: 300, pageCount: 4 });
  const initialRequestCount = getTotalRequestCount(local);
  await clock.advanceSeconds(60);
  expect(getTotalRequestCount(local)).toBe(initialRequestCount);
});

test("a queue on a later page comes first within two minutes of its first dead letter", async () => {
  const { sqs, clock } = await createTestEnvironment();
  await Promise.all(createBodies(150, "q").map((name) => sqs.createQueue(name, { deadLetter: true })));
  const { callApi } = await startTestUi(sqs);
  for (let seconds = 0; seconds <= 130; seconds += 2) {
    if (seconds === 10) await sqs.queue("q149-dead").send(1);
    await callApi("getOverview", FIRST_PAGE);
    await clock.advanceSeconds(2);
  }
  expect((await callApi("getOverview", FIRST_PAGE)).queues[0].name).toBe("q149");
});

test("the overview has in-flight dead letters and per-queue access errors", async () => {
  const allow = (action, queue) => !(action === "GetQueueAttributes" && queue === "secret");
  const { sqs, callApi } = await setUpDeadLetters([["x", "boom"]], { allow });
  await sqs.createQueue("secret");
  await sqs.queue("jobs-dead").receive();
  expect((await callApi("getOverview", FIRST_PAGE)).queues).toMatchObject([
    { name: "jobs", deadLetter: { count: 1 } },
    { name: "secret", errorMessage: expect.stringContaining("secret") },
  ]);
});

cliTest("the page and the stats command report the same dead-letter count", async ({ open }) => {
  const { sqs, run } = await open();
  await sqs.createQueue("jobs", { deadLetter: true });
  const deadLetterQueue = sqs.queue("jobs-dead");
  await deadLetterQueue.sendAll([1, 2, 3]);
  await deadLetterQueue.receive({ max: 1 });
  await deadLetterQueue.send(4, { delaySeconds: 900 });
  expect(await deadLetterQueue.stats()).toEqual({ visible: 2, inFlight: 1, delayed: 1 });

  const { callApi } = await startTestUi(sqs);
  expect((await callApi("getQueue", { queue: "jobs" })).deadLetter.count).toBe(4);
  expect((await run("stats jobs")).stdout).toMatch(/^jobs +0 +0 +0 +4 +jobs-dead$/m);
});

test("searches and groups by reason from one load, on an eventually consistent server", async () => {
  const deadLetters = createBodies(30).map((body, index) => [
    body,
    index < 20 ? `No such file: /in/${index}.mov` : "no codec",
  ]);
  const { callApi, searchMessages, ids, getLedgerEntries, local } = await setUpDeadLetters(deadLetters, {
    realistic: true,
  });
  expect(await searchMessages()).toBe(null);
  await callApi("loadMessages", { queue: "jobs-dead", maxCount: 1000 });
  const initialRequestCount = getTotalRequestCount(local);
  expect((await searchMessages()).reasons).toMatchObject([
    { label: "[No such file: *]", count: 20 },
    { label: "[no codec]", count: 10 },
  ]);
  expect((await searchMessages({ label: "[no codec]" })).ids.sort()).toEqual(ids.slice(20).sort());
  for (const text of ["job17", "/in/17.mov", ids[17]])
    expect((await searchMessages({ search: text })).ids).toEqual([ids[17]]);
  expect(await callApi("getMessage", { queue: "jobs-dead", id: ids[29] })).toMatchObject({
    text: "job29",
    sourceQueue: "jobs",
  });
  expect(getTotalRequestCount(local)).toBe(initialRequestCount);
  expect(getLedgerEntries("received", "jobs-dead")).toHaveLength(30);
  expect(local.depth("jobs-dead")).toEqual({ ...EMPTY_STATS, visible: 30 });
});

test("a load stops at maxCount or at 32 MiB, and reports the limit", async () => {
  const { callApi, searchMessages, local } = await setUpDeadLetters([]);
  enqueueBacklog(
    local,
    "jobs-dead",
    createBodies(40).map((body) => body.padEnd(1_000_000)),
  );
  await callApi("loadMessages", { queue: "jobs-dead", maxCount: 3 });
  expect(await searchMessages()).toMatchObject({ cachedCount: 3, reachedLimit: "max" });
  await callApi("loadMessages", { queue: "jobs-dead", maxCount: 1000 });
  expect(await searchMessages()).toMatchObject({ cachedCount: 34, reachedLimit: "size" });
  await callApi("loadMessages", { queue: "jobs-dead", maxCount: 3, search: "job39" });
  expect((await searchMessages()).cachedCount).toBe(1);
  expect(local.depth("jobs-dead")).toEqual({ ...EMPTY_STATS, visible: 40 });
});

test("redrives, edits and deletes only the selected messages, and keeps the cache consistent", async () => {
  const { callApi, searchMessages, ids, getLedgerEntries, clock } = await setUpDeadLetters(
    createBodies(5).map((body) => [body, "boom"]),
  );
  const queue = "jobs-dead";
  await clock.advanceSeconds(2);
  const { describedAtMs: sentBeforeMs } = await callApi("describeQueue", { queue });
  await callApi("loadMessages", { queue, maxCount: 10 });
  await callApi("redriveMessages", { queue, ids: [ids[0]] });
  await callApi("redriveMessages", { queue, ids: [ids[1]], text: '{"id": 12345678901234567890}' });
  await callApi("deleteMessages", { queue, ids: [ids[2]], sentBeforeMs });
  await expect(callApi("redriveMessages", { queue, ids: [ids[3]], text: "" })).rejects.toThrow("empty");
  expect(getBodies(getLedgerEntries("sent", "jobs"))).toEqual(["job0", '{"id": 12345678901234567890}']);
  expect((await searchMessages()).ids.sort()).toEqual(ids.slice(3).sort());

  // The result does not identify which of the 2 IDs was deleted, so the cache is invalidated.
  expect((await callApi("deleteMessages", { queue, ids: [ids[2], ids[3]], sentBeforeMs })).removedCount).toBe(1);
  expect(await searchMessages()).toBe(null);
});

test("on a FIFO queue, sends with a groupId and preserves group order in a redrive", async () => {
  const { sqs, seedQueue, getLedgerEntries } = await createTestEnvironment();
  const jobsQueue = await seedQueue([], { name: "jobs.fifo", deadLetter: true });
  const ids = await sendDeadLetters(
    sqs,
    jobsQueue,
    [
      ["first", "boom"],
      ["second", "boom"],
    ],
    { groupId: "a" },
  );
  const { callApi } = await startTestUi(sqs);
  await callApi("sendMessage", { queue: "jobs.fifo", text: "0", format: "json", groupId: "a" });
  expect(await callApi("redriveMessages", { queue: "jobs-dead.fifo", ids: [ids[1]] })).toMatchObject({
    removedCount: 0,
    failures: [{ error: expect.stringContaining("an earlier message of its FIFO group") }],
  });
  await callApi("redriveMessages", { queue: "jobs-dead.fifo", ids });
  expect(getBodies(getLedgerEntries("sent", "jobs.fifo"))).toEqual(["0", "first", "second"]);
});

test("a flush skips messages sent after the confirmation dialog opened", async () => {
  const { callApi, jobsQueue, clock, getLedgerEntries } = await setUpDeadLetters([]);
  await jobsQueue.send("early");
  await clock.advanceSeconds(2);
  const { describedAtMs: sentBeforeMs } = await callApi("describeQueue", { queue: "jobs" });
  await clock.advanceSeconds(2);
  await jobsQueue.send("late");
  await clock.advanceSeconds(2);
  await callApi("deleteMessages", { queue: "jobs", sentBeforeMs });
  expect(getBodies(getLedgerEntries("deleted"))).toEqual(["early"]);
});

test("a purge also deletes delayed messages", async () => {
  const { callApi, local } = await setUpDeadLetters([]);
  await callApi("sendMessage", { queue: "jobs", text: "1", format: "json", delaySeconds: 900 });
  expect(local.depth("jobs")).toEqual({ ...EMPTY_STATS, delayed: 1 });
  expect((await callApi("deleteMessages", { queue: "jobs", sentBeforeMs: 0, purge: true })).removedCount).toBe(1);
  expect(local.depth("jobs")).toEqual(EMPTY_STATS);
});

test("sends the body unchanged, and sets the format attribute for plain text", async () => {
  const { callApi, sqs } = await setUpDeadLetters([]);
  await callApi("sendMessage", { queue: "jobs", text: "[ 1.0, 12345678901234567890 ]", format: "json" });
  await callApi("sendMessage", { queue: "jobs", text: "hello", format: "text" });
  expect(await sqs.queue("jobs").receive({ max: 10 })).toMatchObject([
    { text: "[ 1.0, 12345678901234567890 ]" },
    { body: "hello" },
  ]);
});

test.for(["the client disconnects", "the client cancels", "the server closes"])(
  "when %s, a scan stops, releases its messages and reports the exact count to a connected client",
  async (cause) => {
    let interruptScan = () => {};
    const allow = (action) => {
      if (action === "DeleteMessage") interruptScan();
      return true;
    };
    const { url, origin, close, callApi, local, clock } = await setUpDeadLetters(
      createBodies(3000).map((body) => [body, "x"]),
      { allow },
    );
    await clock.advanceSeconds(2);
    const connection = new AbortController();
    let stopPromise = Promise.resolve();
    interruptScan = () => {
      interruptScan = () => {};
      if (cause === "the client disconnects") connection.abort();
      else stopPromise = cause === "the server closes" ? close() : callApi("cancelTask", { targetTaskId: "a" });
    };
    const body = '{"queue":"jobs-dead","taskId":"a"}';
    const responseText = await fetch(`${url}api/redriveMessages`, {
      method: "POST",
      headers: { origin },
      body,
      signal: connection.signal,
    })
      .then((response) => response.text())
      .catch(({ name }) => name);
    // The load waits for the redrive to release the queue lock.
    await (connection.signal.aborted ? callApi("loadMessages", { queue: "jobs-dead", maxCount: 1 }) : stopPromise);
    const movedCount = local.depth("jobs").visible;
    expect(responseText).toMatch(
      connection.signal.aborted ? "AbortError" : `{"cancelled":"Moved ${formatCount(movedCount, "message")};`,
    );
    const { visible, inFlight } = local.depth("jobs-dead");
    expect(visible).toBeGreaterThan(0);
    expect(inFlight).toBe(0);
    expect(visible + movedCount).toBe(3000);
  },
);

test("a cancellation that arrives before its task cancels only that task", async () => {
  const { callApi, postJson } = await setUpDeadLetters([["x", "boom"]]);
  await callApi("cancelTask", { targetTaskId: "a" });
  expect((await postJson("redriveMessages", { queue: "jobs-dead", taskId: "a" })).body).toMatch(/^{"cancelled"/);
  expect((await callApi("redriveMessages", { queue: "jobs-dead", taskId: "b" })).removedCount).toBe(1);
});

test("a redrive that fails midway reports the partial count", async () => {
  let sendCount = 0;
  const allow = (action, queue) => !(action === "SendMessage" && queue === "jobs" && ++sendCount > 1);
  const { callApi, local } = await setUpDeadLetters(
    createBodies(100).map((body) => [body, "x"]),
    { allow },
  );
  const { message } = await callApi("redriveMessages", { queue: "jobs-dead", to: "jobs" }).catch((error) => error);
  expect(message).toContain(
    `Moved ${formatCount(local.depth("jobs").visible, "message")}; any others stay in jobs-dead.`,
  );
});

test("a rejected redrive leaves the cache unchanged", async () => {
  const { callApi, searchMessages, ids } = await setUpDeadLetters([["x", "boom"]]);
  const queue = "jobs-dead";
  await callApi("loadMessages", { queue, maxCount: 10 });
  await expect(callApi("redriveMessages", { queue, ids, to: queue })).rejects.toThrow("into itself");
  expect((await searchMessages()).ids).toEqual(ids);
});

test("an S3 pointer has its location and no error message", async () => {
  const { callApi, sqs } = await setUpDeadLetters([]);
  const largeBody = { bucket: "bodies", key: "a/b" };
  const { queueClient } = sqs.queue("jobs-dead");
  const { MessageId: id } = await queueClient.call("SendMessage", serializePointer(largeBody, 2_000_000));
  await callApi("loadMessages", { queue: "jobs-dead", maxCount: 10 });
  const view = await callApi("getMessage", { queue: "jobs-dead", id });
  expect(view.largeBody).toEqual(largeBody);
  expect(view.errorMessage).toBeUndefined();
});

test.for([
  [{ body: "<html>" }, "does not match the schema"],
  [{ body: { ok: true, status: { toString: 1 } } }, "does not match the schema"],
  [{ status: 404 }, "status 404"],
  [{ status: 302, headers: { location: "/elsewhere" } }, "status 302"],
  [{ body: " ".repeat(9 * 2 ** 20) }, "exceeds the limit"],
])("reports an invalid response from a worker URL (%#)", async ([response, expectedReason]) => {
  const { endpoint } = await startStubServer(() => response);
  expect(await fetchWorkerView(endpoint)).toEqual({
    url: endpoint,
    isOk: false,
    reason: expect.stringContaining(expectedReason),
    jobs: [],
  });
});

test("deletes the dead letters of a source in another account, by the URL that it lists", async () => {
  const { sqs, clock, callApi, searchMessages, local } = await setUpDeadLetters([["own", "failed"]]);
  const attributes = { "sqs-crew.source": `${local.endpoint}/111122223333/jobs` };
  await sqs.queue("jobs-dead").send("foreign", { attributes });
  await callApi("loadMessages", { queue: "jobs-dead", maxCount: 10 });
  const { queue: source } = (await searchMessages()).sources.find(({ queue }) => queue !== "jobs");
  await callApi("deleteMessages", { queue: "jobs-dead", source, sentBeforeMs: clock.epochMs() });
  expect(local.ledger.filter(({ event }) => event === "deleted").map(({ body }) => body)).toEqual(['"foreign"']);
});
