import type * as undici from "undici";
import { isLoopbackHost } from "../../util/loopback.js";
import { loadProxySupport, Pool, type ProxySupport } from "./undici.js";

const HTTP_VARIABLES = ["http_proxy", "HTTP_PROXY"];
const HTTPS_VARIABLES = ["https_proxy", "HTTPS_PROXY", ...HTTP_VARIABLES];

export type PoolFactory = (options: undici.Pool.Options) => Pool;

export function isProxySet(): boolean {
  return HTTPS_VARIABLES.some((name) => process.env[name]);
}

/** Returns a factory of pools that use the proxy environment variables, or undefined if none applies to `url`. */
export async function loadProxyPoolFactory(url: URL): Promise<PoolFactory | undefined> {
  const variable = (url.protocol === "https:" ? HTTPS_VARIABLES : HTTP_VARIABLES).find((name) => process.env[name]);
  if (!variable || isLoopbackHost(url.host)) return undefined;
  const address = String(process.env[variable]).trim();
  const proxyUrl = address.includes("://") ? address : `http://${address}`;
  const { EnvHttpProxyAgent, connect } = await loadProxySupport();
  const clientFactory = (origin: URL, options: object): undici.Dispatcher =>
    Object.assign(new Pool(origin, options) as undici.Pool, { connect: addStatusCheck(connect) });
  // Tunnel plain HTTP too, so that a response from the proxy is never mistaken for one from SQS.
  const proxyOptions = { httpProxy: proxyUrl, httpsProxy: proxyUrl, proxyTunnel: true, clientFactory };
  return (options) => {
    try {
      return new EnvHttpProxyAgent({ ...options, ...proxyOptions });
    } catch {
      // The original error contains the URL, including its password.
      throw new RangeError(`${variable} must be a proxy URL, such as http://proxy.example:3128`);
    }
  };
}

/** Distinguishes a transient proxy failure from a rejection. undici reports both as an aborted request. */
function addStatusCheck(connect: ProxySupport["connect"]): ProxySupport["connect"] {
  return async function (options) {
    const tunnel = await connect.call(this, options);
    const status = tunnel.statusCode;
    if (status === 200) return tunnel;
    tunnel.socket.on("error", () => {}).destroy();
    const isTransient = status === 408 || status === 429 || (status >= 500 && status !== 501);
    const code = isTransient ? "ProxyUnavailable" : "ProxyRefused";
    throw Object.assign(new Error(`The proxy responded to CONNECT with status ${status}`), { code });
  };
}
