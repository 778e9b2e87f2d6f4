import { inspect } from "node:util";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { SendAllError } from "../../src/index.js";
import {
  createBodies,
  createErrorResponse,
  createTestEnvironment,
  failEntries,
  getBodies,
  startStubServer,
} from "../support/test-environment.js";

const MIB = 1_048_576;
const getRejection = (promise) =>
  promise.then(
    () => expect.unreachable(),
    (error) => error,
  );
const GROUP_BY_FIRST_LETTER = { each: (body) => ({ groupId: body[0] }) };

/** Creates a text queue behind a proxy that passes each SendMessageBatch to `interceptSend`. */
async function createProxiedQueue(interceptSend, name = "jobs") {
  const environment = await createTestEnvironment();
  await environment.sqs.createQueue(name);
  const { endpoint } = await startStubServer(
    (request) => (request.action === "SendMessageBatch" ? interceptSend(request) : request.forward()),
    environment.local.endpoint,
  );
  return { ...environment, queue: environment.connect({ endpoint }).queue(name, { format: "text" }) };
}

describe("send", () => {
  test("a single call is not delayed by a timer, and close waits for it", async () => {
    const { sqs, clock, getLedgerEntries } = await createTestEnvironment();
    const queue = await sqs.createQueue("jobs");
    await queue.send(1);
    expect(clock.monotonicMs()).toBe(0);
    void queue.send(2);
    await sqs.close();
    expect(getBodies(getLedgerEntries("sent"))).toEqual(["1", "2"]);
    await expect(queue.send(3)).rejects.toMatchObject({ code: "ClientClosed" });
  });

  test("sends that repeatedly fail without a request do not starve the event loop", async () => {
    const { sqs } = await createTestEnvironment();
    const queue = await sqs.createQueue("jobs");
    await sqs.close();
    let hasYielded = false;
    setImmediate(() => {
      hasYielded = true;
    });
    const sendRepeatedly = async () => {
      for (let attemptCount = 0; attemptCount < 1000 && !hasYielded; attemptCount++)
        await queue.send(1).catch(() => {});
    };
    await Promise.all(Array.from({ length: 10 }, sendRepeatedly));
    expect(hasYielded).toBe(true);
  });

  test("only the value text is dropped from the attribute sqs-crew.format", async () => {
    const queue = await (await createTestEnvironment()).sqs.createQueue("jobs");
    await queue.send(1, { attributes: { "sqs-crew.format": "other" } });
    expect((await queue.receive())[0].attributes).toEqual({ "sqs-crew.format": "other" });
  });

  const circular = {};
  circular.self = circular;
  test.each([
    [undefined, {}, "its type is undefined"],
    [1n, {}, "cannot be written as JSON"],
    [circular, {}, "circular"],
    ["\uFFFF".repeat(MIB / 4), {}, "has 1572866 bytes"],
    ["é".repeat(MIB / 2), {}, "has 1048578 bytes"],
    ["x".repeat(MIB - 9), { attributes: { a: "b" } }, "has 1048577 bytes"],
    [1, { delaySeconds: 901 }, "delaySeconds must be an integer from 0 to 900, got 901"],
    [1, { delay: 1 }, "Unknown send option 'delay'"],
    [1, { groupId: "has space" }, "groupId must be"],
    [1, { deduplicationId: "x" }, "requires a FIFO queue"],
    [1, { attributes: { a: "" } }, 'attribute "a" is empty'],
    [1, { attributes: { a: Number.NaN } }, "not a finite number"],
    [1, { attributes: { a: 1e127 } }, "at most 38 digits"],
    [1, { attributes: { a: -1e-129 } }, "at most 38 digits"],
    [1, { attributes: { a: 10n ** 38n + 1n } }, "at most 38 digits"],
    [1, { attributes: { a: { DataType: "Number", StringValue: `${"1".repeat(MIB)}x` } } }, "not a finite number"],
    [1, { attributes: { a: { DataType: "Number", StringValue: `1.${"0".repeat(MIB)}1` } } }, "at most 38 digits"],
    [1, { attributes: { a: { DataType: "Binary", BinaryValue: "not base64!" } } }, "in base64"],
    [1, { attributes: { a: { DataType: "Binary", BinaryValue: Buffer.of(1) } } }, "BinaryValue of type string"],
    [1, { attributes: { a: { DataType: "String.\0", StringValue: "x" } } }, "contains U+0000"],
    [1, null, "Expected an object of send options, got null"],
    [Promise.resolve(1), {}, "the body is a promise"],
    [1, { attributes: { a: true } }, "must be a string, a number or bytes"],
    [1, { attributes: { a: "\uD800" } }, "contains U+D800"],
    [1, { attributes: { "AWS.x": "1" } }, "must have a name"],
    [1, { attributes: Object.fromEntries(createBodies(11).map((name) => [name, 1])) }, "attributes has 11 entries"],
  ])("invalid input %# fails individually, before any request", async (body, options, reason) => {
    const { sqs, getLedgerEntries, getRequestCount } = await createTestEnvironment();
    const queue = await sqs.createQueue("jobs");
    const [error] = await Promise.all([getRejection(queue.send(body, options)), queue.send("good")]);
    expect(error).toMatchObject({ code: "InvalidMessage", attempts: 0, message: expect.stringContaining(reason) });
    expect(getBodies(getLedgerEntries("sent"))).toEqual(['"good"']);
    expect(getRequestCount("SendMessageBatch")).toBe(1);
  });

  test("the attributes of a plain-text job can be forwarded with a JSON body", async () => {
    const { sqs, seedQueue } = await createTestEnvironment();
    await (await seedQueue([])).send("a.mp4", { attributes: { "sqs-crew.format": "text", tenant: "acme" } });
    const [{ body, attributes }] = await sqs.queue("jobs").receive();
    const nextQueue = await sqs.createQueue("next");
    await nextQueue.send({ file: body }, { attributes });
    const [forwarded] = await nextQueue.receive();
    expect(forwarded.body).toEqual({ file: "a.mp4" });
    expect(forwarded.attributes).toEqual({ tenant: "acme" });
  });

  test("at most 8 MiB are in flight", async () => {
    const { seedQueue, clock, getLedgerEntries } = await createTestEnvironment({ latencyMs: 1000 });
    const queue = await seedQueue([]);
    const sends = Promise.all(createBodies(12).map(() => queue.send("x".repeat(MIB))));
    await clock.advanceSeconds(0.5);
    expect(getLedgerEntries("sent").length).toBe(8);
    await sends;
  });

  test("a checksum mismatch is reported, and the send is not retried", async () => {
    const { queue, getLedgerEntries } = await createProxiedQueue((request) =>
      request.forward(request.body.replace("intact", "corrupt")),
    );
    await expect(queue.send("intact")).rejects.toMatchObject({ code: "ChecksumMismatch", maybeApplied: true });
    await expect(queue.send("x", { attributes: { a: "intact" } })).rejects.toMatchObject({ code: "ChecksumMismatch" });
    expect(getLedgerEntries("sent")).toHaveLength(2);
  });

  test("with checksums off, no digest is needed", async () => {
    const { endpoint } = await startStubServer(() => ({ body: { Successful: [{ Id: "0", MessageId: "m" }] } }));
    const queue = (await createTestEnvironment()).connect({ endpoint, checksums: false }).queue(`${endpoint}/1/jobs`);
    expect(await queue.send(1)).toEqual({ id: "m" });
  });

  test("a schema validates bodies on send, and transforms them on receive", async () => {
    const { sqs } = await createTestEnvironment();
    const queue = await sqs.createQueue("jobs", { schema: z.object({ at: z.coerce.date() }) });
    await expect(queue.send({ at: "never" })).rejects.toThrow("does not match the schema: at: ");
    await queue.send({ at: new Date(5) });
    await sqs.queue("jobs", { format: "text" }).sendAll(["{}", "private, not JSON"]);

    const messages = await queue.receive({ max: 10 });
    expect(messages.map(({ body, error }) => error?.code ?? body)).toEqual([
      { at: new Date(5) },
      "InvalidMessage",
      "InvalidMessage",
    ]);
    expect(inspect(messages[2].error)).not.toContain("private");
  });

  test("an async schema does not reorder a FIFO group", async () => {
    const { sqs, clock } = await createTestEnvironment();
    const schema = z.number().refine((seconds) => clock.advanceSeconds(seconds).then(() => seconds !== 2));
    const queue = await sqs.createQueue("jobs.fifo", { schema });
    await Promise.allSettled([3, 2, 1].map((body) => queue.send(body, { groupId: "g" })));
    expect(getBodies(await queue.receive({ max: 10 }))).toEqual([3, 1]);
  });
});

