// Sends a body that does not fit in SQS, and processes it. It needs the queue "reports" and the bucket "my-job-bodies".
// Run it with: node examples/large-bodies.ts
import { S3Client } from "@aws-sdk/client-s3";
import { Sqs, startWorker } from "sqs-crew";
import { s3Bodies } from "sqs-crew/s3";

const largeBodies = s3Bodies({ client: new S3Client(), bucket: "my-job-bodies" });
const reports = new Sqs().queue<{ csv: string }>("reports", { largeBodies });

await reports.send({ csv: "a,b\n".repeat(1_000_000) });
await startWorker(reports, ({ body }) => console.log(body.csv.length), { stopAfter: { jobs: 1 } }).done;
