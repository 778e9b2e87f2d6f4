import { Command } from "commander";
import { parseAddress } from "../../client/address.js";
import type { Action } from "../../client/api.js";
import { Client } from "../../client/client.js";
import { parseHostRegion } from "../../client/config/aws-hosts.js";
import { hasCode, SqsError } from "../../client/errors.js";
import { RESET_ACTION } from "../../local/actions/dispatch.js";
import { REGION } from "../../local/store/arn.js";
import { sumBy } from "../../util/collections.js";
import { formatCount } from "../../util/format.js";
import { CommandError } from "../errors.js";
import { formatExamples, QUEUE_HELP, type SharedFlags } from "../flags.js";
import { printResult } from "../terminal/output.js";

/** Error codes that the local server can return for any action. */
const LOCAL_ERROR_CODES =
  /^(InternalFailure|AccessDeniedException|InvalidSignatureException|UnrecognizedClientException)$/;

export default new Command("reset")
  .summary("empty the local server's queues immediately")
  .description("Delete all messages, even delayed and in-flight ones, from one or all queues of the local server only.")
  .argument("[queue]", `${QUEUE_HELP} (default: all)`)
  .addHelpText(...formatExamples("reset", "reset videos"))
  .action(resetQueues);

async function resetQueues(queue: string | undefined, flags: SharedFlags): Promise<void> {
  const address = queue === undefined ? undefined : parseAddress(queue);
  // The local server accepts any region, so region resolution is skipped.
  const client = new Client({ region: flags.region ?? REGION, profile: flags.profile, endpoint: flags.endpointUrl });
  const route = await client.endpointResolver.resolveRoute(address);
  const createWrongServerError = (cause?: unknown): CommandError => {
    const remediation = "Set --endpoint-url or AWS_ENDPOINT_URL to the URL of `sqs-crew local`, or use flush.";
    const message = `${route.origin} is not sqs-crew's local server, so nothing was reset. ${remediation}`;
    return new CommandError(message, { cause });
  };
  if (parseHostRegion(new URL(route.origin).hostname)) throw createWrongServerError();

  // Only the local server implements this action. A retry could delete messages sent after the first attempt.
  const target = { route, queueName: address?.name };
  const response = await client.attempt(target, RESET_ACTION as Action, { QueueName: address?.name }).catch((cause) => {
    if (address && hasCode(cause, "QueueDoesNotExist"))
      throw new CommandError(`The local server at ${route.origin} has no queue named ${address.name}.`, { cause });
    const hasResponse = cause instanceof SqsError && cause.status !== undefined;
    throw hasResponse && !LOCAL_ERROR_CODES.test(cause.code) ? createWrongServerError(cause) : cause;
  });
  const { Server, Removed } = response as { Server?: string; Removed?: Record<string, number> };
  if (Server !== "sqs-crew" || !Removed) throw createWrongServerError();

  const counts = Object.values(Removed);
  const removedCount = sumBy(counts, Number);
  const scope = address?.name ?? formatCount(counts.length, "queue");
  const summary = `Removed ${formatCount(removedCount, "message")} from ${scope}.`;
  printResult(flags, { removed: removedCount, queues: Removed }, summary);
}
