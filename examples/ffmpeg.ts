// Encodes the files that producer.ts sent, with the handler in encode.ts. Needs ffmpeg on the PATH.
// Run it with: node examples/ffmpeg.ts
import { startWorker } from "sqs-crew";
import encode from "./encode.ts";
import { videos } from "./videos.ts";

await startWorker(videos, encode, { concurrency: 2, stallSeconds: 300 })
  .on("succeeded", ({ job }) => console.log(`Encoded ${job.body.input}`))
  .stopOnSignals().done;
