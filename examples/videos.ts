// The queue that producer.ts, worker.ts, flush.ts and ffmpeg.ts share, and the client of pipeline.ts.
// To try them, start a server first:
//   npx sqs-crew local
import { Sqs } from "sqs-crew";

export interface VideoJob {
  input: string;
  height: number;
}

// On AWS, `new Sqs()` is enough: it finds the region and the credentials as the AWS SDK does.
export const sqs = new Sqs({
  endpoint: process.env.AWS_ENDPOINT_URL ?? "http://127.0.0.1:9324",
  region: "us-east-1",
  credentials: { accessKeyId: "local", secretAccessKey: "local" },
});

export const videos = await sqs.createQueue<VideoJob>("videos", { deadLetter: true });
