// SQS service quotas.
export const MAX_BATCH_ENTRIES = 10;
/** For one message, and for all the messages of one batch together. */
export const MAX_MESSAGE_BYTES = 1_048_576;
/** The lowest value of a queue's MaximumMessageSize. */
export const MIN_SIZE_LIMIT_BYTES = 1024;
export const MAX_ATTRIBUTES = 10;
export const MAX_DELAY_SECONDS = 900;
export const MAX_WAIT_SECONDS = 20;
export const MAX_VISIBILITY_SECONDS = 43_200;
export const MAX_RETENTION_SECONDS = 1_209_600;
/** The limit of queues that were created before SQS raised its default. */
export const LEGACY_MAX_MESSAGE_BYTES = 262_144;
