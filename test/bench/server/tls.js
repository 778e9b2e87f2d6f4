import { execFileSync } from "node:child_process";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createServer } from "node:tls";
import { startLocalSqs } from "../../../dist/local/index.js";

const HOST = "127.0.0.1";
/** The default delay of each response, in every benchmark. */
export const LATENCY_MS = [10, 40];
const REQUEST_CHANNEL = "http.server.request.start";

/** Writes a temporary key and a self-signed certificate to `directory`. */
export function createCertificate(directory) {
  const keyFile = join(directory, "key.pem");
  const certificateFile = join(directory, "certificate.pem");
  const opensslArgs = `req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=bench -addext subjectAltName=IP:${HOST}`;
  execFileSync("openssl", [...opensslArgs.split(" "), "-keyout", keyFile, "-out", certificateFile], { stdio: "pipe" });
  return { keyFile, certificateFile };
}

/**
 * Starts a local server that also listens for TLS at `tlsEndpoint`. Its HTTP server reads the TLS sockets directly,
 * because a proxy would add to the server's CPU time, and make it the bottleneck sooner.
 */
export async function startTlsSqs(options, { keyFile, certificateFile }) {
  const local = await startLocalSqs({ latencyMs: LATENCY_MS, ...options });
  const httpServer = await findHttpServer(local);
  const tlsCounts = { connectionCount: 0, fullHandshakeCount: 0 };
  const tlsOptions = { key: readFileSync(keyFile), cert: readFileSync(certificateFile), noDelay: true };
  const tlsServer = createServer(tlsOptions, (socket) => {
    tlsCounts.connectionCount++;
    if (!socket.isSessionReused()) tlsCounts.fullHandshakeCount++;
    httpServer.emit("connection", socket);
  });
  await once(tlsServer.listen({ host: HOST, port: 0, backlog: 8192 }), "listening");
  return {
    ...local,
    tlsEndpoint: `https://${HOST}:${tlsServer.address().port}`,
    counts: () => ({ ...local.counts(), ...tlsCounts }),
    close() {
      tlsServer.close();
      return local.close();
    },
  };
}

/** `startLocalSqs` does not expose its `http.Server`, but Node publishes it with each request. */
async function findHttpServer({ endpoint, sqs }) {
  let httpServer;
  const onRequest = ({ server }) => {
    if (server.address().port === Number(new URL(endpoint).port)) httpServer = server;
  };
  subscribe(REQUEST_CHANNEL, onRequest);
  await sqs.listQueues();
  unsubscribe(REQUEST_CHANNEL, onRequest);
  return httpServer;
}
