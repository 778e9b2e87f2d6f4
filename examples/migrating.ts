// A program migrated from sqs-producer and sqs-consumer.
// Run it with: node examples/migrating.ts
import { startWorker } from "sqs-crew";
import { startLocalSqs } from "sqs-crew/local";

interface Order {
  id: number;
}

const local = await startLocalSqs();
const { sqs } = local;
const queueUrl = await (await sqs.createQueue("orders")).url();

async function shipOrder({ id }: Order): Promise<void> {
  console.log(`Shipped order ${id}.`);
  if (id === 2) void worker.stop();
}

const orders = sqs.queue<Order>(queueUrl);

// Was: await producer.send(list.map((order) => ({ id: String(order.id), body: JSON.stringify(order) })))
await orders.sendAll([{ id: 1 }, { id: 2 }]);

// Was: Consumer.create({ queueUrl, batchSize: 10, handleMessage }).start()
const worker = startWorker(orders, (job) => shipOrder(job.body), { concurrency: 10 });
worker.on("failed", ({ summary }) => console.error(summary));
await worker.stopOnSignals().done;

console.log(`${local.counts().deleted} messages deleted.`);
await local.close();
