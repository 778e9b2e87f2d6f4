import { randomBytes } from "node:crypto";
import { setMaxListeners } from "node:events";
import { hostname } from "node:os";
import { createMismatchOutcome } from "../../job/claimer.js";
import type { UnsuccessfulOutcome } from "../../job/disposition.js";
import type { Claim, ClaimRequest, SessionOptions, TrackerSession } from "../../job/tracking.js";
import type { JobSetReference } from "../../message/state.js";
import { sleep } from "../../util/clock.js";
import { IndexedSet } from "../../util/indexed-set.js";
import { createThrottle } from "../../util/throttle.js";
import { checkCompletion, createCompletionError } from "../completion.js";
import type { SetRecord } from "../records.js";
import type { Repository } from "../repository.js";
import { type ClaimContext, JobClaim } from "./claim.js";
import { Registration } from "./registration.js";
import { StoreRetrier } from "./store-retrier.js";
import { SWEEP_INTERVAL_MS, Sweeper } from "./sweeper.js";

/** How often the running jobs are checked for a cancellation. */
const REFRESH_INTERVAL_MS = 1500;
const SET_MAX_AGE_MS = 1000;
/** The least time between two completion checks of one set. */
const CHECK_INTERVAL_MS = 500;
const REPORT_INTERVAL_MS = 60_000;

/** Claims the keys of one worker or Lambda invocation, and runs the loops that keep its records current. */
export class Session implements TrackerSession {
  readonly #closeController = new AbortController();
  readonly #retrier: StoreRetrier;
  readonly #claimContext: ClaimContext;
  readonly #registration: Registration | undefined;
  readonly #cachedSets = new Map<string, { atMs: number; set: Promise<SetRecord | undefined> }>();
  /** By name, the sets whose completion is being checked. `isStale` means that a key has ended since the check began. */
  readonly #checks = new Map<string, { isStale: boolean; done?: Promise<void> }>();
  readonly #loops: Promise<void>[] = [];
  /** For background work, which is tried again later. */
  readonly #reportError: (error: Error) => void;

