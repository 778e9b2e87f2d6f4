import { createHash } from "node:crypto";
import { inspect } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { s3Bodies } from "../../src/aws/s3.js";
import { PermanentError, Sqs, startBatchWorker } from "../../src/index.js";
import { startLocalSqs } from "../../src/local/index.js";
import { waitUntil } from "../handlers/support.js";
import { createSnsEvent } from "../support/events.js";
import { createObjectHeaders, createPointerArguments, sendS3Error } from "../support/s3.js";
import { createBodies, createSchema, failEntries, startStubServer, waitForEvent } from "../support/test-environment.js";
import { createLargeBody, createLatch, createS3Environment } from "./support.js";

const MIB = 2 ** 20;
const getBodyPrefixes = (messages) => messages.map(({ body }) => body.replace(/\.+$/, ""));

describe("sending", () => {
  test("only what would not fit goes to S3, in the form of AWS's extended clients", async () => {
    const { queue, raw, s3 } = await createS3Environment({ bodies: { maxMessageBytes: undefined } });
    await queue.send("x".repeat(MIB));
    expect(s3.requests).toEqual([]);
    await raw.delete((await raw.receive())[0]);
    const text = "é".repeat(MIB / 2);
    await queue.send(text, { attributes: { a: "b" } });
    const [{ body, rawAttributes }] = await raw.receive();
    const [name, pointer] = JSON.parse(body);
    expect(name).toBe("software.amazon.payloadoffloading.PayloadS3Pointer");
    expect(pointer).toEqual({ s3BucketName: "bodies", s3Key: expect.stringMatching(/^sqs-crew\/[\w-]{36}$/) });
    expect(rawAttributes).toEqual({
      a: { DataType: "String", StringValue: "b" },
      ExtendedPayloadSize: { DataType: "Number", StringValue: `${MIB}` },
    });
    expect(s3.objects.get(`bodies/${pointer.s3Key}`).toString() === text).toBe(true);
  });

  test.each([
    ["is read from the queue", 4096, true],
    ["is 256 KiB if it cannot be read", 262_144, false],
  ])("the size limit %s, once", async (_, limit, canDescribe) => {
    const { largeBodies, s3 } = await createS3Environment({ bodies: { maxMessageBytes: undefined } });
    const allow = (action) => canDescribe || action !== "GetQueueAttributes";
    const local = await startLocalSqs({ allow });
    onTestFinished(() => local.close());
    const attributes = { MaximumMessageSize: String(limit) };
    const queue = await local.sqs.createQueue("small.fifo", { format: "text", largeBodies, attributes });
    const sizes = [limit + 1, 10, limit, 300_000, 2 * MIB, 2000];
    const each = (_, index) => ({ groupId: "a", deduplicationId: String(index) });
    await queue.sendAll(
      sizes.map((size) => "x".repeat(size)),
      { each },
    );
    expect(s3.objects.size).toBe(3);
    expect((await queue.receive({ max: 10 })).map(({ body }) => body.length)).toEqual(sizes);
    expect(local.counts().requests.GetQueueAttributes).toBe(1);
  });

  test("a message above the queue's limit that cannot be offloaded fails alone", async () => {
    const bodies = { maxMessageBytes: undefined, maxBytes: 3000 };
    const { queue } = await createS3Environment({ bodies, attributes: { MaximumMessageSize: "2000" } });
    const error = await queue.sendAll([createLargeBody("a", 4000), createLargeBody("b", 2500)]).catch((e) => e);
    expect(error).toMatchObject({ sent: 1, failed: [{ index: 0, error: { code: "InvalidMessage" } }] });
  });

  test.each([
    [
      "over maxBytes",
      createLargeBody("a", 5001),
      {},
      /5001 bytes, and the limit for large bodies \(maxBytes\) is 5000/,
    ],
    [
      "with no spare attribute",
      createLargeBody("a"),
      Object.fromEntries(createBodies(10).map((name) => [name, 1])),
      /the limit is 9 with largeBodies/,
    ],
    ["whose attributes are too large", "a", { a: createLargeBody("a") }, /maxMessageBytes is 1024/],
    ["that does not fit the schema", createLargeBody("bad"), {}, /schema/],
  ])("a message %s is rejected before any upload", async (_, body, attributes, pattern) => {
    const schema = createSchema((text) => !text.startsWith("bad"));
    const { queue, s3 } = await createS3Environment({ bodies: { maxBytes: 5000 }, schema });
    await expect(queue.send(body, { attributes })).rejects.toMatchObject({
      code: "InvalidMessage",
      message: expect.stringMatching(pattern),
    });
    expect(s3.requests).toEqual([]);
  });

  test.each(["send", "sendAll"])("%s keeps a FIFO group in order while its uploads overlap", async (variant) => {
    const { queue, s3 } = await createS3Environment({ name: "jobs.fifo" });
    const second = createLatch();
    s3.intercept = ({ method, body, response }) => {
      if (method === "PUT" && `${body}`.startsWith("0")) return second.opened;
      response.on("finish", second.open);
    };
    const bodies = [createLargeBody("0"), "1", createLargeBody("2"), "3"];
    await (variant === "send"
      ? Promise.all(bodies.map((body) => queue.send(body, { groupId: "g" })))
      : queue.sendAll(bodies, { each: () => ({ groupId: "g" }) }));
    expect(getBodyPrefixes(await queue.receive({ max: 10 }))).toEqual(["0", "1", "2", "3"]);
  });

  test("a queue that deduplicates by content does so for large bodies", async () => {
    const { queue, getLedgerEntries } = await createS3Environment({
      name: "jobs.fifo",
      contentBasedDeduplication: true,
    });
    await queue.sendAll([createLargeBody("a"), createLargeBody("b"), createLargeBody("a")], {
      each: () => ({ groupId: "g" }),
    });
    await queue.send("as SQS would name it", {
      groupId: "g",
      deduplicationId: createHash("sha256").update(createLargeBody("b")).digest("hex"),
    });
    await queue.send(createLargeBody("a"), { groupId: "g", deduplicationId: "meant" });
    expect(getLedgerEntries("sent")).toHaveLength(3);
    expect(getBodyPrefixes(await queue.receive({ max: 10 }))).toEqual(["a", "b", "a"]);
  });

  test.each([
    ["bytes", 3 * MIB, 6],
    ["count", 2000, 16],
  ])("uploads are bounded by %s", async (_, length, maxCount) => {
    const { queue, s3 } = await createS3Environment();
    const held = createLatch();
    s3.intercept = () => held.opened;
    let read = 0;
    function* bodies() {
      while (read < maxCount + 4) yield createLargeBody(`${read++}`, length);
    }
    const sending = queue.sendAll(bodies());
    await waitUntil(() => expect(s3.countRequests("PUT")).toBeGreaterThanOrEqual(maxCount));
    await queue.stats();
    expect(s3.countRequests("PUT")).toEqual(maxCount);
    expect(read).toEqual(length > MIB ? maxCount : maxCount + 4);
    held.open();
    expect(await sending).toEqual({ sent: maxCount + 4 });
  });

  test("with S3 down no pointer is sent, a run stops, and no error holds a credential", async () => {
    const { queue, s3, getLedgerEntries } = await createS3Environment();
    const echo = "<CanonicalRequest>x-amz-security-token:TOKEN</CanonicalRequest>";
    s3.intercept = ({ response }) => sendS3Error(response, 403, "SignatureDoesNotMatch", echo);
    const error = await queue.send(createLargeBody("a")).catch((thrown) => thrown);
    expect(error).toMatchObject({ code: "UploadFailed", retryable: true, maybeApplied: false });
    expect(error.message).toMatch(/upload of s3:\/\/bodies\/sqs-crew\/\S+ failed \(SignatureDoesNotMatch\)/);
    expect(inspect(error, { depth: 9 })).not.toContain("TOKEN");
    await expect(queue.sendAll(createBodies(5000).map((text) => createLargeBody(text)))).rejects.toMatchObject({
      sent: 0,
      stoppedEarly: true,
    });
    expect(getLedgerEntries("sent")).toEqual([]);
    expect(s3.countRequests("PUT")).toBeLessThan(100);
  });

  test("a run does not collect a thousand failed large bodies", async () => {
    const { queue } = await createS3Environment({ schema: createSchema(() => false) });
    const error = await queue.sendAll(Array(100).fill(createLargeBody("a", 16 * MIB))).catch((thrown) => thrown);
    expect(error.stoppedEarly).toBe(true);
    // Nine exceed the limit of 128 MiB, and one more has been read by then.
    expect(error.failed.length).toBe(10);
  });
});

