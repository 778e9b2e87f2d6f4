import { Command, InvalidArgumentError } from "commander";
import type { InitialQueue } from "../../local/initial-queues.js";
import type { LocalSqsOptions } from "../../local/options.js";
import { startServer } from "../../local/server.js";
import { REGION } from "../../local/store/arn.js";
import { onStopSignals } from "../../util/signals.js";
import { createSystemError, toListenError } from "../errors.js";
import { formatExamples, parseNumber, type SharedFlags } from "../flags.js";
import { printResult, printStderr } from "../terminal/output.js";

interface Flags extends SharedFlags, LocalSqsOptions {
  allowHost?: string[];
  queue?: InitialQueue[];
}

export default new Command("local")
  .summary("run an SQS server for development and tests")
  .description("Run an SQS server for development and tests: by default on loopback, with its queues in memory.")
  .option("--port <n>", "the port to listen on; 0 selects a free port", parseNumber, 9324)
  .option("--host <address>", "the address to listen on; 0.0.0.0 accepts remote connections (default: 127.0.0.1)")
  .option("--allow-host <name>", "an allowed host name, such as the container's name; repeatable", addHosts)
  .option("--queue <name[:dead[:receives]]>", "create this queue, and its dead-letter queue; repeatable", addQueues)
  .option("--data-dir <directory>", "persist queues and messages in this directory")
  .option("--realistic", "simulate SQS's partial and false empty responses, stale counts and latency")
  .option("--latency-ms <n>", "the delay before each response", parseNumber)
  .option("--faults <fraction>", "the fraction of requests, 0 to 1, that get an injected fault", parseNumber)
  .option("--seed <n>", "the random seed, for reproducible faults", parseNumber)
  .addHelpText(
    ...formatExamples(
      "local --realistic",
      "local --queue emails --queue videos:videos-dead:5 --data-dir .sqs",
      "local --host 0.0.0.0 --allow-host sqs",
      "local --port 0 --latency-ms 20 --faults 0.05",
    ),
  )
  .action(runLocalServer);

async function runLocalServer(flags: Flags): Promise<void> {
  const { port, host, allowHost: allowHosts, queue: queues, dataDir, realistic, latencyMs, faults, seed } = flags;
  const options = { port, host, allowHosts, queues, dataDir, realistic, latencyMs, faults, seed };
  const { endpoint, close } = await startServer(options).catch((cause) => {
    if (cause.syscall === "getaddrinfo" || cause.code === "EADDRNOTAVAIL")
      throw createSystemError(`listen on ${host}`, cause, "Choose another with --host.");
    throw toListenError(cause, port);
  });
  const stopped = new Promise<void>((resolve) => onStopSignals(resolve, resolve));

  const keys = { AWS_ACCESS_KEY_ID: "local", AWS_SECRET_ACCESS_KEY: "local" };
  const env = { AWS_ENDPOINT_URL: endpoint, AWS_REGION: REGION, ...keys };
  if (!flags.json) printStderr(`Local SQS runs at ${endpoint} until Ctrl-C. To use it, paste this into another shell:`);
  printResult(flags, { endpoint, env }, ...Object.entries(env).map(([name, value]) => `export ${name}=${value}`));
  await stopped;
  await close();
}

function addHosts(text: string, previous: string[] = []): string[] {
  return [...previous, ...text.split(",")];
}

function addQueues(text: string, previous: InitialQueue[] = []): InitialQueue[] {
  const queues = text.split(",").map((queue) => {
    const [, name, deadLetter, receives] = /^([^:]+)(?::([^:]+)(?::([1-9]\d{0,2}|1000))?)?$/.exec(queue) ?? [];
    if (name) return { name, deadLetter, maxReceives: receives ? Number(receives) : undefined };
    throw new InvalidArgumentError("It must be NAME[:DEAD_NAME[:RECEIVES]], with RECEIVES from 1 to 1000.");
  });
  return [...previous, ...queues];
}
