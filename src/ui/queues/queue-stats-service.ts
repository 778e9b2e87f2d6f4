import type { SqsError } from "../../client/errors.js";
import type { Clock } from "../../util/clock.js";
import { Semaphore } from "../../util/semaphore.js";
import { READ_TIMEOUT_MS } from "../deadline.js";
import type { ApiInput, Overview, QueueView } from "../protocol.js";
import { selectRows } from "./overview-rows.js";
import { QueueMonitor } from "./queue-monitor.js";
import type { QueueRegistry } from "./queue-registry.js";

const PAGE_SIZE = 40;
const REFRESH_MS = 2000;
const SPARKLINE_SAMPLE_COUNT = 60;
/** The list's requests take their cost from a token bucket, which gains one token per millisecond. */
const MAX_TOKENS = REFRESH_MS;
/** 10 requests per second. */
const READ_COST = 100;
/** 50 requests per second, because the list cannot be sorted until each queue has been read once. */
const FIRST_READ_COST = 20;
/** How much more often than the others a queue on the current page is read. */
const READ_WEIGHTS = { emptyRow: 3, nonEmptyRow: 12 };

/** Reads the queues' counts on request. It has no timer, so a hidden page causes no SQS requests. */
export class QueueStatsService {
  readonly #monitors = new Map<string, QueueMonitor>();
  /** Concurrent requests take turns, so that the later one finds the counts fresh. */
  readonly #lock = new Semaphore(1);
  #tokenCount = MAX_TOKENS;
  #refilledAtMs = Number.NEGATIVE_INFINITY;
  #succeededAtMs = Number.NEGATIVE_INFINITY;
  /** Set while every read fails. */
  #outageError: SqsError | undefined;

  constructor(
    private readonly registry: QueueRegistry,
    private readonly clock: Clock,
  ) {}

  async getOverview(input: ApiInput<"getOverview">): Promise<Overview> {
    const monitors = (await this.registry.listNames()).map((name) => this.#getMonitor(name));
    await this.#lock.run(() => this.#read(this.#takeDueMonitors(monitors, this.#selectPage(monitors, input).queues)));
    this.#assertAvailable();
    const readTimesMs = monitors.flatMap(({ readAtMs }) => readAtMs ?? []);
    const page = this.#selectPage(monitors, input);
    return {
      ...page,
      queues: page.queues.map((queue) => ({ ...queue, history: queue.history.slice(-SPARKLINE_SAMPLE_COUNT) })),
      account: this.registry.account,
      queueCount: monitors.length,
      readCount: readTimesMs.length,
      oldestAgeMs: this.clock.epochMs() - Math.min(this.clock.epochMs(), ...readTimesMs),
      refreshMs: REFRESH_MS,
    };
  }

  async getQueueView(name: string): Promise<QueueView> {
    const monitor = this.#getMonitor(name);
    const target = await this.#lock.run(async () => {
      await this.#read([monitor].filter(this.#isDue));
      const target = this.#getDeadLetterMonitor(monitor);
      if (target && !this.#outageError) await this.#read([target].filter(this.#isDue));
      return target;
    });
    this.#assertAvailable();
    const sourceNames = this.#groupSourceNames();
    for (const queue of target ? [monitor, target] : [monitor]) {
      const names = [...(await queue.listSourceNames()), ...(sourceNames.get(queue.name) ?? [])];
      sourceNames.set(queue.name, [...new Set(names)]);
    }
    return this.#toView(monitor, sourceNames);
  }

