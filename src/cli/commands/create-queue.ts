import { Command } from "commander";
import { applyFifoSuffix } from "../../queue/create.js";
import { getDeadLetterQueueName } from "../../queue/dead-letters.js";
import { formatCount } from "../../util/format.js";
import { createSqs, formatExamples } from "../flags.js";
import { addSettingFlags, type SettingFlags, toQueueSettings } from "../queue-settings.js";
import { printResult, printStderr } from "../terminal/output.js";

export default addSettingFlags(new Command("create-queue"), true)
  .summary("create a queue, and optionally a dead-letter queue")
  .description("Create a queue and print its URL. An existing queue with the same settings is not an error.")
  .argument("<name>", "a name that ends in .fifo creates a FIFO queue")
  .option("--fifo", "create a FIFO queue, adding .fifo to the names")
  .addHelpText(...formatExamples("create-queue videos --dead-letter --max-receives 5", "create-queue orders.fifo"))
  .action(createQueue);

async function createQueue(name: string, { fifo, ...flags }: SettingFlags & { fifo?: boolean }): Promise<void> {
  const deadLetter = typeof flags.deadLetter === "string" ? applyFifoSuffix(flags.deadLetter, fifo) : flags.deadLetter;
  const settings = toQueueSettings({ ...flags, deadLetter });
  const queue = await createSqs(flags).createQueue(applyFifoSuffix(name, fifo), settings);
  const url = await queue.url();
  const policy = deadLetter ? (await queue.describe()).redrivePolicy : undefined;
  const deadLetterName = policy && getDeadLetterQueueName(policy);
  printResult(flags, { queue: queue.name, url, deadLetter: deadLetterName, maxReceives: policy?.maxReceives }, url);
  if (policy && !flags.json)
    printStderr(`A message moves to ${deadLetterName} after ${formatCount(policy.maxReceives, "receive")}.`);
}
