export type { RawAttribute } from "./client/api.js";
export type { SqsOptions } from "./client/client.js";
export type { CredentialProvider, Credentials } from "./client/config/credentials.js";
export type { QueueDescription, QueueStats, RedrivePolicy } from "./client/description.js";
export { SqsError } from "./client/errors.js";
export type { RetryOptions } from "./client/retry.js";
export type { SdkClient } from "./client/sdk/sdk-client.js";
export { type CommandOptions, command } from "./handlers/command/index.js";
export * from "./handlers/idempotent/index.js";
export { type IsolatedOptions, isolated } from "./handlers/isolated/index.js";
export type { Backoff } from "./job/backoff.js";
export { FatalError, JobAborted, PermanentError, RetryAfter } from "./job/errors.js";
export type { Failure } from "./job/failure.js";
export type { Handler, Job } from "./job/job.js";
export type { AttributeValue, SendAttributes } from "./message/attributes.js";
export type { Draft, SendHooks, SendOptions, SendOutcome } from "./message/encode.js";
export type { Envelope, EnvelopeKind, S3Change } from "./message/envelope.js";
export type { LargeBodies } from "./message/large-bodies.js";
export type { Message } from "./message/message.js";
export { type Monitor, monitor } from "./monitor/monitor.js";
export type { Queue, QueueOptions, ReceiveOptions, RedriveOptions } from "./queue/queue.js";
export type { Coverage } from "./queue/scan/coverage.js";
export type { FlushOptions, FlushResult } from "./queue/scan/flush.js";
export { PartialResultError } from "./queue/scan/partial-result-error.js";
export type { PeekEachOptions, PeekOptions, PeekResult, PeekSummary, ReasonGroup } from "./queue/scan/peek.js";
export type { RedriveResult } from "./queue/scan/redrive.js";
export type { MessageCriteria } from "./queue/scan/selection.js";
export type { SourceCount } from "./queue/scan/sources.js";
export { type FailedSend, SendAllError, type SendAllOptions } from "./queue/send/send-all.js";
export type { QueueSettings } from "./queue/settings.js";
export { Sqs } from "./queue/sqs.js";
export type { DrainedOptions, DrainedProgress } from "./queue/stats/drained.js";
export type { Clock } from "./util/clock.js";
export type { Logger } from "./util/log.js";
export { type BatchWorkerOptions, startBatchWorker } from "./worker/batch-worker.js";
export type { StopAfter, WorkerOptions } from "./worker/options.js";
export type { BatchHandler, BatchJob } from "./worker/runner/batch-runner.js";
export type { WorkerEvents } from "./worker/status/events.js";
export type { Health } from "./worker/status/health.js";
export type { WorkerStats } from "./worker/status/stats.js";
export {
  type RunningJob,
  type StopOptions,
  type StopResult,
  startWorker,
  type Worker,
} from "./worker/worker.js";