describe("working", () => {
  test("a job has its body, and only jobs with a slot are downloaded", async () => {
    const { sqs, largeBodies, s3, startTestWorker } = await createS3Environment();
    const queue = sqs.queue("jobs", { largeBodies, schema: createSchema(({ pad }) => pad !== undefined) });
    await queue.sendAll(
      createBodies(40).map((id) => ({ id, pad: createLargeBody("") })),
      { each: () => ({ attributes: { a: "b" } }) },
    );
    const downloadLeads = [];
    let waiting = 0;
    const handler = () => {
      downloadLeads.push(s3.countRequests("GET") - downloadLeads.length);
      waiting = Math.max(waiting, worker.stats().waiting);
    };
    const worker = startTestWorker(handler, { stopAfter: { jobs: 40 } }, queue);
    expect(await worker.done).toMatchObject({ succeeded: 40 });
    expect(new Set(downloadLeads)).toEqual(new Set([1]));
    expect(waiting).toBeGreaterThan(0);
    const jobs = worker.emitted.started.map(({ job }) => job);
    expect(jobs.map(({ body }) => body.id).sort()).toEqual(createBodies(40).sort());
    expect(jobs[0].text).toEqual(JSON.stringify(jobs[0].body));
    expect(jobs[0].attributes).toEqual({ a: "b" });
    expect(jobs[0].largeBody.bucket).toBe("bodies");
    expect(s3.objects.size).toBe(40);
    expect(s3.sockets.size).toBeLessThan(40);
  });

  test("it reads every form of pointer, also inside SNS, and never runs a marked body that is not one", async () => {
    const { queue, raw, s3, sqs, largeBodies } = await createS3Environment({ bodies: { otherBuckets: ["java"] } });
    s3.objects.set("java/a b", "\ufeffwhole");
    const receiveBody = async (from, ...message) => {
      await raw.send(...message);
      return (await from.receive())[0].body;
    };
    for (const name of [undefined, "com.amazon.sqs.javamessaging.MessageS3Pointer"]) {
      for (const mark of [undefined, "SQSLargePayloadSize"]) {
        expect(await receiveBody(queue, ...createPointerArguments("java", "a b", { name, mark }))).toBe("\ufeffwhole");
      }
    }
    const [text, marked] = createPointerArguments("java", "a b");
    const topic = sqs.queue("jobs", { format: "text", envelope: "sns", largeBodies });
    expect(
      await receiveBody(topic, createSnsEvent(text, { ExtendedPayloadSize: { Type: "Number", Value: "8" } })),
    ).toBe("\ufeffwhole");
    s3.objects.set("java/event", createSnsEvent("inner"));
    expect(await receiveBody(topic, ...createPointerArguments("java", "event"))).toBe("inner");
    expect(await receiveBody(queue, text, { attributes: { a: "b" } })).toBe(text);
    for (const fields of [
      { s3BucketName: "java", s3Key: "a b" },
      { S3BucketName: "java", S3Key: "a b" },
    ])
      expect(await receiveBody(queue, JSON.stringify(fields), marked)).toBe("\ufeffwhole");
    await raw.send("not a pointer", marked);
    expect((await queue.receive())[0].error.message).toContain("ExtendedPayloadSize marks a pointer");
  });

  test("a body that is missing, too large, not text or elsewhere fails alone", async () => {
    const { raw, s3, startTestWorker } = await createS3Environment({ bodies: { maxBytes: 5000 } });
    const objects = { huge: createLargeBody("", 5001), bytes: Buffer.of(0xff), fine: createLargeBody("", 5000) };
    for (const [key, object] of Object.entries(objects)) s3.objects.set(`bodies/${key}`, object);
    for (const key of ["gone", "../payroll/all", ...Object.keys(objects)])
      await raw.send(...createPointerArguments("bodies", key));
    await raw.send(...createPointerArguments("payroll", "all"));
    const worker = startTestWorker(() => {}, { stopAfter: { jobs: 6 } });
    expect(await worker.done).toMatchObject({ succeeded: 1, failed: 5 });
    expect(worker.emitted.failed.map(({ error }) => `${error.code} ${error.message}`).sort()).toEqual(
      [/"\.\."/, /not UTF-8/, /does not exist/, /limit of 5000 bytes/, /neither bucket nor in otherBuckets/].map(
        (pattern) => expect.stringMatching(`^InvalidMessage .*${pattern.source}`),
      ),
    );
    expect(s3.requests.join()).not.toContain("payroll");
  });

  test.each([
    ["returns an error", (response) => sendS3Error(response, 503, "SlowDown")],
    ["never responds", () => {}],
    ["stops halfway", (response) => response.writeHead(200, createObjectHeaders(createLargeBody("a"))).write("a")],
    [
      "hangs up halfway",
      (response) =>
        response.writeHead(200, createObjectHeaders(createLargeBody("a"))).write("a", () => response.destroy()),
    ],
    [
      "sends other bytes",
      (response) => response.writeHead(200, createObjectHeaders(createLargeBody("a"))).end(createLargeBody("b")),
    ],
  ])("where S3 %s, the job is tried again", async (_, respond) => {
    const { raw, s3, startTestWorker } = await createS3Environment({ bodies: { timeoutSeconds: 1 } });
    s3.objects.set("bodies/a", createLargeBody("a"));
    await raw.send(...createPointerArguments("bodies", "a"));
    s3.intercept = ({ response }) => s3.countRequests("GET") === 1 && Boolean([respond(response)]);
    const worker = startTestWorker(() => {}, { backoff: () => 0 });
    expect((await waitForEvent(worker, "succeeded")).job.body).toBe(createLargeBody("a"));
    expect(worker.emitted.failed[0].error).toMatchObject({ code: "DecodeFailed", retryable: true });
  });

  test("a forced stop ends a download and releases its message", async () => {
    const { queue, s3, startTestWorker, local } = await createS3Environment();
    await queue.send(createLargeBody("a"));
    const [requested, closed] = [createLatch(), createLatch()];
    s3.intercept = ({ response }) => {
      response.on("close", closed.open);
      requested.open();
      return true;
    };
    const worker = startTestWorker(() => {});
    await requested.opened;
    expect(await worker.stop({ graceSeconds: 0 })).toMatchObject({ released: 1, failed: 0, abandoned: 0 });
    await closed.opened;
    expect(worker.emitted.started).toEqual([]);
    expect(local.depth("jobs").visible).toBe(1);
  });

  test("a batch waits for its downloads, and runs without one that is missing", async () => {
    const { queue, raw } = await createS3Environment();
    await queue.sendAll(createBodies(20).map((id, index) => (index % 4 ? createLargeBody(id) : id)));
    await raw.send(...createPointerArguments("bodies", "gone"));
    const batches = [];
    const options = { size: 21, waitMs: 10_000, idleWaitSeconds: 1, stopAfter: { jobs: 21 } };
    const worker = startBatchWorker(queue, (jobs) => void batches.push(getBodyPrefixes(jobs).sort()), options);
    expect(await worker.on("failed", () => {}).done).toMatchObject({ succeeded: 20, failed: 1 });
    expect(batches).toEqual([createBodies(20).sort()]);
  });

  test("a batch is full when its pointers add up to 64 MiB", async () => {
    const { queue, raw, s3 } = await createS3Environment();
    s3.objects.set("bodies/a", "a");
    const [text] = createPointerArguments("bodies", "a");
    await raw.sendAll(Array(5).fill(text), { each: () => ({ attributes: { ExtendedPayloadSize: 30 * MIB } }) });
    const sizes = [];
    const options = { size: 5, waitMs: 10_000, idleWaitSeconds: 1, stopAfter: { jobs: 5 } };
    await startBatchWorker(queue, (jobs) => void sizes.push(jobs.length), options).done;
    expect(sizes).toEqual([3, 2]);
  });

  test("a batch that is stopped during a download is released without running", async () => {
    const { queue, s3 } = await createS3Environment();
    await queue.sendAll(["small", createLargeBody("a")]);
    const requested = createLatch();
    s3.intercept = () => new Promise(requested.open);
    const batches = [];
    const worker = startBatchWorker(queue, (jobs) => void batches.push(jobs), {
      size: 2,
      waitMs: 10_000,
      idleWaitSeconds: 1,
    });
    await requested.opened;
    expect(await worker.stop({ graceSeconds: 0 })).toMatchObject({ released: 2, failed: 0 });
    expect(batches).toMatchObject([]);
  });

  test("a queue without largeBodies does not run a pointer", async () => {
    const { queue, sqs, startTestWorker, getLedgerEntries } = await createS3Environment();
    await queue.send(createLargeBody("a"));
    const worker = startTestWorker(() => {}, { stopAfter: { jobs: 1 } }, sqs.queue("jobs"));
    await worker.done;
    expect(worker.emitted.started).toEqual([]);
    expect(getLedgerEntries("deleted")).toEqual([]);
    expect(worker.emitted.failed[0].error).toMatchObject({
      code: "InvalidMessage",
      message: expect.stringMatching(/body in S3/),
    });
  });

  test("a large job with an invalid runAt is not run", async () => {
    const { queue, startTestWorker } = await createS3Environment();
    await queue.send(createLargeBody("a"), { attributes: { "sqs-crew.run-at": "soon" } });
    expect(await startTestWorker(() => {}, { stopAfter: { jobs: 1 } }).done).toMatchObject({ failed: 1 });
  });
});

