// The flag `--tracker`, for every command that uses job sets.
import { Option } from "commander";
import type { Sqs } from "../../queue/sqs.js";
import type { Tracker } from "../../tracker/tracker.js";
import { UsageError } from "../errors.js";
import { createSqs, type SharedFlags } from "../flags.js";

export interface TrackerFlags extends SharedFlags {
  tracker?: string;
}

export const JOB_SET_HELP = "the name of the job set";

export function createTrackerOption(): Option {
  return new Option("--tracker <url>", "where job sets are recorded: sqlite:FILE or dynamodb:TABLE").env(
    "SQS_CREW_TRACKER",
  );
}

/** Without `create`, a mistyped file name is an error, and not an empty tracker. */
export async function openFlagTracker(
  flags: TrackerFlags,
  { create, sqs }: { create?: boolean; sqs?: Sqs } = { create: false },
): Promise<Tracker> {
  const { tracker, region, profile, endpointUrl } = flags;
  if (!tracker)
    throw new UsageError(
      "Job sets need a tracker. Add --tracker sqlite:FILE or --tracker dynamodb:TABLE, or set SQS_CREW_TRACKER.",
    );
  const { openTracker } = await import("../../tracker/open.js");
  const aws = { region, profile, endpoint: process.env.AWS_ENDPOINT_URL_DYNAMODB || endpointUrl };
  return openTracker(tracker, { create, aws, sqs: sqs ?? createSqs(flags) });
}

/** For a command that also works without a tracker. */
export async function openOptionalTracker(
  flags: TrackerFlags,
  options: { create?: boolean; sqs: Sqs },
): Promise<Tracker | undefined> {
  return flags.tracker ? openFlagTracker(flags, options) : undefined;
}