describe("sendAll", () => {
  test("sends 10,000 jobs in full, concurrent batches", async () => {
    const { sqs, clock, getLedgerEntries, getRequestCount } = await createTestEnvironment({ latencyMs: 100 });
    const queue = await sqs.createQueue("jobs", { format: "text" });
    const onProgress = vi.fn();
    expect(await queue.sendAll(createBodies(10_000), { onProgress })).toEqual({ sent: 10_000 });
    expect(getBodies(getLedgerEntries("sent")).sort()).toEqual(createBodies(10_000).sort());
    expect(getRequestCount("SendMessageBatch")).toBe(1000);
    expect(clock.monotonicMs()).toBeLessThan(2000);
    expect(onProgress).toHaveBeenLastCalledWith({ sent: 10_000, failed: 0 });
  });

  test.each([
    [[Number.NaN, Number.NaN], { sent: 0, failed: 2 }],
    [[...Array(100).keys(), ...Array(1500).fill(Number.NaN)], { sent: 100, failed: 1000 }],
  ])("the final onProgress call counts inputs that failed before batching: case %#", async (bodies, counts) => {
    const queue = await (await createTestEnvironment()).sqs.createQueue("jobs");
    const onProgress = vi.fn();
    const { sent, failed } = await getRejection(queue.sendAll(bodies, { onProgress }));
    expect({ sent, failed: failed.length }).toEqual(counts);
    expect(onProgress).toHaveBeenLastCalledWith(counts);
  });

  test.each([
    ["many", 1, 400],
    ["large", 300_000, 12],
  ])("yields to the event loop while reading %s bodies from a synchronous iterable", async (_, size, count) => {
    const { sqs, getRequestCount } = await createTestEnvironment({ ledger: false });
    const queue = await sqs.createQueue("jobs", { format: "text" });
    let readCount = 0;
    let readCountAtFirstYield = count;
    function* generateBodies() {
      setImmediate(() => {
        readCountAtFirstYield = readCount;
      });
      for (; readCount < count; readCount++) yield "x".repeat(size);
    }
    expect(await queue.sendAll(generateBodies())).toEqual({ sent: count });
    expect(readCountAtFirstYield).toBeLessThan(count / 2);
    expect(getRequestCount("SendMessageBatch")).toBe(size === 1 ? count / 10 : count / 3);
  });

  test.each([
    ["small", 1, 4000, 2641],
    ["large", 200_000, 150, 90],
  ])("bounds its read-ahead with %s bodies", async (_, size, count, bound) => {
    const { sqs, local } = await createTestEnvironment({ latencyMs: 10, ledger: false });
    const queue = await sqs.createQueue("jobs", { format: "text" });
    let maxReadAhead = 0;
    async function* generateBodies() {
      for (let readCount = 0; readCount < count; readCount++) {
        maxReadAhead = Math.max(maxReadAhead, readCount - local.counts().sent);
        yield "x".repeat(size);
      }
    }
    expect(await queue.sendAll(generateBodies())).toEqual({ sent: count });
    expect(maxReadAhead).toBeLessThan(bound);
  });

  test("batches are packed by UTF-8 bytes, attributes included", async () => {
    const { sqs, getRequestCount } = await createTestEnvironment();
    const queue = await sqs.createQueue("jobs", { format: "text" });
    const each = () => ({ attributes: { pad: "€".repeat(100_000) } });
    await queue.sendAll([...Array(4).fill("€".repeat(50_000))], { each });
    expect(getRequestCount("SendMessageBatch")).toBe(2);
    expect(await queue.sendAll(["x".repeat(MIB), "y"])).toEqual({ sent: 2 });
  });

  test("retries only the failed entries", async () => {
    const { sqs, local, getLedgerEntries } = await createTestEnvironment({ seed: 3 }, { retry: { maxAttempts: 30 } });
    const queue = await sqs.createQueue("jobs", { format: "text" });
    local.setFaults({ failEntry: 0.2, throttle: 0.05, serverError: 0.05 });
    await queue.sendAll(createBodies(1000));
    expect(local.counts().faults).toBeGreaterThan(100);
    expect(getBodies(getLedgerEntries("sent")).sort()).toEqual(createBodies(1000).sort());
  });

  test("reports invalid inputs by index, and sends the others", async () => {
    const { sqs } = await createTestEnvironment();
    const queue = await sqs.createQueue("jobs", { format: "text", attributes: { MaximumMessageSize: "1024" } });
    const each = (body) => (body === "throws" ? JSON.parse("{") : {});
    const error = await getRejection(queue.sendAll(["a", "", "b", "private".repeat(200), "throws", 5, "c"], { each }));
    expect(error).toBeInstanceOf(SendAllError);
    expect(error).toMatchObject({
      sent: 3,
      stoppedEarly: false,
      message: expect.stringMatching(/^3 sent, 4 failed. Input 1: .*empty/),
    });
    expect(error.failed.map(({ index, error, maybeSent }) => [index, error.code, maybeSent])).toEqual([
      [1, "InvalidMessage", false],
      [3, "InvalidParameterValueException", false],
      [4, "InvalidMessage", false],
      [5, "InvalidMessage", false],
    ]);
    expect(inspect(error)).not.toContain("private");
  });

  test.each([
    { Successful: null },
    { Successful: {} },
    { Successful: [null] },
    { Successful: [{ Id: "0" }] },
    { Failed: "none" },
    { Failed: [{ Id: "0", Code: "Odd", Message: 5 }] },
  ])("the malformed response %j fails an input with maybeSent", async (body) => {
    const { queue } = await createProxiedQueue(() => ({ body }));
    expect((await getRejection(queue.sendAll(["a"]))).failed).toMatchObject([
      { maybeSent: true, error: { code: "InvalidResponse" } },
    ]);
  });

  test.each([
    ["GetQueueUrl", "jobs"],
    ["GetQueueAttributes", "jobs.fifo"],
  ])("when %s fails, maybeSent is false", async (action, name) => {
    const { sqs, local } = await createTestEnvironment();
    await sqs.createQueue(name);
    local.setFaults({ serverError: 1, actions: [action] });
    const { failed } = await getRejection(sqs.queue(name).sendAll(["a"], GROUP_BY_FIRST_LETTER));
    expect(failed).toMatchObject([{ maybeSent: false, error: { attempts: 8 } }]);
  });

  /** Returns an infinite generator that counts its reads. */
  function createInfiniteSource(createBody = (index) => `job${index}`) {
    const source = { readCount: 0, isClosed: false };
    source.bodies = (function* () {
      try {
        for (;;) yield createBody(source.readCount++);
      } finally {
        source.isClosed = true;
      }
    })();
    return source;
  }

  test.each([
    ["a missing queue", () => createErrorResponse("QueueDoesNotExist"), "QueueDoesNotExist", false],
    ["an outage", () => createErrorResponse("InternalFailure", 500), "InternalFailure", true],
  ])("%s stops sendAll, which reports every input that it read", async (_, createResponse, code, maybeSent) => {
    const { queue, getLedgerEntries } = await createProxiedQueue((request) =>
      request.index < 30 ? request.forward() : createResponse(),
    );
    const source = createInfiniteSource();
    const error = await getRejection(queue.sendAll(source.bodies));
    expect(error).toMatchObject({ sent: getLedgerEntries("sent").length, stoppedEarly: true, cause: { code } });
    expect(error.sent + error.failed.length).toEqual(source.readCount);
    expect(source.isClosed).toBe(true);
    expect([...getBodies(getLedgerEntries("sent")), ...getBodies(error.failed)].sort()).toEqual(
      createBodies(source.readCount).sort(),
    );
    for (const failed of error.failed) expect(failed.maybeSent).toBe(maybeSent && failed.error.code === code);
  });

  test("stops after 1,000 failures", async () => {
    const { sqs } = await createTestEnvironment();
    const source = createInfiniteSource(() => undefined);
    const error = await getRejection(sqs.queue("jobs").sendAll(source.bodies));
    expect(error.failed.length).toBe(1000);
    expect(source.readCount).toBe(1000);
    expect(error.message).toMatch(/1000 inputs failed.*its type is undefined/);
  });

  test("an abort lets requests in flight complete", async () => {
    const { sqs, getLedgerEntries } = await createTestEnvironment({ latencyMs: 10 });
    const queue = await sqs.createQueue("jobs");
    const [source, controller] = [createInfiniteSource(), new AbortController()];
    const options = { signal: controller.signal, onProgress: () => controller.abort(new Error("cancelled")) };
    const error = await getRejection(queue.sendAll(source.bodies, options));
    expect(error).toMatchObject({ sent: getLedgerEntries("sent").length, cause: { message: "cancelled" } });
    expect(error.sent + error.failed.length).toBe(source.readCount);
    expect(error.failed.some(({ maybeSent }) => maybeSent)).toBe(false);
    await expect(queue.sendAll([1], options)).rejects.toMatchObject({ sent: 0, failed: [] });
  });

  test("an abort ends the wait for a stalled source", async () => {
    const { sqs } = await createTestEnvironment();
    const controller = new AbortController();
    async function* yieldOnceThenHang() {
      yield 1;
      await new Promise(() => {});
    }
    const sendPromise = (await sqs.createQueue("jobs")).sendAll(yieldOnceThenHang(), {
      signal: controller.signal,
      onProgress: () => controller.abort(),
    });
    await expect(sendPromise).rejects.toMatchObject({ sent: 1, failed: [], stoppedEarly: true });
  });

  test("an abort does not wait for a slow validation", async () => {
    const { sqs, clock } = await createTestEnvironment();
    const queue = await sqs.createQueue("jobs", {
      schema: z.number().refine(() => clock.advanceSeconds(5).then(() => true)),
    });
    const controller = new AbortController();
    const sendPromise = queue.sendAll([1, 2], { signal: controller.signal });
    controller.abort();
    const unsent = { maybeSent: false, error: { code: "NotSent" } };
    await expect(sendPromise).rejects.toMatchObject({ sent: 0, failed: [unsent, unsent] });
    expect(clock.monotonicMs()).toBe(0);
  });

  test("when the source throws, the inputs already read are still sent", async () => {
    const { sqs } = await createTestEnvironment();
    const source = createInfiniteSource((index) => (index < 15 ? index : JSON.parse("{")));
    const sendPromise = (await sqs.createQueue("jobs")).sendAll(source.bodies);
    await expect(sendPromise).rejects.toMatchObject({ sent: 15, failed: [], cause: { name: "SyntaxError" } });
  });

  test("rejects a string as bodies", async () => {
    await expect((await createTestEnvironment()).sqs.queue("jobs").sendAll("abc")).rejects.toThrow(
      "for one message, use send",
    );
  });
});

