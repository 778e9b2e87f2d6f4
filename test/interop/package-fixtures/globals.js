// Prints the globals that the package adds. Reads only their keys, because reading their values would load fetch.
import assert from "node:assert";

const initialKeys = Reflect.ownKeys(globalThis);

const { startLocalSqs } = await import("sqs-crew/local");
const local = await startLocalSqs();
await (await local.sqs.createQueue("jobs")).send(1);
await local.close();

// Loopback bypasses the proxy, so only a request to another host loads the proxy code. The proxy's port is closed.
if (process.env.HTTPS_PROXY) {
  const { Sqs } = await import("sqs-crew");
  const remoteClient = new Sqs({ endpoint: "https://sqs.test", retry: { maxAttempts: 1 } });
  await assert.rejects(remoteClient.listQueues(), { code: "ECONNREFUSED" });
}

const addedKeys = Reflect.ownKeys(globalThis).filter((key) => !initialKeys.includes(key));
console.log(JSON.stringify(addedKeys.map(String)));
