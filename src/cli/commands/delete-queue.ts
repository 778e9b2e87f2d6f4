import { Command } from "commander";
import { getDeadLetterQueueName } from "../../queue/dead-letters.js";
import { createSqs, formatExamples, QUEUE_HELP, type SharedFlags } from "../flags.js";
import { confirmDeletion } from "../terminal/confirm.js";
import { printResult } from "../terminal/output.js";

export default new Command("delete-queue")
  .summary("delete a queue and its messages")
  .description("Delete a queue and its messages. Its dead-letter queue is not deleted.")
  .argument("<queue>", QUEUE_HELP)
  .option("-y, --yes", "skip the confirmation prompt")
  .addHelpText(...formatExamples("delete-queue videos"))
  .action(deleteQueue);

async function deleteQueue(name: string, flags: SharedFlags & { yes?: boolean }): Promise<void> {
  const sqs = createSqs(flags);
  const queue = sqs.queue(name);
  const description = await queue.describe();
  if (!flags.yes) await confirmDeletion(queue.name, description, "Delete the queue and all its messages?");
  await sqs.deleteQueue(queue);
  const policy = description.redrivePolicy;
  const suffix = policy ? ` Its dead-letter queue, ${getDeadLetterQueueName(policy)}, was not deleted.` : "";
  printResult(flags, { queue: queue.name, url: description.url }, `Deleted ${queue.name}.${suffix}`);
}
