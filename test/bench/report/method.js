import { readFileSync } from "node:fs";
import { availableParallelism, cpus, machine, totalmem, type } from "node:os";
import { SERVER_CPU_THRESHOLD } from "./tables.js";

const readManifest = (directory) =>
  JSON.parse(readFileSync(new URL(`${directory}/package.json`, import.meta.url), "utf8"));

/** Describes the hardware, package versions and methodology. */
export function formatMethod() {
  const peers = Object.keys(readManifest("..").dependencies).map((name) => `../node_modules/${name}`);
  const versions = ["../../..", ...peers].map(readManifest).map(({ name, version }) => `${name} ${version}`);
  const hardware = `${cpus()[0].model.trim()}, ${availableParallelism()} cores, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `- ${hardware}; ${type()} ${machine()}; Node ${process.versions.node}.
- ${versions.join(", ")}.
- The server is sqs-crew's local one, in a process of its own, and not AWS. It is reached over TLS. Unless a row says
  otherwise, it adds 10 to 40 ms to each response, bodies are 200 bytes of JSON and jobs are empty.
- Each run is a fresh process, and contenders run in round-robin order. Figures are medians; ± is half the range of the runs.
- Making the client and connecting are timed for all alike. Imports are not, except in rows that begin with "Start".
  Work ends when the server has seen the last delete; anything else, when the call returns.
- Messages and requests are counted at the server, and an incorrect count fails the run.
- sqs-crew has its defaults, apart from concurrency. Each peer has keep-alive, enough sockets and the tuning in
  brackets, and the SDK shares one TLS context. No worker may run more jobs at once than the concurrency. aws-lite checks no digests.
- The bare loop is undici and aws4 with MD5 checks and nothing else: no retries, deadlines, leases or slots.
- CPU and RSS are those of the contender's own process, without any that it starts.
- Server CPU is a share of one core. (!) marks a run above ${SERVER_CPU_THRESHOLD * 100}%, where the server may be the limit.
`;
}
