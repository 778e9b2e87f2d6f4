// The API between the page and its server. A request is a POST of JSON, and a response is JSON Lines.
// Library types that depend on Node's are redeclared here, with only the fields that the page reads.

import type { Coverage, ScanResult } from "../queue/scan/coverage.js";
import type { SourceCount } from "../queue/scan/sources.js";
import type { DepthEstimate } from "../queue/stats/depth-rate-estimator.js";
import type { JobPage, JobSetView, OutcomeSample, RegisteredWorkerView, TrackedJobView } from "./job-sets/protocol.js";
import type { ApiInput, ApiMethod } from "./schemas.js";

export type { ApiInput, ApiMethod };

export interface ApiResults {
  getConfig: ServerConfig;
  getOverview: Overview;
  getQueue: QueueView;
  describeQueue: ConfirmationDetails;
  listWorkers: WorkerView[];
  /** Receives and releases messages, and caches them for `searchMessages` and `getMessage`. */
  loadMessages: unknown;
  /** Null if the queue has no cache. */
  searchMessages: SearchResult | null;
  getMessage: MessageView;
  sendMessage: { id: string };
  /** `text` replaces the body of the single message in `ids`. */
  redriveMessages: RemovalResult;
  deleteMessages: RemovalResult;
  /** The newest first. */
  listJobSets: JobSetView[];
  getJobSet: JobSetView & { history: OutcomeSample[] };
  listJobs: JobPage;
  getJob: TrackedJobView;
  cancelJobs: { count: number };
  retryJobs: { count: number };
  listRegisteredWorkers: RegisteredWorkerView[];
  /** Cancels the request whose `taskId` is `targetTaskId`. That request's response has the partial result. */
  cancelTask: unknown;
}

export type Handlers = {
  [Method in ApiMethod]: (input: ApiInput<Method>, context: RequestContext) => Promise<ApiResults[Method]>;
};

/** A response has any number of `progress` and `warning` lines, then one line of another type. */
export type ResponseLine<T> =
  | { progress: Progress }
  | { warning: string }
  | { result: T }
  | { cancelled: string }
  | { error: string; undeletedIds?: string[] };

export interface Progress {
  processedCount: number;
  scannedCount: number;
  /** Set while a purge waits until sending is safe. */
  remainingSeconds?: number;
}

export interface RequestContext {
  signal: AbortSignal;
  onProgress(progress: Progress): void;
  onWarning(warning: string): void;
}

export interface ServerConfig {
  region: string;
  host: string;
  isReadOnly: boolean;
  workerCount: number;
  trackerUrl: string | undefined;
}

export interface Overview {
  account: string | undefined;
  queueCount: number;
  /** The number of queues that have been read. The others are sorted as if they were empty. */
  readCount: number;
  oldestAgeMs: number;
  matchCount: number;
  pageIndex: number;
  pageCount: number;
  queues: QueueView[];
  refreshMs: number;
}

export interface QueueView extends DepthEstimate {
  name: string;
  /** Undefined if the queue has not been read yet, does not exist or denies access. */
  stats?: QueueStats;
  depth?: number;
  errorMessage?: string;
  /** The time since the queue was read. */
  ageMs?: number;
  deadLetter?: DeadLetterView;
  history: Sample[];
  /** The known queues whose redrive policy targets this one. */
  sourceQueues: string[];
  refreshMs: number;
}

export interface Sample {
  epochMs: number;
  /** Visible + in flight + delayed. */
  depth: number;
  inFlightCount: number;
  deadLetterCount?: number;
}

export interface QueueStats {
  visible: number;
  inFlight: number;
  delayed: number;
}

/** The target of a queue's redrive policy. */
export interface DeadLetterView {
  queue: string;
  maxReceives: number;
  /** Its whole depth, which includes the dead letters of `otherSources`. */
  count: number | undefined;
  errorMessage: string | undefined;
  otherSources: string[];
  hasRedrivePolicy: boolean;
}

export interface ConfirmationDetails {
  account: string;
  region: string;
  stats: QueueStats;
  redrivePolicy: { deadLetterArn: string; maxReceives: number } | undefined;
  /** Epoch time on the server. Sent back as `sentBeforeMs`, to exclude messages sent while the dialog is open. */
  describedAtMs: number;
  cacheSummary: CacheSummary | undefined;
  /** Set if the request had `assessesRisk`, and the queue has a redrive policy. */
  receiveRisk: ReceiveRisk | undefined;
}

export interface ReceiveRisk {
  canRequeue: boolean;
  /** The number of messages that earlier scans left with no receive. */
  exhaustedCount: number;
  /** The number that they left with one. */
  lastReceiveCount: number;
}

/** Details of the cached messages that SQS's counts do not provide. */
export interface CacheSummary {
  messageCount: number;
  sources: SourceCount[];
  /** Whether a filter, a limit or a blocked FIFO group kept messages out of the load. */
  isPartial: boolean;
}

export type LoadFilter = Pick<ApiInput<"loadMessages">, "search" | "source">;

export interface SearchResult {
  loadedAtMs: number;
  loadFilter: LoadFilter | undefined;
  cachedCount: number;
  /** Whether the cache had messages, and all have since been moved or deleted. */
  isExhausted: boolean;
  /** Of all cached messages. */
  sources: SourceCount[];
  reachedLimit: "max" | "size" | undefined;
  coverage: Coverage | undefined;
  /** Empty unless the cache has dead letters. */
  reasons: ReasonGroup[];
  /** The IDs of all matches. `rows` has only the first `rowCount`. */
  ids: string[];
  /** The IDs of the other cached messages. */
  hiddenIds: string[];
  rows: MessageRow[];
}

export interface ReasonGroup {
  label: string;
  count: number;
}

export interface MessageRow {
  id: string;
  sentAtMs: number;
  preview: string;
  groupId: string | undefined;
  sourceQueue: string | undefined;
}

export interface MessageView {
  id: string;
  /** The unmodified body. */
  text: string;
  attributes: Record<string, string | undefined>;
  sentAtMs: number;
  receiveCount: number;
  groupId: string | undefined;
  sourceQueue: string | undefined;
  jobSet: { name: string; key: string } | undefined;
  reason: string | undefined;
  errorMessage: string | undefined;
  /** The S3 location of the body, if the message is a pointer. */
  largeBody: { bucket: string; key: string } | undefined;
}

export interface RemovalResult extends ScanResult {
  removedCount: number;
  failures: { id: string; error: string }[];
}

export interface WorkerView {
  url: string;
  /** Undefined if the request to the worker failed. */
  status?: string;
  isOk: boolean;
  reason?: string;
  jobs: JobView[];
}

export interface JobView {
  id: string;
  queue: string;
  receiveCount: number;
  runningMs: number;
  progress?: number;
  note?: string;
}
