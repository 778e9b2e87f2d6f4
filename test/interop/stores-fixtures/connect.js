import { Redis } from "ioredis";
import { MemcacheClient } from "memcache-client";
import { createClient } from "redis";
import { fileStore, memcachedStore, redisStore } from "../../../dist/index.js";

const doNothing = () => {};

/** Maps each kind of store to a function that takes its directory or port, and returns { store, client, close }. */
export const connect = {
  files: async (directory) => ({ store: fileStore(directory), close: doNothing }),
  async redis(port) {
    const client = await createClient({ url: `redis://127.0.0.1:${port}` })
      .on("error", doNothing)
      .connect();
    return { store: redisStore(client), client, close: () => client.destroy() };
  },
  async ioredis(port) {
    const client = new Redis(Number(port), "127.0.0.1").on("error", doNothing);
    return { store: redisStore(client), client, close: () => client.disconnect() };
  },
  async memcached(port) {
    const client = new MemcacheClient({ server: `127.0.0.1:${port}`, noDelay: true });
    return { store: memcachedStore(client), client, close: () => client.shutdown() };
  },
};
