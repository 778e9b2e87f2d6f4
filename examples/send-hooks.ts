// Adds the same attributes to every message and logs its result, for both send and sendAll.
// Run it with: node examples/send-hooks.ts
import { randomUUID } from "node:crypto";
import { startLocalSqs } from "sqs-crew/local";

const local = await startLocalSqs();
const videos = await local.sqs.createQueue<{ id: number }>("videos", {
  beforeSend({ attributes }) {
    attributes.app = "uploader";
    attributes.version = 2;
    attributes.correlationId ??= randomUUID();
  },
  afterSend({ body }, { id, error }) {
    console.log(error ? `video ${body.id} was not sent: ${error.message}` : `video ${body.id} was sent as ${id}`);
  },
});

await videos.send({ id: 1 }, { attributes: { correlationId: "request-42" } });
await videos.sendAll([{ id: 2 }, { id: 3 }]);

for (const { text, attributes } of await videos.receive({ max: 10 })) console.log(text, JSON.stringify(attributes));
await local.close();
