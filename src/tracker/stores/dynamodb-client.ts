import {
  BatchGetItemCommand,
  CreateTableCommand,
  DescribeTimeToLiveCommand,
  DynamoDBClient,
  QueryCommand,
  type QueryCommandInput,
  type QueryCommandOutput,
  UpdateTimeToLiveCommand,
  waitUntilTableExists,
} from "@aws-sdk/client-dynamodb";
import { sleep, systemClock } from "../../util/clock.js";
import { Semaphore } from "../../util/semaphore.js";
import { yieldToEventLoop } from "../../util/timers.js";
import { createStoreError } from "../errors.js";
import { createTableDefinition, getItemId, type Item } from "./dynamodb-table.js";

export type DynamoClient = Pick<DynamoDBClient, "send">;

/** The SDK's default number of sockets. A request's timeout starts once it has one. */
const MAX_CONCURRENT_REQUESTS = 50;
const REQUEST_TIMEOUT_MS = 10_000;
const MAX_KEYS_PER_GET = 100;
const MAX_GET_ATTEMPTS = 8;

const REMEDIATIONS: Record<string, string> = {
  ResourceNotFoundException: "Check the account and the region, or create the table with sqs-crew create-tracker.",
  ValidationException: "The table must have the keys and indexes that sqs-crew create-tracker gives it.",
  AccessDeniedException: "sqs-crew iam-policy prints the permissions that a command needs.",
};

/** Sends the requests for one table, each with a timeout and an error that names the tracker. */
export class TableClient {
  readonly #requests = new Semaphore(MAX_CONCURRENT_REQUESTS);
  #failedAtMs = Number.NEGATIVE_INFINITY;
  #lastError: unknown;
  #nextRead: { keys: Map<string, Item>; items: Promise<Map<string, Item>> } | undefined;

  constructor(
    private readonly client: DynamoClient,
    readonly table: string,
    private readonly url: string,
  ) {}

  /** `request` receives the options for the SDK's `send`. */
  send<T>(request: (client: DynamoClient, options: { abortSignal: AbortSignal }) => Promise<T>): Promise<T> {
    const queuedAtMs = systemClock.monotonicMs();
    return this.#requests.run(async () => {
      // Otherwise a long queue of requests would time out one group after another.
      if (this.#failedAtMs > queuedAtMs + REQUEST_TIMEOUT_MS / 2) throw this.#lastError;
      const abortSignal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
      return request(this.client, { abortSignal }).catch((cause) => {
        const reason = abortSignal.aborted ? `the request timed out after ${REQUEST_TIMEOUT_MS} ms` : cause;
        this.#lastError = createStoreError(this.url, reason, REMEDIATIONS[cause.name]);
        if (abortSignal.aborted) this.#failedAtMs = systemClock.monotonicMs();
        throw this.#lastError;
      });
    });
  }

  /** The reads of one tick share requests. */
  async getItem(key: Item): Promise<Item | undefined> {
    if (!this.#nextRead || this.#nextRead.keys.size === MAX_KEYS_PER_GET) {
      const keys = new Map<string, Item>();
      const items = yieldToEventLoop().then(async () => {
        this.#nextRead = undefined;
        return new Map((await this.#getBatch([...keys.values()])).map((item) => [getItemId(item), item]));
      });
      this.#nextRead = { keys, items };
    }
    this.#nextRead.keys.set(getItemId(key), key);
    return (await this.#nextRead.items).get(getItemId(key));
  }

  async *queryPages(input: Omit<QueryCommandInput, "TableName">): AsyncGenerator<QueryCommandOutput> {
    let ExclusiveStartKey: Item | undefined;
    do {
      const command = new QueryCommand({ ...input, TableName: this.table, ConsistentRead: true, ExclusiveStartKey });
      const page = await this.send((client, options) => client.send(command, options));
      yield page;
      ExclusiveStartKey = page.LastEvaluatedKey;
    } while (ExclusiveStartKey);
  }

  /** Succeeds if the table exists. */
  async createTable(): Promise<void> {
    const TableName = this.table;
    await this.send((client, options) =>
      client.send(new CreateTableCommand(createTableDefinition(TableName)), options).catch((error) => {
        if (error.name !== "ResourceInUseException") throw error;
      }),
    );
    await waitUntilTableExists(
      { client: this.client as DynamoDBClient, minDelay: 1, maxDelay: 5, maxWaitTime: 300 },
      { TableName },
    );
    const ttl = await this.send((client, options) =>
      client.send(new DescribeTimeToLiveCommand({ TableName }), options),
    );
    if (ttl.TimeToLiveDescription?.TimeToLiveStatus !== "DISABLED") return;
    const TimeToLiveSpecification = { AttributeName: "expiresAt", Enabled: true };
    await this.send((client, options) =>
      client.send(new UpdateTimeToLiveCommand({ TableName, TimeToLiveSpecification }), options),
    );
  }

  /** A throttled BatchGetItem succeeds with only some of its keys processed. */
  async #getBatch(keys: Item[]): Promise<Item[]> {
    const items: Item[] = [];
    for (let attemptCount = 0, Keys = keys; attemptCount < MAX_GET_ATTEMPTS; attemptCount++) {
      const command = new BatchGetItemCommand({ RequestItems: { [this.table]: { Keys, ConsistentRead: true } } });
      const { Responses = {}, UnprocessedKeys = {} } = await this.send((client, options) =>
        client.send(command, options),
      );
      items.push(...Object.values(Responses).flat());
      Keys = Object.values(UnprocessedKeys).flatMap((request) => request.Keys ?? []);
      if (Keys.length === 0) return items;
      await sleep(systemClock, Math.random() * 20 * 2 ** attemptCount);
    }
    throw createStoreError(this.url, "DynamoDB keeps throttling BatchGetItem");
  }
}

export interface AwsSettings {
  readonly region?: string | undefined;
  readonly profile?: string | undefined;
  readonly endpoint?: string | undefined;
}

/** The region of a table's ARN has priority. */
export function createDynamoClient(table: string, settings: AwsSettings = {}): DynamoDBClient {
  return new DynamoDBClient({ ...settings, region: /^arn:[^:]+:dynamodb:([^:]+)/.exec(table)?.[1] ?? settings.region });
}
