import { randomUUID } from "node:crypto";
import { SqsError } from "../../client/errors.js";
import { MAX_MESSAGE_BYTES } from "../../client/limits.js";
import { escapeNonCharacters } from "../../message/body.js";
import type { SendOptions } from "../../message/encode.js";
import { FORMAT_ATTRIBUTE } from "../../message/message.js";
import { RUN_AT_ATTRIBUTE, serializeRunAt } from "../../message/run-at.js";
import type { PortableState } from "../../message/state.js";
import type { Queue } from "../../queue/queue.js";
import { formatError, UsageError } from "../errors.js";
import { type Entry, ParseError } from "./entry.js";
import { getFieldText } from "./json.js";
import { addState, getRestoredAttributes, getSavedState } from "./saved-message.js";

export interface MessageFlags {
  delaySeconds?: number;
  runAt?: Date;
  attribute?: Record<string, string>;
  groupId?: string;
  groupField?: string;
  dedupField?: string;
  keyField?: string;
}

export interface ValidatedJob {
  line: number;
  text: string;
  options: SendOptions;
  /** Of a saved message. */
  state?: PortableState | undefined;
  /** The value of `keyField`. */
  key?: string | undefined;
}

/** Builds the send options of each job, and validates the job with the queue's encoder. */
export class JobValidator {
  readonly maxJobBytes: number;

  constructor(
    private readonly queue: Queue<string>,
    private readonly flags: MessageFlags,
  ) {
    this.maxJobBytes = Math.max(MAX_MESSAGE_BYTES, queue.codec.largeBodies?.maxBytes ?? 0);
    // Validate the flags first, so that an invalid flag is a usage error and not an error on line 1.
    const { delaySeconds, runAt, attribute: attributes, groupId = "any", dedupField } = flags;
    if (dedupField !== undefined && !queue.isFifo) throw new UsageError("--dedup-field needs a FIFO queue.");
    const problem = this.#findProblem("any", { delaySeconds, runAt, attributes, groupId });
    if (problem) throw new UsageError(problem);
  }

  validate(entry: Entry): ValidatedJob {
    const { line, saved, isPlain } = entry;
    const text = saved || isPlain ? entry.text : escapeNonCharacters(entry.text);
    const { delaySeconds, runAt, groupId, groupField, dedupField, keyField } = this.flags;
    const attributes = this.#getAttributes(entry);
    const options = {
      delaySeconds: runAt ? undefined : (delaySeconds ?? saved?.delaySeconds),
      // `runAt` is stored as an attribute, so that it is preserved in a file of unsent jobs.
      attributes: runAt ? { ...attributes, [RUN_AT_ATTRIBUTE]: serializeRunAt(runAt) } : attributes,
      groupId: groupField === undefined ? (groupId ?? saved?.groupId) : requireField(entry, groupField),
      deduplicationId: dedupField === undefined ? this.#getDeduplicationId(entry) : requireField(entry, dedupField),
    };
    const state = saved && getSavedState(saved);
    const problem = this.#findProblem(text, options, isPlain, state);
    if (problem) throw new ParseError(line, problem);
    return { line, text, options, state, key: keyField === undefined ? undefined : requireField(entry, keyField) };
  }

  #getAttributes({ isPlain, saved }: Entry): SendOptions["attributes"] {
    const { attribute } = this.flags;
    if (isPlain) return { ...attribute, [FORMAT_ATTRIBUTE]: "text" };
    if (!saved?.attributes) return attribute;
    return { ...getRestoredAttributes(saved.attributes, this.queue.name), ...attribute };
  }

  #getDeduplicationId({ saved }: Entry): string | undefined {
    if (!this.queue.isFifo || !saved) return undefined;
    // A message with an `id` was already enqueued, so SQS could deduplicate it by content or by its previous ID.
    return saved.id === undefined ? saved.deduplicationId : randomUUID();
  }

  #findProblem(text: string, options: SendOptions, isPlain = false, state?: PortableState): string | undefined {
    if (this.queue.isFifo && options.groupId === undefined)
      return `a message to a FIFO queue needs a group: add ${isPlain ? "" : "--group-field or "}--group-id`;
    const { encoder } = this.queue.codec;
    const { entry } = addState(encoder, encoder.encode(text, options), state);
    return entry instanceof SqsError ? formatError(entry.cause) : undefined;
  }
}

function requireField({ line, text, isPlain }: Entry, name: string): string {
  const value = isPlain ? undefined : getFieldText(text, name);
  if (value) return value;
  throw new ParseError(
    line,
    `field ${JSON.stringify(name)} must exist, with this exact name, and be a non-empty string or a number`,
  );
}
