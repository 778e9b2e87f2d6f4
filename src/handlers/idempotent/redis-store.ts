import { type IdempotencyStore, SERVER_KEY_PREFIX, type Swap } from "./store.js";

interface NodeRedisClient {
  eval(script: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>;
}

interface IoRedisClient {
  defineCommand: unknown;
  eval(script: string, keyCount: number, ...keysAndArguments: string[]): Promise<unknown>;
}

/** The required methods of a `redis` or `ioredis` client. */
export type RedisClient = NodeRedisClient | IoRedisClient;

// Redis runs a script as one atomic step. The empty string means no record, in the arguments and in the result.
const SWAP_SCRIPT = `
local record = redis.call("GET", KEYS[1]) or ""
if record == "" or record == ARGV[1] then
  if ARGV[2] == "" then redis.call("DEL", KEYS[1]) else redis.call("SET", KEYS[1], ARGV[2], "EX", ARGV[3]) end
end
return record`;

/** For many machines. Takes a connected client of the `redis` or `ioredis` package, which the caller closes. */
export function redisStore(client: RedisClient): IdempotencyStore {
  if (typeof client?.eval !== "function") {
    throw new TypeError('redisStore takes a client of the "redis" or "ioredis" package');
  }
  const swap: Swap = async (key, expectedRecord, nextRecord, seconds) => {
    const name = SERVER_KEY_PREFIX + key;
    const values = [expectedRecord, nextRecord ?? "", String(seconds)];
    const currentRecord = await ("defineCommand" in client
      ? client.eval(SWAP_SCRIPT, 1, name, ...values)
      : client.eval(SWAP_SCRIPT, { keys: [name], arguments: values }));
    return String(currentRecord) || undefined;
  };
  return { swap };
}