describe("deleteAfterSuccess", () => {
  const bodies = { deleteAfterSuccess: true };

  test("deletes the object after its message, and reports a failed delete", async () => {
    const { queue, sqs, s3, startTestWorker, getLedgerEntries } = await createS3Environment({ bodies });
    await queue.send(createLargeBody("a"));
    const deletedBefore = [];
    s3.intercept = ({ method, response }) =>
      method === "DELETE" &&
      deletedBefore.push(getLedgerEntries("deleted").length) > 1 &&
      sendS3Error(response, 403, "AccessDenied");
    const worker = startTestWorker(() => {});
    await waitUntil(() => expect(s3.objects.size).toBe(0));
    await queue.send(createLargeBody("b"));
    await waitUntil(() => expect(worker.stats().succeeded).toBe(2));
    await worker.stop();
    await sqs.close();
    expect(deletedBefore).toEqual([1, 2]);
    expect(s3.objects.size).toBe(1);
    await waitUntil(() => expect(worker.emitted.error[0].message).toMatch(/Failed to delete s3:.*AccessDenied/));
  });

  test.each(["came through SNS", "was not deleted", "lost its lease"])(
    "keeps it if the message %s",
    async (variant) => {
      const { raw, local, s3, largeBodies, startTestWorker } = await createS3Environment({ bodies });
      const failDelete = (request) =>
        failEntries(request, () => true, { Code: "ReceiptHandleIsInvalid", SenderFault: true });
      const { endpoint } = await startStubServer(
        (request) =>
          variant === "was not deleted" && request.action === "DeleteMessageBatch"
            ? failDelete(request)
            : request.forward(),
        local.endpoint,
      );
      const sqs = new Sqs({ endpoint });
      s3.objects.set("bodies/a", "1");
      const [text, marked] = createPointerArguments("bodies", "a");
      const envelope = variant === "came through SNS" ? "sns" : undefined;
      await raw.send(envelope ? createSnsEvent(text) : text, marked);
      const handler = () => {
        if (variant === "lost its lease") Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2100);
      };
      const worker = startTestWorker(
        handler,
        { stopAfter: { jobs: 1 }, visibilitySeconds: variant === "lost its lease" ? 1 : 30 },
        sqs.queue("jobs", { envelope, largeBodies }),
      );
      await waitForEvent(
        worker.on("leaseLost", () => {}),
        "succeeded",
      );
      await worker.done;
      await sqs.close();
      expect(s3.requests).toEqual(["GET bodies/a"]);
    },
  );
});

