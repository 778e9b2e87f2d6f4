// Five messages for two orders arrive, and each order is charged once.
// Run it with: node examples/idempotent.ts
import { idempotent, memoryStore, startWorker } from "sqs-crew";
import { startLocalSqs } from "sqs-crew/local";

interface Charge {
  orderId: number;
  cents: number;
}

const local = await startLocalSqs();
const charges = await local.sqs.createQueue<Charge>("charges");

const first = { orderId: 17, cents: 4200 };
const second = { orderId: 18, cents: 990 };
await charges.sendAll([first, first, second, first, second]);

const chargeOnce = idempotent<Charge>(({ body }) => console.log(`charged order ${body.orderId}: ${body.cents} cents`), {
  // Several processes need a store that they share: fileStore, redisStore, memcachedStore or dynamoStore.
  store: memoryStore(),
  key: ({ body }) => ["charge", body.orderId],
});

await startWorker(charges, chargeOnce, { concurrency: 5, stopAfter: { jobs: 5 } }).done;

console.log(`${local.counts().deleted} messages deleted`);
await local.close();
