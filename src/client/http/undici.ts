// The only file that loads undici. Its main entry would load all of fetch and install a global dispatcher for the
// application's `fetch`, and Bun replaces that entry with a stub. So the dispatchers are imported from `lib/`.
import type { TLSSocket } from "node:tls";
import type * as undici from "undici";
import connectorBuilder from "undici/lib/core/connect.js";
import clientClass from "undici/lib/dispatcher/client.js";
import poolClass from "undici/lib/dispatcher/pool.js";

/** Without the main entry, a dispatcher has no `request`, `connect` and the like. */
export type Pool = Pick<undici.Pool, "dispatch" | "destroy">;
export const Pool: new (origin: string | URL, options: undici.Pool.Options) => Pool = poolClass;

/** One connection. */
export type Client = Pick<undici.Client, "dispatch" | "destroy" | "on" | "stats">;
export const Client: new (origin: string, options: undici.Client.Options) => Client = clientClass;

/** undici's types omit that a connector returns its socket. */
type TlsConnector = (...args: Parameters<undici.buildConnector.connector>) => TLSSocket;
export const buildConnector: (options: object) => TlsConnector = connectorBuilder;

export interface ProxySupport {
  EnvHttpProxyAgent: new (options: undici.EnvHttpProxyAgent.Options) => Pool;
  connect(this: Pool, options: undici.Dispatcher.ConnectOptions): Promise<undici.Dispatcher.ConnectData>;
}

export async function loadProxySupport(): Promise<ProxySupport> {
  const agent = await import("undici/lib/dispatcher/env-http-proxy-agent.js");
  const connect = await import("undici/lib/api/api-connect.js");
  return { EnvHttpProxyAgent: agent.default, connect: connect.default };
}
