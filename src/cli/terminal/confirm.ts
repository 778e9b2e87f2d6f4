import { createInterface } from "node:readline";
import type { QueueDescription } from "../../client/description.js";
import { formatCount, formatNumber } from "../../util/format.js";
import { CommandError, UsageError } from "../errors.js";
import { printStderr } from "./output.js";

/** Prints the queue's identity and depth, then `prompt`. Throws unless the user confirms. */
export async function confirmDeletion(
  name: string,
  description: QueueDescription,
  prompt: string,
  warning = "",
): Promise<void> {
  await requireConfirmation(`${formatQueueSummary(name, description)} ${warning}`.trimEnd(), prompt);
}

/** Prints `summary`, then `prompt`. Throws unless the user confirms. */
export async function requireConfirmation(summary: string, prompt: string): Promise<void> {
  if (!process.stdin.isTTY) throw new UsageError(`${summary} Standard input is not a terminal: add --yes to confirm.`);
  printStderr(summary);
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const input = await new Promise<string | undefined>((resolve) => {
    // Ctrl-C and Ctrl-D close the interface without calling the `question` callback.
    terminal.once("close", resolve).question(`${prompt} [y/N] `, resolve);
  });
  terminal.close();
  if (input === undefined) printStderr("");
  if (!/^y(es)?$/i.test(input?.trim() ?? "")) throw new CommandError("Nothing was deleted.");
}

function formatQueueSummary(name: string, { account, region, stats }: QueueDescription): string {
  const depth = `${formatCount(stats.visible, "visible message")}, ${formatNumber(stats.inFlight)} in flight`;
  return `${name} (account ${account}, region ${region}) holds about ${depth} and ${formatNumber(stats.delayed)} delayed.`;
}
