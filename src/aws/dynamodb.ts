import {
  type AttributeValue,
  DeleteItemCommand,
  type DynamoDBClient,
  UpdateItemCommand,
} from "@aws-sdk/client-dynamodb";
import { type IdempotencyStore, SERVER_KEY_PREFIX, SWAP_TIMEOUT_MS, type Swap } from "../handlers/idempotent/store.js";
import { FatalError } from "../job/errors.js";
import { type Clock, systemClock } from "../util/clock.js";
import { assertKnownKeys, createOptionError } from "../util/options.js";
import { getErrorMessage } from "../util/text.js";
import { assertDynamoClient } from "./client.js";

export interface DynamoStoreOptions {
  /** A client of `@aws-sdk/client-dynamodb`, which you close yourself. */
  client: Pick<DynamoDBClient, "send">;
  /** The name or ARN of a table whose only key is the string `id`. */
  table: string;
  clock?: Clock;
}

type Item = Record<string, AttributeValue>;

// An expired item stays in the table for days, until DynamoDB deletes it.
const IS_FREE = "attribute_not_exists(id) OR expiresAt <= :now";
const IS_OWNED = "#record = :expected";
// The SDK retries by itself, so an old renewal can arrive after a newer one. It must not shorten the claim.
const EXTENDS_OWNED = `(${IS_OWNED} AND expiresAt <= :expiresAt)`;

/** The remediation for each non-retryable error. */
const REMEDIATIONS: Record<string, string> = {
  ResourceNotFoundException: "It must exist and be active, in the client's account and region",
  ValidationException: 'It must have a valid name, a partition key "id" of type String, and no sort key',
  AccessDeniedException: "The client needs dynamodb:UpdateItem and dynamodb:DeleteItem on it",
};

/** For many machines, with no server to run. Each call is one conditional write. */
export function dynamoStore(options: DynamoStoreOptions): IdempotencyStore {
  assertKnownKeys("dynamoStore option", options, ["client", "table", "clock"]);
  const { client, table, clock = systemClock } = options;
  assertDynamoClient("client", client);
  if (typeof table !== "string" || !table) {
    throw createOptionError({ option: "table", rule: "must be the name or ARN of a DynamoDB table" }, TypeError);
  }

  const swap: Swap = async (key, expectedRecord, nextRecord, seconds) => {
    const nowSeconds = clock.epochMs() / 1000;
    const conditionalWrite = {
      TableName: table,
      Key: { id: { S: SERVER_KEY_PREFIX + key } },
      ConditionExpression: `${IS_FREE} OR ${nextRecord === expectedRecord ? EXTENDS_OWNED : IS_OWNED}`,
      ExpressionAttributeNames: { "#record": "record" },
      ExpressionAttributeValues: { ":expected": { S: expectedRecord }, ":now": { N: String(nowSeconds) } },
      ReturnValues: "ALL_OLD",
      ReturnValuesOnConditionCheckFailure: "ALL_OLD",
    } as const;
    // The SDK has no default timeout, and each request that hangs would keep one of its 50 sockets.
    const sendOptions = { abortSignal: AbortSignal.timeout(SWAP_TIMEOUT_MS) };
    try {
      if (nextRecord === undefined) {
        return getUnexpiredRecord(await client.send(new DeleteItemCommand(conditionalWrite), sendOptions), nowSeconds);
      }
      // Not PutItem, which a table keyed on `record` or `expiresAt` would accept, so that every claim would succeed.
      const update = new UpdateItemCommand({
        ...conditionalWrite,
        UpdateExpression: "SET #record = :next, expiresAt = :expiresAt",
        ExpressionAttributeValues: {
          ...conditionalWrite.ExpressionAttributeValues,
          ":next": { S: nextRecord },
          ":expiresAt": { N: String(Math.ceil(nowSeconds + seconds)) },
        },
      });
      return getUnexpiredRecord(await client.send(update, sendOptions), nowSeconds);
    } catch (error) {
      return getConflictingRecord(error as Error, table);
    }
  };
  return { swap };
}

function getUnexpiredRecord({ Attributes: item }: { Attributes?: Item }, nowSeconds: number): string | undefined {
  return Number(item?.expiresAt?.N) <= nowSeconds ? undefined : item?.record?.S;
}

/** The record that made a write's condition fail. Throws for any other error. */
function getConflictingRecord(error: Error & { Item?: Item }, table: string): string {
  const prefix = `Cannot use the DynamoDB table ${JSON.stringify(table)} as an idempotency store`;
  if (error.name === "ConditionalCheckFailedException") {
    const record = error.Item?.record?.S;
    if (record) return record;
    // Returning undefined would grant a claim that DynamoDB rejected.
    throw new Error(
      `${prefix}: it rejected a write and returned no record. ` +
        "Another program wrote the item, or the server lacks ReturnValuesOnConditionCheckFailure.",
    );
  }
  // The later lines of a signature error quote the request, with its session token.
  const [reason] = getErrorMessage(error).split("\n");
  const remediation = REMEDIATIONS[error.name];
  if (remediation) throw new FatalError(`${prefix}. ${remediation}. DynamoDB's error: ${reason}`, { cause: error });
  throw new Error(`${prefix}: ${reason}`);
}
