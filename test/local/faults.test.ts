import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { expect, test } from "vitest";
import { getBodies, getOutcome, startTestServer } from "./setup.js";

const createEntries = (letters) => [...letters].map((MessageBody) => ({ MessageBody, MessageGroupId: "g" }));

test("throttle and serverError apply only to the listed actions, and the request has no effect", async () => {
  const { createQueue, server } = await startTestServer({ faults: { throttle: 1, actions: ["SendMessage"] } });
  const queue = await createQueue();

  expect(await getOutcome(queue.send("x"))).toBe("403 RequestThrottled");
  server.setFaults({ serverError: 1 });
  expect(await getOutcome(queue.send("x"))).toBe("500 InternalFailure");
  server.setFaults({});
  expect(await queue.getDepth()).toEqual({ visible: 0, inFlight: 0, delayed: 0 });
  expect(server.counts().faults).toBe(2);
});

test("failEntry fails entries with SenderFault false, and they have no effect", async () => {
  const queue = await (await startTestServer({ faults: { failEntry: 0.5 } })).createQueue();

  const { Successful, Failed } = await queue.sendBatch(createEntries("0123456789"));

  expect(new Set(Failed.map(({ SenderFault }) => SenderFault))).toEqual(new Set([false]));
  expect(await queue.receiveBodies()).toEqual(Successful.map(({ Id }) => Id));
});

test("the seed determines which dropped requests are applied", async () => {
  const getStoredBodies = async (seed) => {
    const queue = await (await startTestServer({ seed, faults: { drop: 1, actions: ["SendMessage"] } })).createQueue();
    for (const body of "0123456789") await expect(queue.send(body)).rejects.toMatchObject({ code: "ECONNRESET" });
    return (await queue.receiveBodies()).join("");
  };

  const storedBodies = await getStoredBodies(1);

  expect(storedBodies).toMatch(/^\d{1,9}$/);
  expect(await getStoredBodies(1)).toBe(storedBodies);
  expect(await getStoredBodies(2)).not.toBe(storedBodies);
});

test("a hung request gets no response and starts no timer, but may be applied", async () => {
  const { createQueue, server, clock } = await startTestServer({ faults: { hang: 1, actions: ["SendMessage"] } });
  const queue = await createQueue();
  const sendResults = Promise.allSettled([..."0123456789"].map((body) => queue.send(body)));
  while (server.counts().faults < 10) await yieldToEventLoop();

  expect(clock.getTimerCount()).toBe(0);
  expect((await queue.receiveBodies()).join("")).toMatch(/^\d{1,9}$/);
  await server.close();
  expect((await sendResults).map(({ reason }) => reason.code)).toEqual(Array(10).fill("ECONNRESET"));
});

test("a duplicate is delivered once, even after the original is deleted", async () => {
  const queue = await (await startTestServer({ faults: { duplicate: 1 } })).createQueue();
  const { MessageId } = await queue.send("a");

  for (const _ of ["original", "duplicate"]) {
    const messages = await queue.receive();
    expect(messages).toMatchObject([{ MessageId, Body: "a" }]);
    await queue.delete(messages[0]);
  }
  expect(await queue.getDepth()).toEqual({ visible: 0, inFlight: 0, delayed: 0 });
});

test("reorder loses no messages, and neither it nor duplicate affects FIFO queues", async () => {
  const { createQueue } = await startTestServer({ faults: { reorder: 1, duplicate: 1 } });
  const [standardQueue, fifoQueue] = [await createQueue(), await createQueue("jobs.fifo")];
  await Promise.all([standardQueue.sendBatch(createEntries("abc")), fifoQueue.sendBatch(createEntries("abc"))]);

  expect(getBodies(await standardQueue.receive())).toEqual(["c", "b", "a"]);
  expect(getBodies(await fifoQueue.receive())).toEqual(["a", "b", "c"]);
  expect(await fifoQueue.getDepth()).toEqual({ visible: 0, inFlight: 3, delayed: 0 });
});

test("a numeric faults option injects a mix of faults into that fraction of requests", async () => {
  const { server } = await startTestServer({ credentials: undefined, faults: 0.3 });
  const outcomes = [];
  for (let index = 0; index < 100; index++) {
    const faultCount = server.counts().faults;
    const outcome = fetch(`${server.endpoint}/?Action=ListQueues`).then(
      ({ status }) => status,
      () => "lost",
    );
    outcomes.push(outcome);
    // A hung request settles only when the server closes.
    while (server.counts().requests.ListQueues !== index + 1) await yieldToEventLoop();
    if (server.counts().faults === faultCount) await outcome;
  }
  const faultCount = server.counts().faults;
  await server.close();

  expect(faultCount).toBeGreaterThan(20);
  expect(faultCount).toBeLessThan(40);
  expect(new Set(await Promise.all(outcomes))).toEqual(new Set([200, 403, 500, "lost"]));
});
