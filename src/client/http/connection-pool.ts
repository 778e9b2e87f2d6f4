import type { Dispatcher, Pool as UndiciPool } from "undici";
import { areTimersFake } from "../../util/timers.js";
import type { PoolFactory } from "./proxy.js";
import type { Transport } from "./request.js";
import type { Pool } from "./undici.js";

/**
 * The connections to one origin. Before it reuses a connection, undici waits for the global `setImmediate`, which
 * never fires under fake timers. While timers are faked, each request therefore uses a new connection.
 */
export class ConnectionPool {
  readonly #keepAlivePool: Pool & Transport;
  #singleUsePool: Pool | undefined;

  constructor(
    private readonly createPool: PoolFactory,
    private readonly options: UndiciPool.Options,
  ) {
    this.#keepAlivePool = createPool(options);
  }

  get waitingPollCount(): number | undefined {
    return this.#keepAlivePool.waitingPollCount;
  }

  dispatch(request: Dispatcher.DispatchOptions, handler: Dispatcher.DispatchHandler): boolean {
    if (!areTimersFake()) return this.#keepAlivePool.dispatch(request, handler);
    this.#singleUsePool ??= this.createPool({ ...this.options, pipelining: 0, connectTimeout: 0 });
    return this.#singleUsePool.dispatch(request, handler);
  }

  async destroy(): Promise<void> {
    const destroyed = Promise.all([this.#keepAlivePool.destroy(), this.#singleUsePool?.destroy()]);
    // The sockets close regardless, but undici signals completion through `queueMicrotask`, which Jest fakes.
    if (!areTimersFake()) await destroyed;
  }
}
