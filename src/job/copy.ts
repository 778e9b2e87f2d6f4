import { type Abortable, createJob, type ExecutionContext, type Job, type JobControl } from "./job.js";

/** Copies `job` with the signal of `source`, without reading `job.signal`. Fields that a wrapper added are kept. */
export function copyJob<T>(job: Omit<Job<T>, JobControl>, source: Abortable, context?: ExecutionContext): Job<T> {
  const copy = createJob(job, job.isLastAttempt, source, context);
  for (const key of Object.keys(job)) {
    if (!Object.hasOwn(copy, key)) Reflect.set(copy, key, Reflect.get(job, key));
  }
  return copy;
}
