// moto is an independent SQS implementation, so it does not share this project's assumptions. Its latency grows with
// queue depth, so keep queues short.
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { PermanentError, Sqs, startWorker } from "../../src/index.js";
import { waitUntil } from "../handlers/support.js";
import { createBodies, EMPTY_STATS, getBodies } from "../support/test-environment.js";
import { startMoto } from "./moto-server.js";

const SPECIAL_CHARACTERS = ` two  spaces + 100% & <b>"tags"</b> &amp; ]]> 'é' 日本語 🎬 \t\n~*!() `;

describe.each(["json", "query"])("moto, over the %s protocol", (protocol) => {
  let moto = {};
  let sqs = {};
  const connect = (credentials) => new Sqs({ endpoint: moto.endpoint, region: "us-east-1", credentials, protocol });
  beforeAll(async () => {
    moto = await startMoto();
    sqs = connect(moto.credentials);
  });
  afterAll(async () => {
    await sqs.close?.();
    await moto.stop?.();
  });

  async function seedQueue(name, bodies, settings) {
    const queue = await sqs.createQueue(name, { format: "text", ...settings });
    await queue.sendAll(bodies, { each: (body) => (queue.isFifo ? { groupId: body[0] } : {}) });
    return queue;
  }

  /** Consumes `queue` until `jobCount` attempts have ended, and resolves to the final counts. */
  function runWorker(queue, jobCount, handler, options) {
    const worker = startWorker(queue, handler, { backoff: () => 0, stopAfter: { jobs: jobCount }, ...options });
    onTestFinished(() => worker.stop({ graceSeconds: 0 }));
    return worker.on("failed", () => {}).done;
  }

  test("an invalid secret is rejected, so moto verifies the signatures of the other tests", async () => {
    const invalidClient = connect({ ...moto.credentials, secretAccessKey: "wrong" });
    onTestFinished(() => invalidClient.close());
    await expect(invalidClient.listQueues()).rejects.toMatchObject({
      code: "InvalidSignatureException",
      status: 403,
      attempts: 1,
    });
  });

  test("queues are created, found by name, URL and ARN, listed and deleted", async () => {
    const queue = await sqs.createQueue("admin", { visibilitySeconds: 45, deadLetter: true, maxReceives: 3 });
    const description = await queue.describe();
    expect(description).toMatchObject({ visibilitySeconds: 45, redrivePolicy: { maxReceives: 3 }, stats: EMPTY_STATS });
    const url = await queue.url();
    for (const address of ["admin", url, description.arn]) await sqs.queue(address).send(address);
    expect(await queue.stats()).toEqual({ ...EMPTY_STATS, visible: 3 });
    expect((await sqs.listQueues("admin")).sort()).toEqual([url, `${url}-dead`]);

    await sqs.deleteQueue("admin-dead");
    expect(await sqs.listQueues("admin")).toEqual([url]);
    expect(await sqs.listQueues("nothing")).toEqual([]);
  });

  test("errors have the same codes in both protocols", async () => {
    await expect(sqs.queue("missing").send(1)).rejects.toMatchObject({ code: "QueueDoesNotExist" });
    await expect(startWorker(sqs.queue("missing"), () => {}).done).rejects.toMatchObject({ code: "QueueDoesNotExist" });
    await sqs.createQueue("taken", { visibilitySeconds: 1 });
    await expect(sqs.createQueue("taken", { visibilitySeconds: 2 })).rejects.toMatchObject({ code: "QueueNameExists" });
  });

  test("bodies and attributes round-trip unchanged, and match moto's digests", async () => {
    const queue = await seedQueue("fidelity", []);
    const attributes = { text: SPECIAL_CHARACTERS, digits: "007", number: 1.5, bytes: Buffer.of(0, 255, 10) };
    const custom = { DataType: "Number.int", StringValue: "17" };
    for (const body of [SPECIAL_CHARACTERS, "007", "true"]) {
      const { id } = await queue.send(body, { attributes: { ...attributes, custom } });
      const [message] = await queue.receive();
      expect(message).toMatchObject({ id, body, attributes, rawAttributes: { custom }, receiveCount: 1 });
      expect(message.sentAt.getTime()).toBeGreaterThan(0);
      await queue.delete(message);
    }
    expect(await queue.stats()).toEqual(EMPTY_STATS);
  });

  test("a delayed message is invisible, and a visibility timeout of 0 redelivers a message", async () => {
    const queue = await seedQueue("visibility", ["now"]);
    await queue.send("later", { delaySeconds: 900 });
    const [message] = await queue.receive({ max: 10 });
    expect(await queue.stats()).toEqual({ visible: 0, inFlight: 1, delayed: 1 });
    expect(await queue.receive({ waitSeconds: 0 })).toEqual([]);
    await queue.changeVisibility(message, 0);
    expect(await queue.receive({ max: 10 })).toMatchObject([{ body: "now", receiveCount: 2 }]);
  });

  test("an invalid batch entry does not fail the other entries", async () => {
    const queue = await seedQueue("entries", ["a"]);
    const [message] = await queue.receive();
    expect(await Promise.allSettled([queue.delete({ receipt: "made-up" }), queue.delete(message)])).toMatchObject([
      { reason: { code: "ReceiptHandleIsInvalid" } },
      { status: "fulfilled" },
    ]);
    expect(await queue.stats()).toEqual(EMPTY_STATS);
  });

  test("a peek leaves messages, a flush deletes them and can be repeated, and a purge empties", async () => {
    const queue = await seedQueue("emptying", createBodies(25));
    expect(await queue.peek({ max: 12 })).toHaveLength(12);
    expect(await queue.flush()).toEqual({ deleted: 25, remaining: 0 });
    expect(await queue.flush()).toEqual({ deleted: 0, remaining: 0 });
    await queue.send("a");
    await queue.purge();
    expect(await queue.stats()).toEqual(EMPTY_STATS);
  });

  test("a worker runs every job, retries failures and deletes the rest", async () => {
    const queue = await seedQueue("work", createBodies(60));
    const finishedJobs = [];
    function handler({ body, receiveCount }) {
      if (body.endsWith("0") && receiveCount === 1) throw new Error("Injected failure on the first attempt");
      finishedJobs.push(body);
    }
    expect(await runWorker(queue, 66, handler, { concurrency: 5 })).toMatchObject({
      succeeded: 60,
      failed: 6,
      undeleted: 0,
    });
    expect(new Set(finishedJobs)).toEqual(new Set(createBodies(60)));
    expect(await queue.stats()).toEqual(EMPTY_STATS);
  });

  test("heartbeats keep a message invisible past its visibility timeout", async () => {
    const queue = await seedQueue("heartbeat", ["long"], { visibilitySeconds: 3 });
    const redeliveries = [];
    const result = await runWorker(queue, 1, async () =>
      redeliveries.push(...(await queue.receive({ waitSeconds: 7 }))),
    );
    expect(redeliveries).toEqual([]);
    expect(result).toMatchObject({ succeeded: 1, leasesLost: 0 });
    expect(await queue.stats()).toEqual(EMPTY_STATS);
  });

  test("a dead letter keeps its body and reason, and is redriven", async () => {
    const queue = await seedQueue("moves", [SPECIAL_CHARACTERS], { deadLetter: true });
    const deadLetterQueue = sqs.queue("moves-dead", { format: "text" });
    expect(await runWorker(queue, 1, () => Promise.reject(new PermanentError("no codec")))).toMatchObject({
      deadLettered: 1,
    });
    expect(await deadLetterQueue.peek()).toMatchObject([
      { body: SPECIAL_CHARACTERS, deadLetter: { reason: "no codec" } },
    ]);
    expect(await deadLetterQueue.redrive()).toMatchObject({ moved: 1 });
    expect(await queue.receive({ max: 10 })).toMatchObject([{ body: SPECIAL_CHARACTERS, receiveCount: 1 }]);
    expect(await deadLetterQueue.stats()).toEqual(EMPTY_STATS);
  });

  test("isLastAttempt follows the queue's redrive policy", async () => {
    const queue = await seedQueue("policy", ["a"], { deadLetter: true, maxReceives: 2 });
    const lastAttemptFlags = [];
    await runWorker(queue, 2, ({ isLastAttempt }) => Promise.reject(lastAttemptFlags.push(isLastAttempt)));
    expect(lastAttemptFlags).toEqual([false, true]);
    await waitUntil(async () => {
      expect(await queue.receive({ waitSeconds: 0 })).toEqual([]);
      expect(await sqs.queue("policy-dead").stats()).toMatchObject({ visible: 1 });
    });
  });

  test("FIFO groups keep their order across a failure, and a repeated deduplication id is dropped", async () => {
    const groups = ["a", "b", "c"].map((group) => createBodies(8, group));
    const queue = await seedQueue("ordered.fifo", groups.flat());
    for (const body of ["d0", "d1"]) await queue.send(body, { groupId: "d", deduplicationId: "once" });
    const finishedJobs = [];
    let hasFailed = false;
    function handler(job) {
      if (job.body === "b3" && !hasFailed) {
        hasFailed = true;
        throw new Error("Injected failure on the first attempt");
      }
      finishedJobs.push(job);
    }
    await runWorker(queue, 26, handler, { concurrency: 3 });
    const getGroupBodies = (group) => getBodies(finishedJobs.filter(({ groupId }) => groupId === group));
    expect(["a", "b", "c", "d"].map(getGroupBodies)).toEqual([...groups, ["d0"]]);
    expect(await queue.stats()).toEqual(EMPTY_STATS);
  });
});
