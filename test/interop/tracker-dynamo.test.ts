import { randomUUID } from "node:crypto";
import { DescribeTimeToLiveCommand, ScanCommand } from "@aws-sdk/client-dynamodb";
import { afterAll, beforeAll, expect, test } from "vitest";
import { PERMISSIONS } from "../../src/cli/iam/permissions.js";
import { openTracker } from "../../src/tracker/index.js";
import { DynamoStore } from "../../src/tracker/stores/dynamodb.js";
import { createDynamoClient } from "../handlers/store-dynamo-support.js";
import { defineStoreSuite } from "../tracker/store-suite.js";
import { createRealTimeEnvironment, createVideos, getId } from "../tracker/support.js";
import { startMoto } from "./moto-server.js";

let moto: Awaited<ReturnType<typeof startMoto>>;

beforeAll(async () => {
  moto = await startMoto(["dynamodb:*"], { verifiesSignatures: false });
});
afterAll(() => moto?.stop());

/** `requests` has each request's command name and input. `afterResponse` can fail one that has been applied. */
async function createLocation() {
  const table = randomUUID();
  const dynamoClient = createDynamoClient({ endpoint: moto.endpoint, credentials: { ...moto.credentials } });
  const location = { table, url: `dynamodb:${table}`, options: { dynamoClient }, requests: [], afterResponse() {} };
  await (await openTracker(location.url, { dynamoClient, create: true })).close();
  const recordRequest =
    (next, { commandName }) =>
    async (args) => {
      const result = await next(args);
      const request = { name: commandName.replace("Command", ""), input: args.input, output: result.output };
      location.requests.push(request);
      location.afterResponse(request);
      return result;
    };
  dynamoClient.middlewareStack.add(recordRequest, { step: "initialize" });
  return location;
}

const isJobWrite = ({ name, input }) => name === "PutItem" && input.Item.pk.S.startsWith("jobs/");

defineStoreSuite(createLocation, ({ url, table, options }) =>
  DynamoStore.open(url, table, { client: options.dynamoClient }),
);

test("a short job costs three writes, spread over the partitions, with only the documented permissions", async () => {
  const location = await createLocation();
  const { jobSet, queue, startTrackedWorker } = await createRealTimeEnvironment(location);
  await jobSet.sendAll(queue, createVideos(200), { key: getId });
  const worker = startTrackedWorker(queue, () => "done");
  await jobSet.waitUntilComplete();
  await worker.stop();
  const jobWrites = location.requests.filter(isJobWrite);
  expect(jobWrites).toHaveLength(3 * 200);
  expect(new Set(jobWrites.map(({ input }) => input.Item.pk.S)).size).toBe(16);
  expect(new Set(location.requests.map(({ name }) => `dynamodb:${name}`))).toEqual(new Set(PERMISSIONS.track.actions));
});

test("watching an unfinished set reads a constant number of items", async () => {
  const location = await createLocation();
  const { jobSet, queue } = await createRealTimeEnvironment(location);
  await jobSet.sendAll(queue, createVideos(300), { key: getId });
  location.requests.length = 0;
  const controller = new AbortController();
  await jobSet.waitUntilComplete({ signal: controller.signal, onProgress: () => controller.abort() }).catch(() => {});
  const itemCounts = location.requests.map(
    ({ output }) => output.ScannedCount ?? Object.values(output.Responses ?? {}).flat().length,
  );
  expect(itemCounts.length).toBeGreaterThan(0);
  expect(itemCounts.reduce((sum, count) => sum + count)).toBeLessThan(20);
});

test("a claim and an outcome whose responses are lost count once", async () => {
  const location = await createLocation();
  const { jobSet, queue, startTrackedWorker } = await createRealTimeEnvironment(location);
  await jobSet.sendAll(queue, createVideos(3), { key: getId });
  location.afterResponse = (request) => {
    if (isJobWrite(request) && location.requests.filter(isJobWrite).length <= 9) throw new Error("socket hang up");
  };
  const worker = startTrackedWorker(queue, () => "done");
  // The counters missed those writes, but the final counts are exact.
  expect(await jobSet.waitUntilComplete()).toMatchObject({ total: 3, succeeded: 3, pending: 0 });
  expect(await jobSet.getJob("v0")).toMatchObject({ attemptCount: 1, result: "done" });
  expect(await worker.stop()).toMatchObject({ succeeded: 3 });
});

test("the items have the stored format of version 1, and the table's TTL expires them after 30 days", async () => {
  const location = await createLocation();
  const { jobSet, queue } = await createRealTimeEnvironment(location);
  await jobSet.sendAll(queue, createVideos(1), { key: getId });
  const send = (Command) => location.options.dynamoClient.send(new Command({ TableName: location.table }));
  const item = (await send(ScanCommand)).Items.find(({ sk }) => sk.S === "v0");
  expect(item).toEqual({
    pk: { S: expect.stringMatching(/^jobs\/[\w-]{12}#3$/) },
    sk: { S: "v0" },
    pos: { S: "0000004294967296" },
    statusPos: { S: "pending#0000004294967296" },
    writeId: { S: expect.any(String) },
    expiresAt: { N: expect.any(String) },
    data: { S: expect.stringContaining('"key":"v0","status":"pending"') },
  });
  expect((item.expiresAt.N - Date.now() / 1000) / 86_400).toBeCloseTo(30, 1);
  expect((await send(DescribeTimeToLiveCommand)).TimeToLiveDescription).toEqual({
    TimeToLiveStatus: "ENABLED",
    AttributeName: "expiresAt",
  });
});

test("a missing table is named, with the command that creates it", async () => {
  const { options } = await createLocation();
  await expect(openTracker("dynamodb:absent", options)).rejects.toThrow(/dynamodb:absent: .* sqs-crew create-tracker/);
});
