// Several job types and versions on one queue. A job of an unknown type fails, and is never dropped.
// Run it with: node examples/job-types.ts
import { type Job, startWorker } from "sqs-crew";
import { startLocalSqs } from "sqs-crew/local";
import { z } from "zod";

const Task = z.discriminatedUnion("type", [
  z.object({ type: z.literal("encode.v1"), video: z.string() }),
  z.object({ type: z.literal("encode.v2"), video: z.string(), heights: z.array(z.number()) }),
  z.object({ type: z.literal("thumbnail.v1"), video: z.string(), atSecond: z.number() }),
]);

// With the return type stated, a missing case is a compile error.
function runTask({ body }: Job<z.infer<typeof Task>>): string {
  switch (body.type) {
    case "encode.v1":
      return `encoded ${body.video} at 720`;
    case "encode.v2":
      return `encoded ${body.video} at ${body.heights.join(" and ")}`;
    case "thumbnail.v1":
      return `took a thumbnail of ${body.video} at ${body.atSecond} s`;
  }
}

const local = await startLocalSqs();
const tasks = await local.sqs.createQueue("tasks", { schema: Task });
const deadLetter = await local.sqs.createQueue("tasks-dead");

await tasks.sendAll([
  { type: "encode.v1", video: "a.mov" },
  { type: "encode.v2", video: "b.mov", heights: [720, 1080] },
  { type: "thumbnail.v1", video: "b.mov", atSecond: 3 },
]);
// Simulates a producer that was deployed before its workers.
await local.sqs.queue("tasks").send({ type: "subtitles.v1", video: "b.mov" });

// In production, raise `maxReceives`, so that a newer worker can receive the job during a deployment.
const options = { deadLetter, maxReceives: 1, stopAfter: { jobs: 4 } };
await startWorker(tasks, (job) => console.log(runTask(job)), options).done;

for (const { text, deadLetter: metadata } of await deadLetter.receive())
  console.log(`kept ${text}: ${metadata?.reason}`);
await local.close();
