/** Keeps one short record for each key, for a limited time. */
export interface IdempotencyStore {
  /**
   * In one atomic step: if `key` has no record, or has `expectedRecord`, set it to `nextRecord` for `seconds`
   * (or delete it, if `nextRecord` is undefined). Either way, resolve to the record that it had before.
   *
   * A key is 64 hexadecimal digits. A record is made of letters, digits and dashes.
   */
  swap(
    key: string,
    expectedRecord: string,
    nextRecord: string | undefined,
    seconds: number,
  ): Promise<string | undefined>;
}

export type Swap = IdempotencyStore["swap"];

export const SWAP_TIMEOUT_MS = 5000;

// Stored data outlives a release, and old and new workers share a store during a deploy: these must never change.
export const DONE = "done";
export const RUNNING_PREFIX = "running-";
/** Separates these keys from other data on the same server. */
export const SERVER_KEY_PREFIX = "sqs-crew:";
