// Uses each feature that loads lazily or spawns a process, and prints the results as JSON.
import { once } from "node:events";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { command, isolated, monitor, Sqs, SqsError, startWorker } from "sqs-crew";
import { startLocalSqs } from "sqs-crew/local";
import { traceJobs } from "sqs-crew/otel";

async function main(): Promise<void> {
  const local = await startLocalSqs();
  const queue = await local.sqs.createQueue<number>("jobs");
  // @ts-expect-error: the bodies are numbers
  const _invalidBody: Parameters<typeof queue.send>[0] = "1";

  await queue.sendAll([1, 2, 3]);
  const bodies: number[] = [];
  const handler = traceJobs<number>(({ body }) => void bodies.push(body));
  const worker = startWorker(queue, handler, { stopAfter: { jobs: 3 } });
  const server = createServer(monitor(worker)).listen(0, "127.0.0.1");
  await Promise.all([worker.done, once(server, "listening")]);
  const metrics = await (await fetch(`http://127.0.0.1:${(server.address() as AddressInfo).port}/metrics`)).text();
  server.close();
  server.closeAllConnections();

  await queue.send(4);
  await startWorker(queue, command(["sh", "-c", "cat >body.txt"]), { stopAfter: { jobs: 1 } }).done;

  await queue.send(5);
  // A profile's keys are read by the AWS SDK's credential chain.
  writeFileSync("credentials", "[app]\naws_access_key_id = dummy\naws_secret_access_key = dummy\n");
  process.env.AWS_SHARED_CREDENTIALS_FILE = "credentials";
  const queryClient = new Sqs({ endpoint: local.endpoint, protocol: "query", profile: "app" });
  const [peekedMessage] = await queryClient.queue("jobs").peek();
  const isSqsError = await local.sqs
    .queue("missing")
    .send(1)
    .catch((error) => error instanceof SqsError);

  let startCount = 0;
  const isolatedWorker = startWorker(queue, isolated("handler.js"), { stopAfter: { jobs: 1 } });
  isolatedWorker.on("started", () => startCount++);
  const outcome = await isolatedWorker.done.then(
    () => readAndRemove("isolated.txt"),
    (error) => `${error.name} after ${startCount} start: ${error.message}`,
  );
  await local.close();

  const result = {
    bodies: bodies.sort(),
    query: peekedMessage?.body,
    metrics: metrics.includes("# TYPE"),
    missing: isSqsError,
  };
  console.log(JSON.stringify({ ...result, command: readAndRemove("body.txt"), isolated: outcome }));
}

/** Removes `file`, so that a later run cannot pass on stale output. */
function readAndRemove(file: string): string {
  const text = readFileSync(file, "utf8");
  rmSync(file);
  return text;
}

void main();
