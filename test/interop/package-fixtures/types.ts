// Compiled, never run. Each expected error proves that a type was preserved, and not widened to `any`.
import { createServer } from "node:http";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { monitor, Sqs, startWorker } from "sqs-crew";
import { startLocalSqs } from "sqs-crew/local";
import { traceJobs, traceSends } from "sqs-crew/otel";
import { openTracker } from "sqs-crew/tracker";

declare const schema: StandardSchemaV1<{ id: number }>;
const videos = new Sqs().queue("videos", traceSends({ schema, beforeSend: ({ body }) => body.id.toFixed() }));
new Sqs().queue<{ id: number }>("videos", traceSends());
// @ts-expect-error: the id is a number
await videos.send({ id: "17" });

const worker = startWorker(
  videos,
  traceJobs(({ body }) => {
    // @ts-expect-error: there is no such field
    return body.id + body.title;
  }),
);
createServer(monitor(worker));
// @ts-expect-error: internal members are stripped
worker.observe("idle", () => {});

// @ts-expect-error: there is no such fault
await startLocalSqs({ faults: { flood: 1 } });

const tracker = await openTracker("sqlite:jobs.db");
startWorker(videos, () => {}, { tracker });
await videos.flush({ tracker });
const jobSet = tracker.getJobSet("launch");
await jobSet.sendAll(videos, [{ id: 17 }], { key: ({ id }) => id, onComplete: { queue: videos, body: { id: 0 } } });
// @ts-expect-error: the body must suit the queue of onComplete
await jobSet.sendAll(videos, [], { onComplete: { queue: videos, body: { title: "done" } } });
