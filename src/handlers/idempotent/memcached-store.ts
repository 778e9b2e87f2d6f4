import { type IdempotencyStore, SERVER_KEY_PREFIX, type Swap } from "./store.js";

/** The required methods of a `memcache-client` client. A conflicting write rejects with the server's response as its message. */
export interface MemcachedClient {
  gets(key: string): Promise<{ value: unknown; casUniq: string | number } | undefined>;
  add(key: string, value: string, options: { lifetime: number }): Promise<unknown>;
  cas(key: string, value: string, options: { lifetime: number; casUniq: string | number }): Promise<unknown>;
}

/** Memcached reads a longer lifetime as a Unix time. */
const MAX_RELATIVE_SECONDS = 30 * 86_400;
/** A delete cannot check the owner, but a `cas` with this lifetime can. */
const EXPIRED = -1;
const CONFLICT_RESPONSES = ["NOT_STORED", "EXISTS", "NOT_FOUND"];
const MAX_ATTEMPTS = 10;

/** For many machines. Takes a client of the `memcache-client` package, which the caller closes. */
export function memcachedStore(client: MemcachedClient): IdempotencyStore {
  if (typeof client?.cas !== "function") {
    throw new TypeError('memcachedStore takes a client of the "memcache-client" package');
  }
  const swap: Swap = async (key, expectedRecord, nextRecord, seconds) => {
    const name = SERVER_KEY_PREFIX + key;
    const lifetime = nextRecord === undefined ? EXPIRED : computeLifetime(seconds);
    // `add` and `cas` write only if the key has not changed since it was read.
    for (let attemptCount = 0; attemptCount < MAX_ATTEMPTS; attemptCount++) {
      // Most claims find their key free, and so need no read.
      const item = attemptCount === 0 && nextRecord === expectedRecord ? undefined : await client.gets(name);
      if (item) {
        if (String(item.value) !== expectedRecord) return String(item.value);
        if (await isStored(client.cas(name, nextRecord ?? expectedRecord, { lifetime, casUniq: item.casUniq })))
          return expectedRecord;
      } else if (nextRecord === undefined || (await isStored(client.add(name, nextRecord, { lifetime })))) {
        return undefined;
      }
    }
    throw new Error(`Memcached rejected ${MAX_ATTEMPTS} writes in a row; it must not be started with --disable-cas`);
  };
  return { swap };
}

function computeLifetime(seconds: number): number {
  // Its clock ticks once a second, so an item may expire up to a second early.
  const paddedSeconds = seconds + 1;
  return paddedSeconds > MAX_RELATIVE_SECONDS ? Math.ceil(Date.now() / 1000) + paddedSeconds : paddedSeconds;
}

async function isStored(write: Promise<unknown>): Promise<boolean> {
  try {
    await write;
    return true;
  } catch (error) {
    if (error instanceof Error && CONFLICT_RESPONSES.includes(error.message)) return false;
    throw error;
  }
}
