import { Command } from "commander";
import { parseAddress } from "../../client/address.js";
import { createSqs, formatExamples, type SharedFlags } from "../flags.js";
import { printResult, printStderr } from "../terminal/output.js";

export default new Command("list")
  .summary("list the queues")
  .description("List the names of the queues in the region. With --json, their URLs too.")
  .argument("[prefix]", "list only the names with this prefix")
  .addHelpText(...formatExamples("list", "list videos --json"))
  .action(listQueues);

async function listQueues(prefix: string | undefined, flags: SharedFlags): Promise<void> {
  const urls = await createSqs(flags).listQueues(prefix);
  for (const url of urls.sort()) {
    const { name } = parseAddress(url);
    printResult(flags, { queue: name, url }, name);
  }
  if (urls.length === 0)
    printStderr(prefix ? `No queue's name starts with ${prefix}.` : "There are no queues in this region.");
}
