import { readFileSync } from "node:fs";
import { createSecureContext, type SecureContext } from "node:tls";
import { getErrorMessage } from "../../util/text.js";
import type { SharedConfig } from "../config/shared-config.js";
import { ConnectionPool } from "./connection-pool.js";
import { type AnyDispatcher, createCustomTransport } from "./custom-dispatcher.js";
import { isProxySet, loadProxyPoolFactory, type PoolFactory } from "./proxy.js";
import type { Transport } from "./request.js";
import { TlsPool } from "./tls-pool.js";
import { Pool } from "./undici.js";

/** Longer than the 10 s between the heartbeats of a queue with the default visibility timeout. */
const KEEP_ALIVE_MS = 15_000;

/** The connection pools of one client. They are unbounded, so a long poll never blocks a delete. */
export class Connections {
  readonly #pools = new Map<string, ConnectionPool>();
  readonly #customTransport: Transport | undefined;

  constructor(
    dispatcher: AnyDispatcher | undefined,
    private readonly config: SharedConfig,
  ) {
    this.#customTransport = dispatcher && createCustomTransport(dispatcher);
  }

  async getTransport(url: URL): Promise<Transport> {
    if (this.#customTransport) return this.#customTransport;
    const caBundle = url.protocol === "https:" ? this.config.get("ca_bundle") : undefined;
    const createProxyPool = await loadProxyPoolFactory(url);
    return this.#pools.getOrInsertComputed(url.origin, () => createPool(url, caBundle, createProxyPool));
  }

  /** Whether a proxy or a CA bundle is set. */
  areCustomized(): boolean {
    return isProxySet() || this.config.get("ca_bundle") !== undefined;
  }

  async close(): Promise<void> {
    await Promise.all(this.#pools.values().map((pool) => pool.destroy()));
  }
}

function createPool(url: URL, caBundle: string | undefined, createProxyPool: PoolFactory | undefined): ConnectionPool {
  const connect = url.protocol === "https:" ? { secureContext: createTlsContext(caBundle) } : undefined;
  // Each request has its own timeout, so undici's timers would only add overhead.
  // Over HTTP/2, deletes and heartbeats would share a connection with large responses, and fail with it.
  const options = { connect, allowH2: false, headersTimeout: 0, bodyTimeout: 0, keepAliveTimeout: KEEP_ALIVE_MS };
  const PoolClass = url.protocol === "https:" ? TlsPool : Pool;
  return new ConnectionPool(createProxyPool ?? ((poolOptions) => new PoolClass(url.origin, poolOptions)), options);
}

/** The pool shares this context. Node would otherwise create one per connection. */
function createTlsContext(caBundle: string | undefined): SecureContext {
  try {
    return createSecureContext({ ca: caBundle && readFileSync(caBundle) });
  } catch (cause) {
    throw new RangeError(`The file in AWS_CA_BUNDLE or ca_bundle cannot be read: ${getErrorMessage(cause)}`, { cause });
  }
}
