/** The histogram boundaries for the time of a job: from 5 ms to SQS's 12-hour visibility limit. */
// biome-ignore format: one list
export const JOB_BUCKET_SECONDS = [0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 1800, 3600, 10_800, 43_200];