describe("FIFO", () => {
  const interleavedBodies = createBodies(600).map((body, index) => "abc"[index % 3] + body);
  const partitionByGroup = (bodies) => [..."abc"].map((group) => bodies.filter((body) => body[0] === group));

  test.each([
    ["sendAll", (queue) => queue.sendAll(interleavedBodies, GROUP_BY_FIRST_LETTER)],
    [
      "send",
      (queue) => Promise.all(interleavedBodies.map((body) => queue.send(body, GROUP_BY_FIRST_LETTER.each(body)))),
    ],
  ])("%s keeps each group in order, without duplicates, despite lost responses", async (_, send) => {
    const { sqs, local, getLedgerEntries } = await createTestEnvironment({ seed: 5 });
    const queue = await sqs.createQueue("jobs.fifo", { format: "text" });
    local.setFaults({ drop: 0.15, throttle: 0.05, hang: 0.02 });
    await send(queue);
    expect(local.counts().faults).toBeGreaterThan(5);
    expect(partitionByGroup(getBodies(getLedgerEntries("sent")))).toEqual(partitionByGroup(interleavedBodies));
  });

  test("callers that each await their sends to one group still fill every batch", async () => {
    const { seedQueue, getRequestCount } = await createTestEnvironment();
    const queue = await seedQueue([], { name: "jobs.fifo" });
    const sendSequentially = async () => {
      for (const body of createBodies(40)) await queue.send(body, { groupId: "a" });
    };
    await Promise.all(Array.from({ length: 11 }, sendSequentially));
    expect(getRequestCount("SendMessageBatch")).toBe(44);
  });

  test("equal bodies are all stored, unless the queue deduplicates by content", async () => {
    const { seedQueue, getLedgerEntries } = await createTestEnvironment();
    await seedQueue(["a", "a"], { name: "plain.fifo" });
    await seedQueue(["a", "a"], { name: "content.fifo", contentBasedDeduplication: true });
    expect(getLedgerEntries("sent", "plain.fifo").length).toBe(2);
    expect(getLedgerEntries("sent", "content.fifo").length).toBe(1);
  });

  test("sending needs no GetQueueAttributes permission", async () => {
    const { seedQueue, getLedgerEntries } = await createTestEnvironment({
      allow: (action) => action !== "GetQueueAttributes",
    });
    await seedQueue(["a", "a"], { name: "jobs.fifo" });
    expect(getLedgerEntries("sent")).toHaveLength(2);
  });

  test("after an invalid input, the rest of its group fails with NotSent", async () => {
    const { sqs, getLedgerEntries } = await createTestEnvironment();
    const queue = await sqs.createQueue("jobs.fifo", { format: "text" });
    const error = await getRejection(queue.sendAll(["a1", "b1", "a\0", "a3", "b2"], GROUP_BY_FIRST_LETTER));
    expect(getBodies(getLedgerEntries("sent")).sort()).toEqual(["a1", "b1", "b2"]);
    expect(error.failed[1]).toMatchObject({
      index: 3,
      error: { code: "NotSent", message: expect.stringMatching(/input 2/) },
    });
  });

  test("an input whose group is unknown stops sendAll", async () => {
    const { sqs, getLedgerEntries } = await createTestEnvironment();
    const queue = await sqs.createQueue("jobs.fifo", { format: "text" });
    const each = (body) => (body === "a2" ? JSON.parse("{") : GROUP_BY_FIRST_LETTER.each(body));
    const error = await getRejection(queue.sendAll(["a1", "a2", "a3"], { each }));
    expect(error).toMatchObject({ sent: 1, failed: [{ index: 1 }], stoppedEarly: true });
    expect(getBodies(getLedgerEntries("sent"))).toEqual(["a1"]);
  });

  test("an entry is not retried after an earlier one of its group failed permanently", async () => {
    const Failed = [
      { Id: "0", Code: "InvalidMessageContents", SenderFault: true },
      { Id: "1", Code: "InternalError", SenderFault: false },
    ];
    let batchCount = 0;
    const { queue, getLedgerEntries } = await createProxiedQueue(
      (request) => (++batchCount === 1 ? { body: { Failed } } : request.forward()),
      "jobs.fifo",
    );
    const error = await getRejection(queue.sendAll(["a0", "a1"], GROUP_BY_FIRST_LETTER));
    expect(getBodies(error.failed)).toEqual(["a0", "a1"]);
    expect(getLedgerEntries("sent")).toEqual([]);
  });

  test("a rejected entry is retried only if no later one of its group succeeded", async () => {
    const bodiesToReject = new Set(["a1", "b2"]);
    const { queue, getLedgerEntries } = await createProxiedQueue(
      (request) => failEntries(request, ({ MessageBody }) => bodiesToReject.delete(MessageBody)),
      "jobs.fifo",
    );
    const error = await getRejection(queue.sendAll(["b1", "b2", ...createBodies(10, "a")], GROUP_BY_FIRST_LETTER));
    expect(error.failed.map(({ body, error }) => [body, error.code])).toEqual([
      ["a1", "OrderBroken"],
      ["a8", "NotSent"],
      ["a9", "NotSent"],
    ]);
    expect(getBodies(getLedgerEntries("sent")).filter((body) => body[0] === "b")).toEqual(["b1", "b2"]);
  });
});

