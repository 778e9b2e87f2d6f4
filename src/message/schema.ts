import type { StandardSchemaV1 } from "@standard-schema/spec";
import { type Clock, withDeadline } from "../util/clock.js";
import { Semaphore } from "../util/semaphore.js";
import { getErrorMessage } from "../util/text.js";
import type { BodyFormat } from "./body.js";
import type { EnvelopeKind } from "./envelope.js";
import type { LargeBodies } from "./large-bodies.js";

const MAX_CONCURRENCY = 100;
const TIMEOUT_MS = 60_000;

/** The schema threw or timed out. The body may still be valid: a service that the schema calls may be down. */
export class SchemaFailure extends Error {}

/** Runs a user's schema, which may be slow or async, with bounded concurrency and a timeout per call. */
export class Schema<T> {
  readonly #standard: StandardSchemaV1.Props<unknown, T>;
  readonly #clock: Clock;
  readonly #semaphore = new Semaphore(MAX_CONCURRENCY);

  constructor(schema: StandardSchemaV1<unknown, T>, clock: Clock) {
    if (typeof schema["~standard"]?.validate !== "function") {
      throw new TypeError("schema must be a Standard Schema, such as one from Zod, Valibot or ArkType");
    }
    this.#standard = schema["~standard"];
    this.#clock = clock;
  }

  /** Rejects with a `TypeError` if `value` is invalid, and otherwise only with a `SchemaFailure`. */
  async validate(value: unknown, signal?: AbortSignal): Promise<T> {
    const result = await this.#semaphore
      .run(() => withDeadline(this.#clock, TIMEOUT_MS, () => this.#standard.validate(value), signal))
      .catch((cause) => {
        throw new SchemaFailure(`the schema failed: ${getErrorMessage(cause)}`, { cause });
      });
    if (!result.issues) return result.value;
    const issues = result.issues.slice(0, 5).map(({ path, message }) => {
      const keys = Array.from(path ?? [], (segment) => String(typeof segment === "object" ? segment.key : segment));
      return keys.length > 0 ? `${keys.join(".")}: ${message}` : message;
    });
    throw new TypeError(`the body does not match the schema: ${issues.join("; ")}`);
  }
}

/** How a queue's bodies are serialized and validated. */
export interface CodecOptions<T> {
  readonly format: BodyFormat;
  readonly schema: Schema<T> | undefined;
  readonly envelope: EnvelopeKind | undefined;
  /** If false, an S3 pointer is treated as an ordinary body. */
  readonly largeBodies: LargeBodies | false | undefined;
}
