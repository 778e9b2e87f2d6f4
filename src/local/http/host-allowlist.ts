import type { IncomingMessage } from "node:http";
import { type AddressInfo, isIP } from "node:net";
import { isLoopbackHost } from "../../util/loopback.js";
import { ServiceError, truncateValue } from "../service-error.js";

const HOST_AND_PORT = /^(?:([\w.-]+)|\[([\da-f:.]+)\])(?::\d+)?$/i;

/** Validates the `Host` header, and rejects requests from web pages. */
export class HostAllowlist {
  readonly #names: ReadonlySet<string>;
  readonly #allowsIpAddresses: boolean;

  constructor(listenHost: string | undefined, allowedHosts: readonly string[]) {
    this.#names = new Set([...allowedHosts, listenHost ?? "localhost"].map((name) => name.toLowerCase()));
    // Behind a port mapping, the server's external address is unknown. An IP address is immune to DNS rebinding.
    this.#allowsIpAddresses = listenHost !== undefined;
  }

  assertAllowed({ headers, method }: IncomingMessage): void {
    const { origin, host = "", "sec-fetch-site": fetchSite } = headers;
    if (origin !== undefined || fetchSite !== undefined) denyAccess("Origin and Sec-Fetch-Site are not allowed");
    if (isLoopbackHost(host)) return;
    // After DNS rebinding, only the Host header identifies a request from a web page.
    if (!this.#has(host)) denyAccess(`Host ${truncateValue(host)} is not in --allow-host or allowHosts`);
    // Over plain HTTP, browsers send Sec-Fetch-Site only to loopback, and an image's GET has no Origin.
    if (method !== "POST" && !headers.authorization?.startsWith("AWS4-")) {
      denyAccess(`an unsigned ${method} requires a loopback Host, because a web page can send one`);
    }
  }

  #has(host: string): boolean {
    const [, hostname, ipv6Address] = HOST_AND_PORT.exec(host) ?? [];
    const name = (hostname ?? ipv6Address ?? "").toLowerCase();
    return this.#names.has(name) || (this.#allowsIpAddresses && isIP(name) !== 0);
  }
}

/** Returns the URL at which a client on this machine can connect to a server bound to `address` and `port`. */
export function formatEndpoint({ address, port }: AddressInfo): string {
  const host = { "0.0.0.0": "127.0.0.1", "::": "::1" }[address] ?? address;
  return `http://${isIP(host) === 6 ? `[${host}]` : host}:${port}`;
}

function denyAccess(reason: string): never {
  throw new ServiceError("AccessDeniedException", `The local server rejected the request: ${reason}.`);
}
