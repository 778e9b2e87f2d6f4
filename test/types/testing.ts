// Type-checked only. `testJob` infers the types of `body` and of any additional fields.
import type { Job } from "sqs-crew";
import { testJob } from "sqs-crew/testing";
import { expectTypeOf } from "vitest";

expectTypeOf(testJob({ id: 17 })).toExtend<Job<{ id: number }>>();
expectTypeOf(testJob<string | number>(17, { receiveCount: 3 }).body).toEqualTypeOf<string | number>();

const job = testJob("a", { isLastAttempt: true, progress: (fraction) => fraction.toFixed(), fail: (_: Error) => {} });
expectTypeOf(job.fail).toEqualTypeOf<(error: Error) => void>();
expectTypeOf(job.isLastAttempt).toEqualTypeOf<boolean | undefined>();

// @ts-expect-error: receiveCount must be a number
testJob("a", { receiveCount: "3" });
// @ts-expect-error: the body is the first argument
testJob("a", { body: "b" });
// @ts-expect-error: `fail` was not passed, so the type does not have it
export const batchJob: Job<string> & { fail(error: Error): void } = testJob("a");
