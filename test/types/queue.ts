// Type-checked only. The sent type is the schema's input, and the received type is its output.
import { type Draft, type Queue, type QueueOptions, type SendAllError, Sqs, startWorker, type Worker } from "sqs-crew";
import { traceJobs, traceSends } from "sqs-crew/otel";
import { expectTypeOf } from "vitest";
import { z } from "zod";

const schema = z.object({ tags: z.string().transform((text) => text.split(",")), height: z.number().default(720) });
type ClipInput = z.input<typeof schema>;
type ClipOutput = z.output<typeof schema>;

const sqs = new Sqs();
const clips = sqs.queue("clips", { schema });
expectTypeOf(clips).toEqualTypeOf<Queue<ClipOutput, ClipInput>>();

// Sending
await clips.send({ tags: "a,b" });
// @ts-expect-error: send takes the schema's input type, not its output type
await clips.send({ tags: ["a", "b"], height: 720 });
await clips
  .sendAll([{ tags: "a" }], { each: (body) => ({ groupId: body.tags }) })
  .catch((error: SendAllError<ClipInput>) => clips.sendAll(error.failed.map(({ body }) => body)));
// @ts-expect-error: sendAll takes the schema's input type, not its output type
await clips.sendAll([{ tags: ["a"], height: 720 }]);

const queueWithDefaults = sqs.queue("clips", { schema: z.object({ height: z.number().default(720) }) });
await queueWithDefaults.send({});
startWorker(queueWithDefaults, ({ body }) => body.height.toFixed());

// Receiving
for (const { body } of [...(await clips.receive()), ...(await clips.peek())]) {
  expectTypeOf(body).toEqualTypeOf<ClipOutput | undefined>();
}
await clips.flush({
  beforeDelete: ([firstMessage]) => void expectTypeOf(firstMessage?.body).toEqualTypeOf<ClipOutput | undefined>(),
});
expectTypeOf(startWorker(clips, ({ body }) => body.tags.join())).toEqualTypeOf<Worker<ClipOutput>>();
startWorker(
  clips,
  traceJobs(({ body }) => body.tags.join()),
);
// @ts-expect-error: a handler receives the schema's output type
startWorker(clips, ({ body }: { body: ClipInput }) => body.tags);

// Hooks
const queueWithHooks = await sqs.createQueue("clips", {
  schema,
  deadLetter: true,
  beforeSend: (draft) => void expectTypeOf(draft).toEqualTypeOf<Draft<ClipInput>>(),
  afterSend: (draft) => void expectTypeOf(draft).toEqualTypeOf<Draft<ClipInput>>(),
});
expectTypeOf(queueWithHooks).toEqualTypeOf<Queue<ClipOutput, ClipInput>>();
const tracedQueue = sqs.queue("clips", traceSends({ schema, beforeSend: ({ body }) => body.tags.trim() }));
expectTypeOf(tracedQueue).toEqualTypeOf<Queue<ClipOutput, ClipInput>>();
const createdQueue = await sqs.createQueue("clips", { ...traceSends({ schema }), deadLetter: true });
expectTypeOf(createdQueue).toEqualTypeOf<Queue<ClipOutput, ClipInput>>();
// @ts-expect-error: a hook receives the schema's input type
sqs.queue("clips", { schema, beforeSend: ({ body }) => body.tags.join() });

// Parameters that accept a queue of any body type
startWorker(sqs.queue("other"), () => {}, { deadLetter: clips });
await clips.redrive({ to: queueWithDefaults });
await sqs.deleteQueue(clips);

// Explicit type arguments
sqs.queue<ClipOutput, ClipInput>("clips", { schema });
// @ts-expect-error: a schema with a transform needs both type arguments
sqs.queue<ClipOutput>("clips", { schema });

// Without a transform, the sent and received types are the same.
type Video = { id: number };
declare const options: QueueOptions<Video>;
declare const beforeSend: (draft: Draft<Video>) => void;
const videoQueues = {
  withTypeArgument: sqs.queue<Video>("videos"),
  withSchema: sqs.queue<Video>("videos", { schema: z.object({ id: z.number() }) }),
  fromOptions: sqs.queue("videos", options),
  fromHook: sqs.queue("videos", { beforeSend }),
  createdQueue: await sqs.createQueue("videos", { beforeSend }),
  tracedQueue: sqs.queue<Video>("videos", traceSends()),
  tracedWithHook: sqs.queue("videos", traceSends({ beforeSend })),
};
expectTypeOf(videoQueues).toEqualTypeOf<Record<keyof typeof videoQueues, Queue<Video, Video>>>();
expectTypeOf(sqs.queue("any")).toEqualTypeOf<Queue<unknown, unknown>>();
expectTypeOf(sqs.queue("lines", { format: "text" })).toEqualTypeOf<Queue<string, string>>();
const numberQueue = sqs.queue("counts", { format: "text", schema: z.string().transform(Number) });
expectTypeOf(numberQueue).toEqualTypeOf<Queue<number, string>>();
