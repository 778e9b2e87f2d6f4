import { Command } from "commander";
import { UsageError } from "../errors.js";
import { createSqs, formatExamples, QUEUE_HELP } from "../flags.js";
import { addSettingFlags, type SettingFlags, toQueueSettings } from "../queue-settings.js";
import { printResult } from "../terminal/output.js";

export default addSettingFlags(new Command("update-queue"), false)
  .summary("change a queue's settings")
  .description("Change the given settings of a queue. A shorter retention period deletes the older messages.")
  .argument("<queue>", QUEUE_HELP)
  .option("--no-content-based-deduplication", "FIFO: accept a repeated body")
  .option("--no-dead-letter", "remove the redrive policy, and keep the dead-letter queue")
  .addHelpText(...formatExamples("update-queue videos --visibility-seconds 120", "update-queue videos --dead-letter"))
  .action(updateQueue);

async function updateQueue(name: string, flags: SettingFlags): Promise<void> {
  const settings = toQueueSettings(flags);
  if (Object.values(settings).every((value) => value === undefined))
    throw new UsageError("Specify a setting to change, such as --visibility-seconds 120.");
  const sqs = createSqs(flags);
  const queue = sqs.queue(name);
  await sqs.updateQueue(queue, settings);
  const message = `Updated ${queue.name}. SQS can take a minute to apply the change.`;
  printResult(flags, { queue: queue.name, url: await queue.url() }, message);
}
