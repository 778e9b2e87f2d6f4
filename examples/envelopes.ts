// Jobs from the events of S3 and SNS. It consumes the queues "uploads" and "orders", and stops when each has delivered one job.
// Run it with: node examples/envelopes.ts
import { Sqs, startWorker } from "sqs-crew";
import { z } from "zod";

const sqs = new Sqs();
const options = { stopAfter: { jobs: 1 } };

const uploads = sqs.queue("uploads", { envelope: "s3" });
await startWorker(uploads, ({ body }) => console.log(body.map(({ key }) => key)), options).done;

const orders = sqs.queue("orders", { envelope: "sns", schema: z.object({ id: z.number() }) });
await startWorker(orders, ({ body, envelope }) => console.log(body.id, envelope?.sns?.TopicArn), options).done;
