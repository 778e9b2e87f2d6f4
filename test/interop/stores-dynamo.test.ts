import { randomUUID } from "node:crypto";
import { request as sendHttpRequest } from "node:http";
import { CreateTableCommand, ScanCommand } from "@aws-sdk/client-dynamodb";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { dynamoStore } from "../../dist/aws/dynamodb.js";
import { FatalError, idempotent } from "../../dist/index.js";
import { createDynamoClient, startDynamoStub } from "../handlers/store-dynamo-support.js";
import { createManualClock, defineStoreSuite } from "../handlers/store-suite.js";
import { createTestJob } from "../handlers/support.js";
import { startMoto } from "./moto-server.js";

const DOCUMENTED_ACTIONS = ["dynamodb:UpdateItem", "dynamodb:DeleteItem"];
let moto: Awaited<ReturnType<typeof startMoto>>;

beforeAll(async () => {
  moto = await startMoto([...DOCUMENTED_ACTIONS, "dynamodb:CreateTable", "dynamodb:Scan"]);
});
afterAll(() => moto?.stop());

const createClient = (endpoint = moto.endpoint) =>
  createDynamoClient({ endpoint, credentials: { ...moto.credentials } });

/** `keys` maps the partition key, and then any sort key, to its type. */
async function openStore({ keys = { id: "S" }, endpoint } = {}) {
  const [table, clock, adminClient] = [randomUUID(), createManualClock(), createClient()];
  await adminClient.send(
    new CreateTableCommand({
      TableName: table,
      BillingMode: "PAY_PER_REQUEST",
      AttributeDefinitions: Object.entries(keys).map(([AttributeName, AttributeType]) => ({
        AttributeName,
        AttributeType,
      })),
      KeySchema: Object.keys(keys).map((AttributeName, index) => ({
        AttributeName,
        KeyType: index ? "RANGE" : "HASH",
      })),
    }),
  );
  return {
    store: dynamoStore({ client: createClient(endpoint), table, clock }),
    // moto does not apply the TTL, so expired items remain in the table.
    advancePastExpiry: clock.advanceSeconds,
    scanItems: async () => (await adminClient.send(new ScanCommand({ TableName: table }))).Items,
  };
}

describe("the store on DynamoDB", () => {
  defineStoreSuite(openStore);

  test("its items have the documented format", async () => {
    const { store, scanItems } = await openStore();
    const id = { S: "sqs-crew:ecfe6065dc827922b2c7d3aa13853dac09b3c5cb3af73b809ca4c521942bce9a" };
    const handler = vi.fn(scanItems);
    await idempotent(handler, { store, key: () => ["charge", 17] })(createTestJob(""));
    const runningRecord = { S: expect.stringMatching(/^running-[0-9a-f-]{36}$/) };
    expect(handler).toHaveResolvedWith([{ id, record: runningRecord, expiresAt: { N: "1800000030" } }]);
    expect(await scanItems()).toEqual([{ id, record: { S: "done" }, expiresAt: { N: "1801209600" } }]);
  });

  test("a renewal that is applied after a newer one does not shorten the claim", async () => {
    const { store, advancePastExpiry } = await openStore();
    await store.swap("k", "running-a", "running-a", 30);
    advancePastExpiry(-10);
    expect(await store.swap("k", "running-a", "running-a", 30)).toBe("running-a");
    advancePastExpiry(39);
    expect(await store.swap("k", "running-b", "running-b", 30)).toBe("running-a");
  });

  test("when the SDK repeats every write after a lost response, a failed job runs again and a finished one does not", async () => {
    let requestCount = 0;
    const endpoint = await startDynamoStub((request, response) => {
      const dropsResponse = requestCount++ % 2 === 0;
      const upstream = sendHttpRequest(
        moto.endpoint,
        { method: "POST", headers: request.headers },
        (upstreamResponse) => {
          if (dropsResponse) upstreamResponse.resume().on("end", () => response.destroy());
          else upstreamResponse.pipe(response.writeHead(upstreamResponse.statusCode, upstreamResponse.headers));
        },
      );
      request.pipe(upstream);
    });
    const { store } = await openStore({ endpoint });
    const handler = vi.fn().mockRejectedValueOnce(new Error("declined"));
    const runJob = () => idempotent(handler, { store, key: () => "a" })(createTestJob(""));
    await expect(runJob()).rejects.toThrow("declined");
    await runJob();
    await runJob();
    expect(handler).toHaveBeenCalledTimes(2);
    // Claim, release, claim, finish and a rejected claim, each sent twice.
    expect(requestCount).toBe(10);
  });

  async function expectFatal(store, message) {
    const handler = vi.fn();
    const jobPromise = idempotent(handler, { store, key: () => "a" })(createTestJob(""));
    await expect(jobPromise).rejects.toThrow(FatalError);
    await expect(jobPromise).rejects.toThrow(message);
    expect(handler).not.toHaveBeenCalled();
  }

  test("a missing table is fatal, and the error names it", async () => {
    await expectFatal(dynamoStore({ client: createClient(), table: "absent" }), /"absent".*must exist/);
  });

  test.each([{ pk: "S" }, { id: "N" }, { id: "S", sk: "S" }, { id: "S", record: "S" }])(
    "a table keyed on %o is fatal",
    async (keys) =>
      expectFatal((await openStore({ keys })).store, /partition key "id" of type String, and no sort key/),
  );
});
