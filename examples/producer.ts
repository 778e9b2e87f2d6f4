// Sends a job for each FILE argument, or 10,000 generated jobs.
// Run it with: node examples/producer.ts [FILE...]
import { type VideoJob, videos } from "./videos.ts";

const fileArgs = process.argv.slice(2);
const files = fileArgs.length > 0 ? fileArgs : Array.from({ length: 10_000 }, (_, index) => `clip-${index + 1}.mov`);
const jobs = files.map((input): VideoJob => ({ input, height: 360 }));

// Batches the jobs, retries failures, and throws a SendAllError that lists every unsent job.
const { sent } = await videos.sendAll(jobs);
console.log(`Sent ${sent} jobs.`);
