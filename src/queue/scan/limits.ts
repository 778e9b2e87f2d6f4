/** At about 120,000 messages in flight, SQS returns empty responses to long polls. The margin is for other consumers. */
export const MAX_RETAINED_MESSAGES = 110_000;
