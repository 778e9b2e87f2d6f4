// An application that uses only what docs/monitoring.md describes.
import { PermanentError, Sqs, startWorker } from "sqs-crew";
import { traceJobs, traceSends } from "sqs-crew/otel";

export function createVideoService({ queue, encoderUrl, logger, ...clientOptions }) {
  const sqs = new Sqs({ logger, ...clientOptions });
  const videos = sqs.queue(queue, traceSends());
  const encode = traceJobs(async ({ body }) => {
    const url = `${encoderUrl}/encode/${body.id}?X-Amz-Signature=0123abcd`;
    const response = await fetch(url, { method: "PUT" });
    await response.arrayBuffer();
    if (!response.ok) throw new PermanentError(`${url} returned ${response.status}`);
  });
  return {
    upload: (id) => videos.send({ id }),
    runJobs: (jobs) => startWorker(videos, encode, { stopAfter: { jobs } }).done,
    [Symbol.asyncDispose]: () => sqs.close(),
  };
}
