import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { validateInteger } from "../../util/options.js";
import { createSystemError } from "../errors.js";

/** Call this before starting the worker, so that a port conflict does not increase any message's receive count. */
export async function openHealthPort(port: number, host = "127.0.0.1"): Promise<{ server: Server; url: string }> {
  // An `import` of node:http would load Node's fetch, which delays the start of every worker by 30 ms.
  const { createServer } = process.getBuiltinModule("node:http");
  const server = createServer().listen(validateInteger("healthPort", port, 0, 65_535), host);
  await once(server, "listening").catch((cause) => {
    throw createSystemError(`listen on ${host}, port ${port}`, cause, "Check --health-port and --health-host.");
  });
  const { address, family, port: boundPort } = server.address() as AddressInfo;
  return { server, url: `http://${family === "IPv6" ? `[${address}]` : address}:${boundPort}` };
}
