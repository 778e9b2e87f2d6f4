import { type Command, InvalidArgumentError, Option } from "commander";
import type { ProtocolName } from "../client/api.js";
import { Sqs } from "../queue/sqs.js";

export interface SharedFlags {
  region?: string;
  profile?: string;
  endpointUrl?: string;
  protocol?: ProtocolName;
  json?: boolean;
}

export const QUEUE_HELP = "the queue's name, URL or ARN";

/** Adds the global flags, which are accepted before or after the command name. */
export function addSharedFlags(program: Command): void {
  program
    .option("--region <name>", "the AWS region (default: resolved as in the AWS CLI)")
    .option("--profile <name>", "the AWS profile")
    .option("--endpoint-url <url>", "the endpoint to use instead of AWS")
    .addOption(new Option("--protocol <name>", "the wire protocol, json by default").choices(["json", "query"]))
    .option("--json", "print results as JSON, one value per line")
    .hook("preAction", (_, command) => {
      for (const [name, value] of Object.entries(program.opts())) command.setOptionValue(name, value);
    });
}

/** The library validates the range. */
export function parseNumber(text: string): number {
  if (/^-?(\d+\.?\d*|\.\d+)$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a number.");
}

/** Parses a repeatable flag. */
export function addKeyValue(text: string, pairs: Record<string, string> | undefined): Record<string, string> {
  const [, name, value = ""] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (!name) throw new InvalidArgumentError("It must have the form name=value.");
  return { ...pairs, [name]: value };
}

export function parseList(text: string): string[] {
  return text.split(",").map((item) => item.trim());
}

/** Returns the arguments for `addHelpText`. */
export function formatExamples(...lines: string[]): ["after", string] {
  return ["after", `\nExamples:\n${lines.map((line) => `  sqs-crew ${line}`).join("\n")}`];
}

export function createSqs({ region, profile, endpointUrl, protocol }: SharedFlags): Sqs {
  return new Sqs({ region, profile, endpoint: endpointUrl, protocol });
}
