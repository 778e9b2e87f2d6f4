// The flags that `create-queue` and `update-queue` share.
import type { Command } from "commander";
import type { QueueSettings } from "../queue/settings.js";
import { addKeyValue, parseNumber, type SharedFlags } from "./flags.js";

export interface SettingFlags extends SharedFlags, Omit<QueueSettings, "tags" | "attributes"> {
  tag?: Record<string, string>;
  attribute?: Record<string, string>;
}

/** `showsDefaults` adds the values of a new queue to the help. */
export function addSettingFlags(command: Command, showsDefaults: boolean): Command {
  const formatHelp = (text: string, value: string): string => (showsDefaults ? `${text} (default: ${value})` : text);
  return command
    .option("--dead-letter [name]", "also create a dead-letter queue, by default NAME-dead")
    .option("--max-receives <n>", formatHelp("the redrive policy's maximum receive count", "10"), parseNumber)
    .option("--visibility-seconds <n>", formatHelp("the visibility timeout", "30"), parseNumber)
    .option("--retention-seconds <n>", formatHelp("the message retention period", "14 days"), parseNumber)
    .option("--delay-seconds <n>", formatHelp("the delivery delay of new messages", "0"), parseNumber)
    .option("--kms-key-id <id>", "encrypt messages with this KMS key")
    .option("--tag <name=value>", "set this tag; repeatable", addKeyValue)
    .option("--attribute <name=value>", "set any other queue attribute by its SQS name; repeatable", addKeyValue)
    .option("--content-based-deduplication", "FIFO: drop a body that was sent in the last 5 minutes");
}

export function toQueueSettings(flags: SettingFlags): QueueSettings {
  const { region, profile, endpointUrl, protocol, json, tag, attribute, ...settings } = flags;
  return { ...settings, tags: tag, attributes: attribute };
}
