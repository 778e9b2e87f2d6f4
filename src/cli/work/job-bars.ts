import { formatCount, formatDuration } from "../../util/format.js";
import type { RunningJob } from "../../worker/worker.js";
import type { Size } from "../terminal/footer.js";
import { formatBar } from "../terminal/progress.js";

/** The bar of a shorter job would only flicker. */
const MIN_AGE_MS = 500;
const SHORT_ID_LENGTH = 8;
const MAX_BAR_WIDTH = 20;

/** Returns one progress bar per running job, up to `size.height` lines. */
export function formatJobBars(allJobs: RunningJob[], nowMs: number, size: Size, showsQueues: boolean): string[] {
  const { height, width } = size;
  const getAgeMs = (job: RunningJob): number => nowMs - job.startedAt.getTime();
  const jobs = allJobs.filter((job) => getAgeMs(job) >= MIN_AGE_MS);
  if (height === 0) return [];
  const visibleJobs = jobs.length > height ? jobs.slice(0, height - 1) : jobs;
  const barWidth = Math.min(MAX_BAR_WIDTH, Math.floor(width / 4));
  const queueWidth = Math.max(...visibleJobs.map(({ queue }) => queue.length));
  const lines = visibleJobs.map((job) => {
    const { id, queue, progress, note = "" } = job;
    const name = (showsQueues ? `${queue.padEnd(queueWidth)} ` : "") + id.slice(0, SHORT_ID_LENGTH);
    const percent = progress === undefined ? "" : `${Math.floor(Math.round(progress * 1000) / 10)}%`;
    const meter = `${formatBar(progress ?? 0, 1, barWidth)} ${percent.padStart(4)}`;
    return `${name} ${meter}  ${formatDuration(getAgeMs(job)).padEnd(11)} ${note}`.trimEnd();
  });
  return visibleJobs === jobs ? lines : [...lines, `and ${formatCount(jobs.length - visibleJobs.length, "more job")}`];
}
