import { Argument, Command } from "commander";
import { COMMAND_LOADERS, type CommandLoader } from "../command-loaders.js";
import { UsageError } from "../errors.js";
import { createSqs, formatExamples, type SharedFlags } from "../flags.js";
import { findGrants, type GrantFlags, POLICY_COMMANDS } from "../iam/grants.js";
import { createPolicy } from "../iam/permissions.js";
import { printResult } from "../terminal/output.js";

export default new Command("iam-policy")
  .summary("print the least IAM policy for a command")
  .description(
    "Print the least IAM policy for a command and its flags. It reads the settings of the queues, which must exist.",
  )
  .addArgument(new Argument("<command>", "the command to allow").choices(POLICY_COMMANDS))
  .argument("[arguments...]", "its queue and its flags")
  .option("--dynamodb-table <name>", "for work: the table of the handler's dynamoStore")
  .option("--on-complete <queue>", "with a tracker: the queue that gets the onComplete message of a job set")
  .option("--bucket-kms-key <key>", "with --large-bodies: the ID, ARN or alias of the bucket's KMS key")
  .option("--auto-scaling-group <name>", "for work --ec2: the only group to allow")
  .allowUnknownOption()
  .addHelpText(...formatExamples("iam-policy work videos --dead-letter --ec2", "iam-policy send videos"))
  .action(printPolicy);

async function printPolicy(
  name: string,
  args: string[],
  flags: SharedFlags & GrantFlags,
  self: Command,
): Promise<void> {
  const { default: command } = await (COMMAND_LOADERS.get(name) as CommandLoader)();
  // The program after -- has options of its own.
  const separatorIndex = process.argv.indexOf("--");
  const programLength = separatorIndex < 0 ? 0 : process.argv.length - separatorIndex - 1;
  const { operands, unknown } = command
    .copyInheritedSettings(self)
    .parseOptions(args.slice(0, args.length - programLength));
  if (unknown.length > 0) throw new UsageError(`${name} has no option ${unknown[0]}. See help ${name}.`);
  const allFlags = { tracker: process.env.SQS_CREW_TRACKER, ...flags, ...command.opts() };
  if (allFlags.bucketKmsKey && !allFlags.largeBodies) throw new UsageError("--bucket-kms-key needs --large-bodies.");
  const policy = createPolicy(await findGrants(createSqs(flags), name, operands[0], allFlags));
  printResult(flags, policy, ...JSON.stringify(policy, null, 2).split("\n"));
}
