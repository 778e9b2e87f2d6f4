// Serves a worker's health and Prometheus metrics until Ctrl-C.
// Run it with: node examples/monitoring.ts
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { monitor, startWorker } from "sqs-crew";
import { startLocalSqs } from "sqs-crew/local";

const local = await startLocalSqs();
const videos = await local.sqs.createQueue<{ id: number }>("videos");

const worker = startWorker(videos, ({ body }) => console.log(`Encoded video ${body.id}.`));
worker.stopOnSignals({ graceSeconds: 1 });

const server = createServer(monitor(worker)).listen(Number(process.env.PORT ?? 9464), "127.0.0.1");
await once(server, "listening");
const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
console.log(`See ${origin}/healthz and ${origin}/metrics`);

await videos.sendAll([{ id: 1 }, { id: 2 }, { id: 3 }]);

await worker.done;
server.close();
await local.close();
