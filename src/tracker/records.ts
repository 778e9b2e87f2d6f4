// The records of a tracker. They are a stored format, so neither the name nor the meaning of a field can change.
// Every time is an epoch time in ms.

import type { RawAttributes, SendEntry } from "../client/api.js";
import type { JobCounts, JobStatus } from "./statuses.js";
import type { StoredRecord } from "./stores/store.js";

export * from "./statuses.js";

/** It has no field if it is above `MAX_STORED_BYTES`. */
export interface StoredMessage {
  readonly text?: string | undefined;
  readonly groupId?: string | undefined;
  readonly attributes?: RawAttributes | undefined;
}

/** What a send stores of one input, so that it can be reported and sent again. */
export interface JobInput extends StoredMessage {
  /** The hash of the original `text`, which a redrive can edit. */
  readonly bodyHash: string;
  /** In place of an omitted `text`: the body's short fields, for the report. */
  readonly shortFields?: Readonly<Record<string, unknown>> | undefined;
  /** `text` is the body itself, and not JSON. */
  readonly isText?: true | undefined;
  /** What was sent, if `beforeSend` changed the input. */
  readonly message?: StoredMessage | undefined;
}

export interface JobRecord extends StoredRecord, JobInput {
  readonly status: JobStatus;
  /** Only a message with this generation may run. */
  readonly generation: number;
  /** The send that last enqueued the key, and the key's position among that send's inputs. */
  readonly sendNumber: number;
  readonly inputIndex: number;
  readonly queueUrl: string;
  /** When the job was last sent or released, and when the delay of that message ends. */
  readonly releasedAt: number;
  readonly dueAt: number;
  readonly attemptCount: number;
  /** The latest attempt of this generation. It stays after the attempt, so that a repeated write is recognized. */
  readonly claim?:
    | { readonly token: string; readonly expiresAt: number; readonly isLastReceive?: true | undefined }
    | undefined;
  /** When the job last became unfinished again without a send, as by a redrive. */
  readonly revivedAt?: number | undefined;
  readonly worker?: string | undefined;
  readonly startedAt?: number | undefined;
  readonly durationMs?: number | undefined;
  readonly progress?: number | undefined;
  readonly note?: string | undefined;
  /** JSON text, with the MD5 of the message's body, since a redrive can edit the body. */
  readonly checkpoint?: { readonly text: string; readonly bodyMd5: string } | undefined;
  /** JSON text. */
  readonly result?: string | undefined;
  readonly resultError?: string | undefined;
  readonly error?: string | undefined;
  /** The message that failed last, and SQS's time of the failure. A message that was sent later is a redrive. */
  readonly failedMessage?: { readonly id: string; readonly failedAt: number } | undefined;
}

/** A send that has not finished. Its process renews it. */
export interface OpenSend {
  /** SQS has answered for every input before this index. */
  readonly confirmedCount: number;
  readonly expiresAt: number;
  /** It only sends stored keys again, so the set lacks no input if it is interrupted. */
  readonly isRetry?: boolean | undefined;
}

/** A time, and the counts of succeeded, failed, cancelled and missing jobs at that time. */
export type Sample = readonly [number, number, number, number, number];

export interface SetRecord extends StoredRecord {
  /** A set stays open until its `onComplete` has been sent. */
  readonly status: "open" | "complete";
  readonly id: string;
  readonly createdAt: number;
  /** Increases whenever a job may have been added or revived, which invalidates a completion check in progress. */
  readonly revision: number;
  readonly sendCount: number;
  readonly openSends: Readonly<Record<number, OpenSend>>;
  /** The latest send that succeeded. It makes up for the interrupted ones before it. */
  readonly finishedSendNumber: number;
  readonly sentAt?: number | undefined;
  /** The jobs of this send and the earlier ones are cancelled, whatever their records say, unless revived later. */
  readonly cancelledSendNumber: number;
  readonly cancelledAt?: number | undefined;
  /** Where the keys come from: "hash", "function", or "field NAME". */
  readonly keySource?: string | undefined;
  readonly queueUrls: readonly string[];
  /** The fields of the bodies, in the order of the input. An empty name stands for a body that is not an object. */
  readonly columns: readonly string[];
  readonly onComplete?: { readonly queueUrl: string; readonly entry: SendEntry } | undefined;
  /** No job has been enqueued since the last `onComplete`. */
  readonly isNotified: boolean;
  /** The time until which one process has the right to send `onComplete`. */
  readonly notifyingUntil?: number | undefined;
  /** The exact counts, set once every job has ended. */
  readonly finalCounts?: JobCounts | undefined;
  readonly completedAt?: number | undefined;
  readonly samples: readonly Sample[];
  /** Kept while a send of a complete set has enqueued nothing, and restored if it ends that way. */
  readonly previousCompletion?: Pick<SetRecord, "completedAt" | "samples"> | undefined;
}

export interface WorkerRecord extends StoredRecord {
  readonly status: "active" | "stopped";
  readonly host: string;
  readonly pid: number;
  readonly version: string;
  readonly queues: readonly string[];
  readonly concurrency: number;
  readonly runningCount: number;
  readonly jobs: readonly {
    id: string;
    queue: string;
    jobSet?: string | undefined;
    key?: string | undefined;
    startedAt: number;
  }[];
  readonly startedAt: number;
  readonly seenAt: number;
}

/** The right of one worker to sweep the sets of the queue named `key`, until `expiresAt`. */
export interface LeaseRecord extends StoredRecord {
  readonly owner: string;
}

export interface MetadataRecord extends StoredRecord {
  readonly version: number;
  readonly trackerId: string;
}
