// Type-checked only. `envelope` determines the received type, and makes the sent type `never`.
import { S3Client } from "@aws-sdk/client-s3";
import { SQS, SQSClient } from "@aws-sdk/client-sqs";
import type { SQSHandler } from "aws-lambda";
import { type Queue, type S3Change, Sqs, startWorker } from "sqs-crew";
import { lambdaHandler } from "sqs-crew/lambda";
import { s3Bodies } from "sqs-crew/s3";
import { expectTypeOf } from "vitest";
import { z } from "zod";

const sqs = new Sqs();
new Sqs({ sdkClient: new SQSClient() });
new Sqs({ sdkClient: new SQS() });
const schema = z.object({ id: z.string().transform(Number) });

const uploads = sqs.queue("uploads", { envelope: "s3" });
expectTypeOf(uploads).toEqualTypeOf<Queue<S3Change[], never>>();
expectTypeOf(await sqs.createQueue("uploads", { envelope: "s3", deadLetter: true })).toEqualTypeOf<typeof uploads>();
startWorker(uploads, ({ body }) => body[0]?.key.trim(), { deadLetter: uploads });
await uploads.redrive({ to: uploads });
// @ts-expect-error: send is not supported on a queue with an envelope
await uploads.send([]);

const orders = sqs.queue("orders", { envelope: "sns", schema });
expectTypeOf(orders).toEqualTypeOf<Queue<{ id: number }, never>>();
expectTypeOf(sqs.queue<{ id: number }>("orders", { envelope: "eventbridge" })).toEqualTypeOf<typeof orders>();
expectTypeOf(sqs.queue("orders", { envelope: "sns" })).toEqualTypeOf<Queue<unknown, never>>();
expectTypeOf(sqs.queue("uploads", { envelope: "s3", format: "text" })).toEqualTypeOf<Queue<string, never>>();
startWorker([uploads, orders], ({ envelope }) => envelope?.eventBridge?.["detail-type"].trim());
// @ts-expect-error: "kinesis" is not a supported envelope
sqs.queue("orders", { envelope: "kinesis" });

const largeBodies = s3Bodies({ client: new S3Client(), bucket: "bodies" });
expectTypeOf(sqs.queue("reports", { schema, largeBodies })).toEqualTypeOf<Queue<{ id: number }, { id: string }>>();

export const lambdaHandlers: SQSHandler[] = [
  lambdaHandler(({ body }) => body.id.toFixed(), { sqs, schema, largeBodies }),
  lambdaHandler(({ body }) => body[0]?.key.trim(), { envelope: "s3" }),
  lambdaHandler(({ body }) => body.trim(), { format: "text" }),
  lambdaHandler<{ id: number }>(({ body }) => body.id.toFixed()),
  // @ts-expect-error: a handler receives the schema's output
  lambdaHandler(({ body }) => body.id.trim(), { schema }),
];
