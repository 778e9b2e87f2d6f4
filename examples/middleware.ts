// Middleware is a function that takes a handler and returns one. These two log each job, and add its tenant.
// Run it with: node examples/middleware.ts
import { type Handler, type Job, PermanentError, startWorker } from "sqs-crew";
import { startLocalSqs } from "sqs-crew/local";

function withLogging<T>(handler: Handler<T>): Handler<T> {
  return async (job) => {
    console.log(`attempt ${job.receiveCount} started`);
    try {
      return await handler(job);
    } finally {
      console.log(`attempt ${job.receiveCount} ended`);
    }
  };
}

function withTenant<T>(handler: (job: Job<T> & { tenant: string }) => unknown): Handler<T> {
  return (job) => {
    const { tenant } = job.attributes;
    if (typeof tenant !== "string")
      throw new PermanentError(`attributes.tenant must be a string, got ${typeof tenant}`);
    return handler({ ...job, tenant });
  };
}

const local = await startLocalSqs();
const invoices = await local.sqs.createQueue<number>("invoices");
await invoices.send(17, { attributes: { tenant: "acme" } });

const billInvoice = withLogging(withTenant<number>(({ body, tenant }) => console.log(`invoice ${body} for ${tenant}`)));
await startWorker(invoices, billInvoice, { stopAfter: { jobs: 1 } }).done;

await local.close();
