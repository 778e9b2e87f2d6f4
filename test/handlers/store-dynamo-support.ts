import { once } from "node:events";
import { createServer } from "node:http";
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { onTestFinished } from "vitest";

export function createDynamoClient(options) {
  const client = new DynamoDBClient(options);
  onTestFinished(() => client.destroy());
  return client;
}

/** Serves on loopback until the test ends, and resolves to the endpoint. */
export async function startDynamoStub(listener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}
