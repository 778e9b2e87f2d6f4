// The web page imports this module, so it must not depend on Node.
import { formatCount } from "../../util/format.js";
import type { SourceCount } from "./sources.js";

/** The messages that a call skipped or could not receive. */
export interface Coverage {
  /** SQS's count minus the messages scanned: in flight, delayed, past `max`, blocked in a FIFO group, or count lag. */
  remaining: number;
  /** With a `filter`: the number of messages that were scanned and not selected. */
  skipped?: number | undefined;
  /** The FIFO groups, if any, in which a retained message blocks the later ones. */
  blockedGroups?: string[] | undefined;
  /** The number of polls, if any, without a response. Their messages are visible again after 60 s. */
  lostReplies?: number | undefined;
  /** Set if the call stopped near SQS's limit on messages in flight. */
  truncated?: true | undefined;
  /** The number of messages, if any, that used their last receive and could not be requeued. SQS will dead-letter them. */
  exhausted?: number | undefined;
  /** The number of messages, if any, whose release failed. They stay invisible until their visibility timeout expires. */
  unreleased?: number | undefined;
}

export interface ScanResult extends Coverage {
  /** If the call took any dead letters: all that it took, counted by source queue. */
  sources?: SourceCount[] | undefined;
}

const MAX_LISTED_GROUPS = 5;

/** Returns one sentence for each reason why the scan may have missed messages. The one for `remaining` is last. */
export function formatCoverage({ remaining, blockedGroups: groups, lostReplies, truncated }: Coverage): string[] {
  const groupIds = groups?.slice(0, MAX_LISTED_GROUPS).concat(groups.length > MAX_LISTED_GROUPS ? "…" : []);
  return [
    groups &&
      `A retained message blocks the rest of its FIFO group, so there may be more in ${formatCount(groups.length, "group")}: ${groupIds?.join(", ")}`,
    lostReplies &&
      `${formatCount(lostReplies, "poll")} got no response, so some messages may be invisible. Retry in 60 s.`,
    truncated && "The scan stopped near SQS's limit of about 120,000 messages in flight.",
    remaining > 0 &&
      `SQS still counts ${formatCount(remaining, "message")}: in flight, delayed, blocked in a FIFO group, or already deleted, since its counts lag by up to 60 s.`,
  ].filter((sentence) => typeof sentence === "string");
}

export function formatInterruptedPurge(queueName: string): string {
  return `A purge that has started cannot be cancelled, so send nothing to ${queueName} for 60 s.`;
}
