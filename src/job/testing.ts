import { randomUUID } from "node:crypto";
import { decodeAttribute, encodeAttributes } from "../message/attributes.js";
import { serializeBody } from "../message/body.js";
import { mapValues } from "../util/collections.js";
import { getErrorMessage } from "../util/text.js";
import { serializeCheckpoint } from "./checkpoint.js";
import { createStoppingError } from "./errors.js";
import type { Job } from "./job.js";
import { computeNextProgress } from "./progress.js";

/** Any field of a job but its body, which is the first argument of `testJob`. */
export type JobOverrides = Partial<Omit<Job, "body">> & { body?: never };

/**
 * Creates a job on its first delivery, for calling a handler in a test. `body` is the value after schema validation.
 * `overrides` replaces fields, and may add others, such as those that your middleware adds.
 */
export function testJob<T, Extra extends object = object>(
  body: T,
  overrides?: JobOverrides & Extra,
): Job<T> & Omit<Extra, keyof Job>;
export function testJob<T>(body: T, overrides: JobOverrides = {}): Job<T> {
  const queue = overrides.queue ?? "test";
  const rawAttributes = overrides.rawAttributes ?? encodeAttributes(overrides.attributes) ?? {};
  const id = overrides.id ?? randomUUID();
  const job: { -readonly [Key in keyof Job<T>]: Job<T>[Key] } = {
    id,
    messageId: id,
    queue,
    queueUrl: `https://sqs.invalid/000000000000/${queue}`,
    receipt: randomUUID(),
    text: overrides.text ?? serializeTestBody(body),
    attributes: mapValues(rawAttributes, decodeAttribute),
    rawAttributes,
    receiveCount: 1,
    sentAt: new Date(),
    checkpoint: undefined,
    jobSet: undefined,
    groupId: undefined,
    traceHeader: undefined,
    deadLetter: undefined,
    envelope: undefined,
    largeBody: undefined,
    isLastAttempt: false,
    signal: new AbortController().signal,
    // Rejects the same arguments as a worker.
    progress: (fraction, note) => void computeNextProgress(undefined, fraction, note),
    stopping: new AbortController().signal,
    async saveCheckpoint(value) {
      job.checkpoint = JSON.parse(serializeCheckpoint(value));
      if (job.stopping.aborted) throw createStoppingError();
    },
    ...overrides,
    body,
  };
  return job;
}

function serializeTestBody(body: unknown): string {
  try {
    return serializeBody(body, "json");
  } catch (cause) {
    throw new TypeError(`testJob needs the override "text", since ${getErrorMessage(cause)}`, { cause });
  }
}