describe("hooks", () => {
  test("run for every valid and invalid message of send and sendAll", async () => {
    const { sqs } = await createTestEnvironment();
    const outcomes = [];
    const queue = await sqs.createQueue("jobs", {
      beforeSend(draft) {
        if (draft.body === "rejected") throw new Error("no");
        draft.attributes.app = draft.queue;
      },
      afterSend: ({ body }, { id, error }) => outcomes.push([body, error?.code ?? typeof id]),
    });
    const attributes = { custom: "value" };
    await queue.send("one", { attributes });
    await getRejection(queue.sendAll(["two", "rejected", undefined]));

    expect(attributes).toEqual({ custom: "value" });
    expect((await queue.peek()).map((message) => message.attributes)).toEqual([
      { custom: "value", app: "jobs" },
      { app: "jobs" },
    ]);
    expect(outcomes).toEqual([
      ["one", "string"],
      ["rejected", "InvalidMessage"],
      [undefined, "InvalidMessage"],
      ["two", "string"],
    ]);
  });

  const rejectAsync = () => Promise.reject(new Error("log is full"));

  test("an error from afterSend or onProgress is only logged", async () => {
    const log = vi.spyOn(console, "error").mockImplementation(() => {});
    const queue = await (await createTestEnvironment()).sqs.createQueue("jobs", { afterSend: rejectAsync });
    expect(await queue.sendAll([1], { onProgress: rejectAsync })).toEqual({ sent: 1 });
    expect(log).toHaveBeenCalledWith("sqs-crew: afterSend threw: log is full");
    expect(log).toHaveBeenCalledWith("sqs-crew: onProgress threw: log is full");
  });

  test.each([async () => ({ delaySeconds: 5 }), rejectAsync])(
    "an async beforeSend or each is rejected",
    async (hook) => {
      const { sqs } = await createTestEnvironment();
      const queue = await sqs.createQueue("jobs");
      await expect(queue.sendAll([1], { each: hook })).rejects.toThrow("each must not be async");
      await expect(sqs.queue("jobs", { beforeSend: hook }).send(1)).rejects.toThrow("beforeSend must not be async");
    },
  );
});
