// The layout of a tracker's DynamoDB table, which is a stored format.

import { crc32 } from "node:zlib";
import type { AttributeValue, CreateTableCommandInput } from "@aws-sdk/client-dynamodb";
import type { StoredRecord } from "./store.js";

export type Item = Record<string, AttributeValue>;

/** A collection is spread over this many partitions, by a hash of the key. */
export const SHARD_COUNT = 16;
/** A collection's counts are the sums over this many items, each in a partition of its own. */
export const COUNTER_COUNT = 8;
// Local indexes, because only they allow consistent reads.
export const POSITION_INDEX = "byPosition";
export const STATUS_INDEX = "byStatus";
const MAX_INDEX_DIGITS = 16;

export function createTableDefinition(TableName: string): CreateTableCommandInput {
  const createKeySchema = (sortKey: string): CreateTableCommandInput["KeySchema"] => [
    { AttributeName: "pk", KeyType: "HASH" },
    { AttributeName: sortKey, KeyType: "RANGE" },
  ];
  const indexes = { [POSITION_INDEX]: "pos", [STATUS_INDEX]: "statusPos" };
  return {
    TableName,
    BillingMode: "PAY_PER_REQUEST",
    AttributeDefinitions: ["pk", "sk", "pos", "statusPos"].map((AttributeName) => ({
      AttributeName,
      AttributeType: "S",
    })),
    KeySchema: createKeySchema("sk"),
    LocalSecondaryIndexes: Object.entries(indexes).map(([IndexName, sortKey]) => ({
      IndexName,
      KeySchema: createKeySchema(sortKey),
      Projection: { ProjectionType: "KEYS_ONLY" },
    })),
  };
}

export function getPartition(collection: string, shardIndex: number): AttributeValue {
  return { S: `${collection}#${shardIndex}` };
}

export function getItemKey(collection: string, key: string): Item {
  return { pk: getPartition(collection, crc32(key) % SHARD_COUNT), sk: { S: key } };
}

export function getItemId({ pk, sk }: Item): string {
  return `${pk?.S} ${sk?.S}`;
}

export function getCounterKey(collection: string, counterIndex: number): Item {
  return { pk: getPartition(`counts/${collection}`, counterIndex), sk: { S: "counts" } };
}

/** "running" is indexed as "pending", and "succeeded" not at all, so that a successful job costs the fewest index writes. */
export function getIndexedStatus(status: string): string | undefined {
  if (status === "succeeded") return undefined;
  return status === "running" ? "pending" : status;
}

/** Pads `index`, so that text order is numeric order. */
export function formatPosition(index: number): string {
  return String(index).padStart(MAX_INDEX_DIGITS, "0");
}

/** `writeId` identifies this version of the item, for the condition of the next write. */
export function toItem(collection: string, record: StoredRecord, writeId: string): Item {
  const [position, status] = [formatPosition(record.index), getIndexedStatus(record.status)];
  return {
    ...getItemKey(collection, record.key),
    pos: { S: position },
    ...(status && { statusPos: { S: `${status}#${position}` } }),
    writeId: { S: writeId },
    expiresAt: toTtl(record.expiresAt),
    data: { S: JSON.stringify(record) },
  };
}

export function toTtl(epochMs: number): AttributeValue {
  return { N: String(Math.ceil(epochMs / 1000)) };
}

export function parseItem<R>(item: Item | undefined): R | undefined {
  return item && JSON.parse(item.data?.S as string);
}