  #selectPage(
    monitors: QueueMonitor[],
    input: ApiInput<"getOverview">,
  ): Pick<Overview, "matchCount" | "pageCount" | "pageIndex" | "queues"> {
    const sourceNames = this.#groupSourceNames();
    const rows = selectRows(
      monitors.map((monitor) => this.#toView(monitor, sourceNames)),
      input,
    );
    const pageCount = Math.max(1, Math.ceil(rows.length / PAGE_SIZE));
    const pageIndex = Math.min(input.pageIndex, pageCount - 1);
    const queues = rows.slice(pageIndex * PAGE_SIZE, (pageIndex + 1) * PAGE_SIZE);
    return { matchCount: rows.length, pageCount, pageIndex, queues };
  }

  /** Returns the most overdue of `monitors`, as far as the tokens allow. */
  #takeDueMonitors(monitors: QueueMonitor[], rows: QueueView[]): QueueMonitor[] {
    const nowMs = this.clock.monotonicMs();
    this.#tokenCount = Math.min(MAX_TOKENS, this.#tokenCount + nowMs - this.#refilledAtMs);
    this.#refilledAtMs = nowMs;
    const shownNames = new Set(rows.flatMap(({ name, deadLetter }) => [name, deadLetter?.queue]));
    const getPriority = ({ name, depth, attemptedAtMs }: QueueMonitor): number => {
      const weight = shownNames.has(name) ? READ_WEIGHTS[depth ? "nonEmptyRow" : "emptyRow"] : 1;
      return weight * Math.min(nowMs - attemptedAtMs, Number.MAX_SAFE_INTEGER);
    };
    const dueMonitors = monitors.filter(this.#isDue).sort((a, b) => getPriority(b) - getPriority(a));
    return dueMonitors.filter(({ attemptedAtMs }) => {
      const cost = Number.isFinite(attemptedAtMs) ? READ_COST : FIRST_READ_COST;
      if (cost > this.#tokenCount) return false;
      this.#tokenCount -= cost;
      return true;
    });
  }

  readonly #isDue = ({ attemptedAtMs }: QueueMonitor): boolean =>
    this.clock.monotonicMs() - attemptedAtMs >= REFRESH_MS;

  async #read(monitors: QueueMonitor[]): Promise<void> {
    if (monitors.length === 0) return;
    const errors = await Promise.all(monitors.map((monitor) => monitor.read()));
    this.#outageError = errors.includes(undefined) ? undefined : errors[0];
    if (!this.#outageError) this.#succeededAtMs = this.clock.monotonicMs();
  }

  /** Tolerates a single failed request between successful ones. */
  #assertAvailable(): void {
    if (this.#outageError && this.clock.monotonicMs() - this.#succeededAtMs >= READ_TIMEOUT_MS) throw this.#outageError;
  }

  /** By dead-letter queue, the queues that are known to have it in their redrive policy. */
  #groupSourceNames(): Map<string | undefined, string[]> {
    const groups = Map.groupBy(this.#monitors.values(), ({ deadLetterName }) => deadLetterName);
    return new Map(groups.entries().map(([target, sources]) => [target, sources.map(({ name }) => name)]));
  }

  #toView(monitor: QueueMonitor, sourceNames: Map<string | undefined, string[]>): QueueView {
    const { name, description, depth, errorMessage, readAtMs, history, estimate } = monitor;
    const target = this.#getDeadLetterMonitor(monitor);
    const latestSample = history.at(-1);
    if (latestSample) latestSample.deadLetterCount = target?.depth;
    const deadLetter = target && {
      queue: target.name,
      maxReceives: description?.redrivePolicy?.maxReceives ?? 0,
      count: target.depth,
      errorMessage: target.errorMessage,
      otherSources: sourceNames.get(target.name)?.filter((source) => source !== name) ?? [],
      hasRedrivePolicy: target.deadLetterName !== undefined,
    };
    const ageMs = readAtMs === undefined ? undefined : this.clock.epochMs() - readAtMs;
    const sourceQueues = sourceNames.get(name) ?? [];
    const stats = description?.stats;
    return {
      name,
      stats,
      depth,
      errorMessage,
      ageMs,
      deadLetter,
      sourceQueues,
      history,
      ...estimate,
      refreshMs: REFRESH_MS,
    };
  }

  #getMonitor(name: string): QueueMonitor {
    return this.#monitors.getOrInsertComputed(name, () => new QueueMonitor(this.registry.getQueue(name).queueClient));
  }

  #getDeadLetterMonitor({ description, deadLetterName, queueClient }: QueueMonitor): QueueMonitor | undefined {
    const arn = description?.redrivePolicy?.deadLetterArn;
    if (!arn || !deadLetterName) return undefined;
    return this.#monitors.getOrInsertComputed(
      deadLetterName,
      () => new QueueMonitor(queueClient.resolveRelatedQueue(arn)),
    );
  }
}
