import { randomBytes } from "node:crypto";
import { assertDynamoClient } from "../aws/client.js";
import type { Sqs } from "../queue/sqs.js";
import { type Clock, systemClock } from "../util/clock.js";
import { assertKnownKeys, validateBoolean, validateNumber } from "../util/options.js";
import { createStoreError } from "./errors.js";
import type { MetadataRecord } from "./records.js";
import { Repository } from "./repository.js";
import type { AwsSettings, DynamoClient } from "./stores/dynamodb-client.js";
import { FORMAT_VERSION, METADATA, type TrackerStore } from "./stores/store.js";
import { Tracker } from "./tracker.js";
import { parseTrackerUrl } from "./url.js";

export interface TrackerOptions {
  /** Reads the counts of a set's queues and sends its `onComplete`. Default: the client of this process's first send or worker, or else `new Sqs()`. */
  sqs?: Sqs | undefined;
  /** A `DynamoDBClient`, which you close yourself. Default: one with the environment's settings. */
  dynamoClient?: { send(...args: never[]): unknown } | undefined;
  /** Whether to create the file or the table if it does not exist. Default: true for SQLite, and false for DynamoDB. */
  create?: boolean | undefined;
  /** A record is kept for at least this long after its last change. Default 30. */
  retentionDays?: number | undefined;
  clock?: Clock | undefined;
  /** @internal The command line's flags. */
  aws?: AwsSettings;
}

const DAY_MS = 86_400_000;
/** A record must outlive its message, which SQS keeps for up to 14 days. */
const MIN_RETENTION_DAYS = 15;

/** Opens the tracker at `trackerUrl`: "sqlite:FILE" for the processes of one machine, or "dynamodb:TABLE" for a fleet. */
export async function openTracker(trackerUrl: string, options: TrackerOptions = {}): Promise<Tracker> {
  assertKnownKeys("openTracker option", options, ["sqs", "dynamoClient", "create", "retentionDays", "clock", "aws"]);
  const { sqs, retentionDays = 30, clock = systemClock } = options;
  const retentionMs = validateNumber("retentionDays", retentionDays, MIN_RETENTION_DAYS, 3650) * DAY_MS;
  const { scheme, location } = parseTrackerUrl(trackerUrl);
  const url = `${scheme}:${location}`;
  const store = await openStore(scheme, location, options);
  try {
    const trackerId = await loadTrackerId(store, url);
    await store.deleteExpired(clock.epochMs());
    return new Tracker(new Repository(store, { url, trackerId, clock, retentionMs, sqsClient: sqs?.client }));
  } catch (error) {
    await store.close();
    throw error;
  }
}

async function openStore(scheme: string, location: string, options: TrackerOptions): Promise<TrackerStore> {
  const { dynamoClient, create, aws } = options;
  const url = `${scheme}:${location}`;
  const canCreate = validateBoolean("create", create ?? scheme === "sqlite");
  if (scheme === "sqlite") return (await import("./stores/sqlite.js")).SqliteStore.open(url, location, canCreate);
  if (dynamoClient) assertDynamoClient("dynamoClient", dynamoClient);
  const { DynamoStore } = await import("./stores/dynamodb.js").catch((cause) => {
    if (!cause.code?.endsWith("MODULE_NOT_FOUND")) throw cause;
    throw createStoreError(url, "it needs @aws-sdk/client-dynamodb", "Install that beside sqs-crew.");
  });
  return DynamoStore.open(url, location, { client: dynamoClient as DynamoClient | undefined, aws, canCreate });
}

/** The ID is in every tracked message, because one store can have several URLs, and one URL can name several stores. */
async function loadTrackerId(store: TrackerStore, url: string): Promise<string> {
  const initial = {
    key: "tracker",
    status: "active",
    index: 0,
    // DynamoDB's TTL needs a time, and this one is in the year 2255.
    expiresAt: 9e12,
    version: FORMAT_VERSION,
    trackerId: randomBytes(9).toString("base64url"),
  };
  const [stored] = await store.get<MetadataRecord>(METADATA, [initial.key]);
  const metadata =
    stored ?? (await store.update<MetadataRecord>(METADATA, initial.key, (current) => current ?? initial));
  if (metadata?.version === FORMAT_VERSION) return metadata.trackerId;
  throw createStoreError(url, `it has the format version ${metadata?.version}`, "Upgrade sqs-crew to open it.");
}
