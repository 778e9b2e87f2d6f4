const PREFIX = "18";

/** Returns 20 digits, as SQS does, to expose clients that lose precision by parsing it as a number. */
export function formatSequenceNumber(counter: number): string {
  return PREFIX + String(counter).padStart(18, "0");
}

/** The inverse of `formatSequenceNumber`. Returns 0 for undefined. */
export function parseSequenceNumber(sequenceNumber: string | undefined): number {
  return Number(sequenceNumber?.slice(PREFIX.length) ?? 0);
}
