import { AsyncResource } from "node:async_hooks";
import Deque from "denque";
import type { Dispatcher, Pool as UndiciPool } from "undici";
import { startIdleMeasurement } from "../../util/event-loop.js";
import { performance, setImmediate, setTimeout } from "../../util/timers.js";
import { buildConnector, Client, type Pool } from "./undici.js";

const TICK_MS = 1;
/** The next tick cannot tell whether the event loop is idle until these handshakes have been computed. */
const CONNECTIONS_PER_IDLE_TICK = 3;
const CONNECTIONS_PER_EAGER_TICK = 8;

interface GrowthLimits {
  /** Up to this many connections open however busy the event loop is: a backlog needs them, and gains most if they come first. */
  readonly eagerCount: number;
  /** A request that has waited this long gets a new connection, however busy the event loop is. */
  readonly maxWaitMs: number;
}

const GROWTH_LIMITS: GrowthLimits = { eagerCount: 64, maxWaitMs: 500 };

class WaitingRequest extends AsyncResource {
  readonly sinceMs = performance.now();

  constructor(
    readonly options: Dispatcher.DispatchOptions,
    readonly handler: Dispatcher.DispatchHandler,
  ) {
    super("SqsCrewRequest");
  }
}

/** The requests of one kind: polls, or all others. */
class RequestQueue {
  readonly waiting = new Deque<WaitingRequest>();
  /** The connections that serve a request of this kind. */
  readonly busyClients = new Set<Client>();
}

/**
 * The TLS connections to one origin. A handshake costs as much CPU time as ten requests or more, so a request that
 * finds no idle connection waits for one, and beyond `eagerCount` the pool grows only while the event loop has time.
 *
 * The pool has no maximum size, and a request never depends on the end of a poll, which `blocking` marks.
 */
export class TlsPool implements Pool {
  readonly #clientOptions: UndiciPool.Options;
  /** A stack, so that surplus connections stay unused and expire. */
  readonly #idleClients: Client[] = [];
  readonly #polls = new RequestQueue();
  readonly #others = new RequestQueue();
  /** Replaces undici's cache, whose weak references make about half of the handshakes full ones. */
  #session: Buffer | undefined;
  #isTickScheduled = false;
  #isDestroyed = false;

  constructor(
    private readonly origin: string,
    options: UndiciPool.Options,
    private readonly limits = GROWTH_LIMITS,
  ) {
    const connectorOptions = { allowH2: options.allowH2, timeout: options.connectTimeout, ...options.connect };
    this.#clientOptions = {
      ...options,
      connect: (target, callback) => {
        const connect = buildConnector({ ...connectorOptions, session: this.#session, maxCachedSessions: 0 });
        return connect(target, callback).on("session", (session) => {
          this.#session = session;
        });
      },
    };
  }

  get waitingPollCount(): number {
    return this.#polls.waiting.length;
  }

  dispatch(options: Dispatcher.DispatchOptions, handler: Dispatcher.DispatchHandler): boolean {
    const queue = options.blocking ? this.#polls : this.#others;
    const needsConnection = queue.busyClients.size === 0 || this.#isDestroyed;
    const client = this.#takeIdleClient() ?? (needsConnection ? this.#createClient() : undefined);
    if (client) {
      this.#send(client, queue, options, handler);
    } else {
      queue.waiting.push(new WaitingRequest(options, handler));
      this.#scheduleTick();
    }
    return true;
  }

  async destroy(): Promise<void> {
    this.#isDestroyed = true;
    const clients = [...this.#idleClients.splice(0), ...this.#polls.busyClients, ...this.#others.busyClients];
    const destroyed = Promise.all(clients.map((client) => client.destroy()));
    for (let queue = this.#getNextQueue(); queue; queue = this.#getNextQueue()) this.#sendNext(queue);
    await destroyed;
  }

  #takeIdleClient(): Client | undefined {
    let client = this.#idleClients.pop();
    while (client && !client.stats.connected) client = this.#idleClients.pop();
    return client;
  }

  /** The client connects when it gets a request. After `destroy`, it rejects that request instead. */
  #createClient(): Client {
    const client = new Client(this.origin, this.#clientOptions);
    if (this.#isDestroyed) void client.destroy();
    client.on("drain", () => this.#onDrain(client));
    return client;
  }

  #send(
    client: Client,
    queue: RequestQueue,
    options: Dispatcher.DispatchOptions,
    handler: Dispatcher.DispatchHandler,
  ): void {
    queue.busyClients.add(client);
    client.dispatch(options, handler);
    // No `drain` event follows a request that undici has rejected as invalid.
    if (client.stats.size === 0) setImmediate(() => this.#onDrain(client));
  }

  #sendNext(queue: RequestQueue, client = this.#createClient()): void {
    const request = queue.waiting.shift() as WaitingRequest;
    request.runInAsyncScope(this.#send, this, client, queue, request.options, request.handler);
  }

  /** Polls come last, because they add work, while the other requests complete it. */
  #getNextQueue(): RequestQueue | undefined {
    if (this.#others.waiting.length > 0) return this.#others;
    return this.#polls.waiting.length > 0 ? this.#polls : undefined;
  }

  #onDrain(client: Client): void {
    const { size, connected } = client.stats;
    if (size > 0 || !(this.#polls.busyClients.delete(client) || this.#others.busyClients.delete(client))) return;
    if (!connected) return;
    const queue = this.#getNextQueue();
    if (queue) this.#sendNext(queue, client);
    else this.#idleClients.push(client);
  }

  #scheduleTick(): void {
    if (this.#isTickScheduled) return;
    this.#isTickScheduled = true;
    const wasIdle = startIdleMeasurement();
    setTimeout(() => {
      this.#isTickScheduled = false;
      const busyCount = this.#polls.busyClients.size + this.#others.busyClients.size;
      // Without a session to resume, each would need a full handshake.
      const eagerCount = this.#session ? Math.min(CONNECTIONS_PER_EAGER_TICK, this.limits.eagerCount - busyCount) : 0;
      this.#addConnections(Math.max(eagerCount, wasIdle() ? CONNECTIONS_PER_IDLE_TICK : 0));
      if (this.#getNextQueue()) this.#scheduleTick();
    }, TICK_MS);
  }

  /** Adds one for each overdue request, and up to `count` for the others. */
  #addConnections(count: number): void {
    const overdueSinceMs = performance.now() - this.limits.maxWaitMs;
    for (const queue of [this.#others, this.#polls])
      while ((queue.waiting.peekFront()?.sinceMs ?? Infinity) < overdueSinceMs) this.#sendNext(queue);
    for (let addedCount = 0; addedCount < count; addedCount++) {
      const queue = this.#getNextQueue();
      if (queue) this.#sendNext(queue);
    }
  }
}
