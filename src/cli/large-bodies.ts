// The `--large-bodies` flags of `send` and `work`.
import type { Command } from "commander";
import type { LargeBodies } from "../message/large-bodies.js";
import type { Queue } from "../queue/queue.js";
import { createOptionError } from "../util/options.js";
import { CommandError } from "./errors.js";
import { parseList, parseNumber, type SharedFlags } from "./flags.js";

export interface LargeBodyFlags {
  largeBodies?: string | false;
  largeBodiesMaxBytes?: number;
  largeBodiesMaxMessageBytes?: number;
  largeBodiesDeleteAfterSuccess?: boolean;
  largeBodiesTimeoutSeconds?: number;
}

export function addLargeBodyFlags(command: Command, help: string): Command {
  return command
    .optionsGroup("Large bodies:")
    .option("--large-bodies <bucket>", help)
    .option("--large-bodies-max-bytes <n>", "the maximum body size (default: 32 MiB)", parseNumber)
    .option("--large-bodies-timeout-seconds <n>", "the timeout for each transfer (default: 60)", parseNumber);
}

/** Builds the `largeBodies` queue option from `flags`. The S3 client uses the region and profile of `queue`. */
export async function createLargeBodies(
  flags: SharedFlags & LargeBodyFlags,
  queue: Queue,
): Promise<LargeBodies | false | undefined> {
  const { largeBodies, profile, endpointUrl } = flags;
  const options = {
    maxBytes: flags.largeBodiesMaxBytes,
    maxMessageBytes: flags.largeBodiesMaxMessageBytes,
    deleteAfterSuccess: flags.largeBodiesDeleteAfterSuccess,
    timeoutSeconds: flags.largeBodiesTimeoutSeconds,
  };
  if (typeof largeBodies !== "string") {
    const unusedOption = Object.entries(options).find(([, value]) => value !== undefined)?.[0];
    if (unusedOption)
      throw createOptionError({ option: `largeBodies.${unusedOption}`, requiredOption: "largeBodies", rule: "" });
    return largeBodies;
  }
  const { S3Client } = await import("@aws-sdk/client-s3").catch((cause) => {
    if (cause.code !== "ERR_MODULE_NOT_FOUND") throw cause;
    throw new CommandError("--large-bodies needs @aws-sdk/client-s3. Install it beside sqs-crew.", { cause });
  });
  const { s3Bodies } = await import("../aws/s3.js");
  const endpoint = process.env.AWS_ENDPOINT_URL_S3 || endpointUrl;
  const client = new S3Client({
    region: async () => (await queue.queueClient.resolveTarget()).route.region,
    followRegionRedirects: true,
    profile,
    endpoint,
    // Emulators do not support virtual-hosted-style bucket URLs.
    forcePathStyle: Boolean(endpoint || process.env.AWS_ENDPOINT_URL),
  });
  const [bucket = "", ...otherBuckets] = parseList(largeBodies);
  return s3Bodies({ client, bucket, otherBuckets, ...options });
}
