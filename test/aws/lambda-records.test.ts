import { describe, expect, test, vi } from "vitest";
import { lambdaHandler, RetryAfter } from "../../src/lambda/index.js";
import { createPinoLogger } from "../monitor/support.js";
import { receiveLambdaEvent } from "../support/lambda-trigger.js";
import { createTestEnvironment, getBodies } from "../support/test-environment.js";

/** Receives `bodies` as one event, in which `override` replaces fields of the first record. */
async function createEvent(bodies, override, queueSettings) {
  const environment = await createTestEnvironment();
  const { Records } = await receiveLambdaEvent(await environment.seedQueue(bodies, queueSettings), 600);
  const ids = Records.map(({ messageId }) => messageId);
  Records[0] = override && { ...Records[0], ...override };
  const { logger, entries } = createPinoLogger();
  const handler = vi.fn();
  const invoke = (options, context) =>
    lambdaHandler(handler, { sqs: environment.sqs, format: "text", logger, ...options })({ Records }, context);
  const getHandledBodies = () => handler.mock.calls.map(([job]) => job.body);
  return { ...environment, ids, entries, handler, invoke, getHandledBodies };
}

test("attributes whose fields are capitalized are decoded", async () => {
  const messageAttributes = {
    size: { DataType: "Number", StringValue: "12" },
    bytes: { DataType: "Binary", BinaryValue: "AQI=" },
  };
  const { invoke, handler } = await createEvent(["a"], { messageAttributes });
  await invoke();
  expect(handler.mock.calls[0][0].attributes).toEqual({ size: 12, bytes: Buffer.of(1, 2) });
});

describe("a malformed record", () => {
  test.each([
    [{ messageAttributes: { a: null } }, 'the attribute "a" has no dataType'],
    [{ messageAttributes: { a: { stringValue: "1" } } }, 'the attribute "a" has no dataType'],
    [{ messageAttributes: { a: { dataType: "Number", stringValue: 1.5 } } }, 'the attribute "a" has no stringValue'],
    [{ body: { id: 1 } }, "body is not a string"],
    [{ receiptHandle: undefined }, "receiptHandle is not a string"],
    [{ eventSourceARN: "arn:aws:sns" }, "arn:aws:sns"],
  ])("with %j fails only itself", async (override, reason) => {
    const { invoke, ids, entries, getHandledBodies } = await createEvent(["a", "b"], override);
    expect(await invoke({ reportBatchItemFailures: true })).toEqual({
      batchItemFailures: [{ itemIdentifier: ids[0] }],
    });
    expect(getHandledBodies()).toEqual(["b"]);
    expect(entries).toMatchObject([{ level: "error", jobId: ids[0], msg: expect.stringContaining(reason) }]);
  });

  test.each([
    ["without reportBatchItemFailures", { body: null }, false],
    ["without an id", { messageId: 7 }, true],
    ["that is null", null, true],
  ])("%s makes the function throw after it has deleted the others", async (_, override, reportBatchItemFailures) => {
    const { invoke, getLedgerEntries } = await createEvent(["a", "b"], override);
    await expect(invoke({ reportBatchItemFailures })).rejects.toThrow("1 of 2 jobs did not succeed");
    expect(getBodies(getLedgerEntries("deleted"))).toEqual(["b"]);
  });

  test("blocks the rest of its FIFO group, and no other group", async () => {
    const { invoke, getHandledBodies } = await createEvent(["a1", "a2", "b1"], { body: null }, { name: "jobs.fifo" });
    expect((await invoke({ reportBatchItemFailures: true })).batchItemFailures).toHaveLength(2);
    expect(getHandledBodies()).toEqual(["b1"]);
  });
});

test.each([
  [15, 41_400],
  [90, 36_900],
])("in a function of %i minutes, a delay is limited to %i s of SQS's 12 hours", async (minutes, retryInSeconds) => {
  const { invoke, handler, entries } = await createEvent(["a"], {});
  handler.mockRejectedValue(new RetryAfter(43_200));
  await invoke({ reportBatchItemFailures: true }, { getRemainingTimeInMillis: () => minutes * 60_000 });
  expect(entries).toMatchObject([{ event: "postponed", retryInSeconds }]);
});

test("without a context, a job may run for more than 15 minutes", async () => {
  const { invoke, handler, clock } = await createEvent(["a"], {});
  handler.mockImplementation(({ signal }) => clock.advanceSeconds(80 * 60).then(() => signal.throwIfAborted()));
  expect(await invoke()).toEqual({ batchItemFailures: [] });
});
