// Checks credentials, the clock and permissions, with requests that receive, send and delete nothing.
import { describeQueue } from "../../client/description.js";
import { isAccessDenied } from "../../client/errors.js";
import type { QueueClient } from "../../client/queue-client.js";
import { PERMISSION_PROBES } from "../../queue/permission-probes.js";
import { formatDuration } from "../../util/format.js";
import { formatError } from "../errors.js";
import { type Grant, PERMISSIONS } from "../iam/permissions.js";
import type { Finding } from "./finding.js";

/** The `Date` header has a resolution of 1 s, and a slow response adds to the difference. */
const MAX_CLOCK_OFFSET_MS = 30_000;

export async function checkClock(queueClient: QueueClient): Promise<Finding> {
  const check = "clock";
  let offsetMs: number | undefined;
  const onServerTime = (epochMs: number): void => {
    offsetMs = queueClient.client.clock.epochMs() - epochMs;
  };
  await describeQueue(queueClient, { onServerTime });
  if (offsetMs === undefined) return { level: "unchecked", check, message: "The server sent no Date header." };
  if (Math.abs(offsetMs) <= MAX_CLOCK_OFFSET_MS) return { level: "ok", check, message: "It agrees with SQS's." };
  const message = `It is ${formatDuration(Math.abs(offsetMs))} ${offsetMs > 0 ? "ahead of" : "behind"} SQS's, which shifts runAt and sentBefore.`;
  return { level: "warning", check, message, fix: "Synchronize it, as with chrony." };
}

/** `fix` is the advice for a denied action. The grants of "resolve" and "describe" are proven by the queues being described. */
export async function checkPermissions(source: QueueClient, grants: readonly Grant[], fix: string): Promise<Finding[]> {
  const check = "permissions";
  const untested = grants.filter(({ permission }) => permission !== "resolve" && permission !== "describe");
  const pairs = untested.flatMap(({ permission, resource }) =>
    PERMISSIONS[permission].actions.map((action) => ({ action, resource })),
  );
  const findings = pairs.map(async ({ action, resource }): Promise<Finding> => {
    const subject = `${action} on ${resource}`;
    const probe = PERMISSION_PROBES[action];
    if (!probe) return { level: "unchecked", check, message: `${subject} cannot be tested without using the queue.` };
    const error = await probe(source.resolveRelatedQueue(resource));
    if (error?.retryable) return { level: "unchecked", check, message: `${subject}: ${formatError(error)}` };
    if (isAccessDenied(error)) return { level: "error", check, message: `${subject} is denied.`, fix };
    return { level: "ok", check, message: `${subject} is allowed.` };
  });
  return Promise.all(findings);
}
