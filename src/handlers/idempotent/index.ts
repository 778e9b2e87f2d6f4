export { fileStore } from "./file-store.js";
export { type IdempotentOptions, idempotent } from "./idempotent.js";
export type { IdempotencyKey } from "./key.js";
export { type MemcachedClient, memcachedStore } from "./memcached-store.js";
export { memoryStore } from "./memory-store.js";
export { type RedisClient, redisStore } from "./redis-store.js";
export type { IdempotencyStore } from "./store.js";
