// Keeps ECS from choosing this task for scale-in while it has jobs. It needs ECS_AGENT_URI, which ECS sets.
// It is tested against a stub of the agent, and has not been run on AWS.
// Run it with: node examples/ecs-protection.ts
import { setTimeout as sleep } from "node:timers/promises";
import { type Job, startWorker } from "sqs-crew";
import { type VideoJob, videos } from "./videos.ts";

const agentUri = process.env.ECS_AGENT_URI;
if (!agentUri) throw new Error("ECS_AGENT_URI is not set, so this is not an ECS task.");

const RENEW_INTERVAL_MS = Number(process.env.RENEW_SECONDS ?? 60) * 1000;
/** Short, so that protection expires soon if the request to disable it fails. */
const EXPIRES_IN_MINUTES = 10;

async function putProtectionState(isProtected: boolean): Promise<void> {
  const response = await fetch(`${agentUri}/task-protection/v1/state`, {
    method: "PUT",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({
      ProtectionEnabled: isProtected,
      ...(isProtected && { ExpiresInMinutes: EXPIRES_IN_MINUTES }),
    }),
    signal: AbortSignal.timeout(10_000),
  });
  // The agent reports errors in the response body, as `failure` or `error`.
  const result = (await response.json()) as { protection?: unknown };
  if (!result.protection)
    throw new Error(`The agent rejected ProtectionEnabled=${isProtected}: ${JSON.stringify(result)}`);
}

let lastRequest = Promise.resolve();
let renewalTimer: NodeJS.Timeout | undefined;

// Serializes the requests, so that a slow "idle" request cannot complete after the next "busy" request.
function setProtection(isProtected: boolean): void {
  lastRequest = lastRequest
    .then(() => putProtectionState(isProtected))
    .catch((error) => console.error(`Task protection: ${error.message}`));
  clearTimeout(renewalTimer);
  if (isProtected) renewalTimer = setTimeout(setProtection, RENEW_INTERVAL_MS, true);
}

async function encode({ body, signal }: Job<VideoJob>): Promise<void> {
  await sleep(500, undefined, { signal });
  console.log(`Encoded ${body.input}.`);
}

const worker = startWorker(videos, encode).stopOnSignals();
worker.on("busy", () => setProtection(true)).on("idle", () => setProtection(false));

await worker.done;
await lastRequest;
