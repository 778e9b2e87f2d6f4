// Tests whether a handler is idempotent, by running it against a server that delivers some messages twice.
// Run it with: node examples/faults.ts
import { type Handler, startWorker } from "sqs-crew";
import { startLocalSqs } from "sqs-crew/local";

interface Payment {
  id: number;
  cents: number;
}

const payments = Array.from({ length: 100 }, (_, id): Payment => ({ id, cents: 10 }));

async function runUnderFaults(handler: Handler<Payment>): Promise<void> {
  const local = await startLocalSqs({ faults: { duplicate: 0.2, reorder: 0.2, throttle: 0.02 }, seed: 1 });
  const queue = await local.sqs.createQueue<Payment>("payments");
  await queue.sendAll(payments);
  await startWorker(queue, handler, { concurrency: 10, stopAfter: { idleSeconds: 0 } }).done;
  await local.close();
}

let runningTotal = 0;
const centsById = new Map<number, number>();
await Promise.all([
  runUnderFaults(({ body }) => {
    runningTotal += body.cents;
  }),
  runUnderFaults(({ body }) => centsById.set(body.id, body.cents)),
]);

const sumCents = (amounts: number[]): number => amounts.reduce((total, cents) => total + cents, 0);
console.log(`Paid: ${sumCents(payments.map(({ cents }) => cents))} cents`);
console.log(`Counted by adding to a total: ${runningTotal} cents`);
console.log(`Counted by storing under the payment's id: ${sumCents([...centsById.values()])} cents`);