  constructor(
    private readonly repository: Repository,
    { queueClients, describeWorker, onError }: SessionOptions,
  ) {
    const { signal } = this.#closeController;
    const workerId = `${hostname()}:${process.pid}:${randomBytes(2).toString("hex")}`;
    const tokenPrefix = randomBytes(9).toString("base64url");
    let claimCount = 0;
    const queueNames = queueClients.map(({ name }) => name);
    // Every waiting job listens to it.
    setMaxListeners(0, signal);
    for (const queueClient of queueClients) repository.registerQueue(queueClient);
    this.#retrier = new StoreRetrier(repository.clock, signal, onError);
    this.#reportError = createThrottle(repository.clock, REPORT_INTERVAL_MS, onError);
    this.#claimContext = {
      repository,
      retrier: this.#retrier,
      workerId,
      activeClaims: new IndexedSet(),
      createToken: () => tokenPrefix + claimCount++,
      getSet: (reference) => this.#getSet(reference),
      onKeyEnded: ({ name }) => (describeWorker ? this.#scheduleCheck(name) : this.#checkUntilDone(name)),
      onError,
    };
    this.#startLoop(REFRESH_INTERVAL_MS, () => this.#retrier.run(() => this.#refreshClaims()));
    if (!describeWorker) return;
    const registration = new Registration(repository, workerId, queueNames, describeWorker);
    const sweeper = new Sweeper(repository, workerId, queueNames, signal, this.#reportError);
    this.#registration = registration;
    this.#startLoop(REFRESH_INTERVAL_MS, () => this.#retrier.run(() => registration.renew()));
    // The registration reports an outage of the store.
    this.#startLoop(SWEEP_INTERVAL_MS, () => sweeper.sweep().catch(() => {}));
  }

  get outage(): string | undefined {
    return this.#retrier.outage;
  }

  claim(request: ClaimRequest): Promise<Claim | UnsuccessfulOutcome> {
    const { trackerId, url } = this.repository.settings;
    if (request.reference.trackerId === trackerId) return new JobClaim(request, this.#claimContext).acquire();
    return Promise.resolve(createMismatchOutcome(request.reference, `uses another tracker, ${url}`));
  }

  async close(): Promise<void> {
    this.#closeController.abort();
    const checks = Array.from(this.#checks.values(), ({ done }) => done);
    await Promise.all([...this.#loops, ...checks]);
    await Promise.all([this.#registration?.stop().catch(this.#reportError), this.repository.store.flush()]);
  }

  #startLoop(intervalMs: number, action: () => Promise<unknown>): void {
    const { signal } = this.#closeController;
    const runLoop = async (): Promise<void> => {
      for (; !signal.aborted; await sleep(this.repository.clock, intervalMs, signal)) await action();
    };
    // Not synchronously, because the worker is still being constructed.
    this.#loops.push(Promise.resolve().then(runLoop));
  }

  #getSet({ name, setId }: JobSetReference): Promise<SetRecord | undefined> {
    const atMs = this.repository.clock.monotonicMs();
    const cached = this.#cachedSets.get(setId);
    if (cached && atMs - cached.atMs < SET_MAX_AGE_MS) return cached.set;
    const set = this.repository.findSet(name).then((found) => (found?.id === setId ? found : undefined));
    this.#cachedSets.set(setId, { atMs, set });
    set.catch(() => this.#cachedSets.delete(setId));
    return set;
  }

  /** A job that has just started is left out, so that a short job costs no read. */
  async #refreshClaims(): Promise<void> {
    this.#cachedSets.clear();
    const cutoffMs = this.repository.clock.monotonicMs() - REFRESH_INTERVAL_MS / 3;
    const claims = this.#claimContext.activeClaims.values().filter(({ createdAtMs }) => createdAtMs <= cutoffMs);
    const refreshSet = async ([setId, setClaims]: [string, JobClaim[]]): Promise<unknown> => {
      const keys = [...new Set(setClaims.map(({ reference }) => reference.key))];
      const { reference } = setClaims[0] as JobClaim;
      const [set, jobs] = await Promise.all([this.#getSet(reference), this.repository.getJobs(setId, keys)]);
      const jobsByKey = new Map(jobs.map((job) => [job?.key, job]));
      return Promise.all(setClaims.map((claim) => claim.refresh(jobsByKey.get(claim.reference.key), set)));
    };
    await Promise.all(
      Array.from(
        Map.groupBy(claims, ({ reference }) => reference.setId),
        refreshSet,
      ),
    );
  }

  /** If this process is killed before the check, the worker that sweeps the queue makes it. */
  #scheduleCheck(name: string): undefined {
    const check = this.#checks.getOrInsertComputed(name, () => ({ isStale: false }));
    check.isStale = true;
    if (check.done) return;
    const runChecks = async (): Promise<void> => {
      for (; check.isStale; await sleep(this.repository.clock, CHECK_INTERVAL_MS, this.#closeController.signal)) {
        check.isStale = false;
        await this.#check(name).catch((cause) => this.#reportError(createCompletionError(name, cause)));
      }
      this.#checks.delete(name);
    };
    check.done = runChecks();
  }

  /** Lambda has no sweeper, so the message stays until the check is done, and its redelivery repeats the check. */
  #checkUntilDone(name: string): Promise<unknown> {
    return this.#retrier.run(async () => {
      const set = await this.#check(name).catch((cause) => Promise.reject(createCompletionError(name, cause)));
      if (set?.finalCounts && set.status === "open")
        throw createCompletionError(name, "Its onComplete has not been sent yet.");
    });
  }

  async #check(name: string): Promise<SetRecord | undefined> {
    const set = await this.repository.findSet(name);
    return set && checkCompletion(this.repository, set);
  }
}
