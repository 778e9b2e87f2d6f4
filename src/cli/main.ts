#!/usr/bin/env node
import { createRequire } from "node:module";
import { setFlagsFromString } from "node:v8";
import { Command, CommanderError } from "commander";
import { escapeControlCharacters } from "../util/text.js";
import { COMMAND_LOADERS } from "./command-loaders.js";
import { reportError } from "./errors.js";
import { addSharedFlags, formatExamples } from "./flags.js";
import { waitForOutputFlush } from "./terminal/output.js";

const COMMANDS = new Map(COMMAND_LOADERS).set("iam-policy", () => import("./commands/iam-policy.js"));

const { version } = createRequire(import.meta.url)("../../package.json") as { version: string };
const program = new Command("sqs-crew")
  .description("Send jobs to Amazon SQS, process them, and manage their queues.")
  .version(version)
  .configureHelp({ showGlobalOptions: true })
  .configureOutput({ outputError: (text, write) => write(`sqs-crew: ${formatUsageError(text)} See --help.\n`) })
  .exitOverride()
  .addHelpText(...formatExamples("create-queue videos --dead-letter", "send videos jobs.csv", "help work"));
addSharedFlags(program);

// Node would wait at exit for V8 to optimise undici's WebAssembly parser. Not in `work`: handlers may use WebAssembly.
if (!process.argv.includes("work")) setFlagsFromString("--liftoff-only");

const loadCommand = COMMANDS.get(process.argv[2] ?? "");
const modules = await Promise.all((loadCommand ? [loadCommand] : [...COMMANDS.values()]).map((load) => load()));
for (const { default: command } of modules) program.addCommand(command.copyInheritedSettings(program));

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
  else process.exitCode = reportError(error);
}
await waitForOutputFlush();
// Exit explicitly: a handler module may have open handles, and an abandoned job may never settle.
process.exit();

function formatUsageError(commanderError: string): string {
  const message = commanderError.replace(/^error: /, "").trim();
  const line = escapeControlCharacters(message.replaceAll("\n", " "));
  const lacksSeparator =
    process.argv[2] === "work" && !process.argv.includes("--") && /^unknown option '.*'$/.test(line);
  return lacksSeparator ? `${line}. Put -- before a command that has options.` : line.replace(/[^.)]$/, "$&.");
}