test("moves keep the pointer and its object, and scans download nothing", async () => {
  const { queue, sqs, s3, largeBodies, startTestWorker, getLedgerEntries } = await createS3Environment({
    deadLetter: true,
    bodies: { deleteAfterSuccess: true },
  });
  await queue.send(createLargeBody("a"));
  const worker = startTestWorker(() => Promise.reject(new PermanentError("no")), { stopAfter: { jobs: 1 } });
  await worker.done;
  expect(worker.emitted.failed[0].job.body).toBe(createLargeBody("a"));

  const dead = sqs.queue("jobs-dead", { format: "text", largeBodies });
  const [pointer] = getLedgerEntries("sent").map(({ body }) => body);
  expect(await dead.peek({ max: 1 })).toMatchObject([
    { text: pointer, largeBody: { bucket: "bodies" }, error: { code: "NotDownloaded" } },
  ]);
  const { failed } = await dead.redrive({ max: 1, edit: ({ body }) => `${body}!` });
  expect(failed[0].error.message).toMatch(/not supported for a body stored in S3/);
  expect(await dead.redrive({ max: 1, edit: () => undefined })).toMatchObject({ moved: 0 });
  expect(await dead.redrive({ max: 1 })).toMatchObject({ moved: 1 });
  expect(getLedgerEntries("sent").map(({ body }) => body)).toEqual([pointer, pointer]);
  expect(await queue.flush({ max: 1, dryRun: true })).toMatchObject({ deleted: 1 });
  expect(s3.countRequests("GET")).toBe(1);
  expect(s3.countRequests("DELETE")).toBe(0);
  expect((await queue.receive())[0].body).toBe(createLargeBody("a"));
});

test("invalid options are rejected by name", async () => {
  const { s3, sqs } = await createS3Environment();
  const validOptions = { client: s3.client, bucket: "bodies" };
  expect(() => s3Bodies({ bucket: "bodies" })).toThrow(/needs a client/);
  expect(() => s3Bodies({ ...validOptions, bucket: "s3://bodies" })).toThrow(/bare name/);
  expect(() => s3Bodies({ ...validOptions, otherBuckets: "more" })).toThrow(/otherBuckets must be an array/);
  expect(() => s3Bodies({ ...validOptions, deleteAfterSuccess: "false" })).toThrow(/true or false/);
  expect(() => s3Bodies({ ...validOptions, maxBytes: 2 ** 30 })).toThrow(/maxBytes must be/);
  expect(() => sqs.queue("jobs", { largeBodies: validOptions })).toThrow(/must be made by s3Bodies/);
});
