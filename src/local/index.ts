import { Sqs } from "../queue/sqs.js";
import type { LocalSqsOptions } from "./options.js";
import { type LocalServer, startServer } from "./server.js";
import { REGION } from "./store/arn.js";

export { DataDirError } from "./disk/data-dir-error.js";
export type { Faults } from "./fault-injector.js";
export type { InitialQueue } from "./initial-queues.js";
export type { Counts, LedgerEntry } from "./ledger.js";
export type { LocalSqsOptions } from "./options.js";

export interface LocalSqs extends LocalServer, AsyncDisposable {
  /** A client of this server. `close` closes it too. */
  readonly sqs: Sqs;
}

/** Starts an SQS server for development and tests: by default in memory, and on loopback. */
export async function startLocalSqs(options: LocalSqsOptions = {}): Promise<LocalSqs> {
  const server = await startServer(options);
  // Explicit credentials, so that the client never resolves real ones from the environment.
  const credentials = options.credentials ?? { accessKeyId: "local", secretAccessKey: "local" };
  const sqs = new Sqs({ endpoint: server.endpoint, region: REGION, credentials, clock: options.clock });
  const close = async (): Promise<void> => {
    // Close the client first, with faults disabled, so that its pending sends complete while the server is listening.
    server.setFaults({});
    try {
      await sqs.close();
    } finally {
      await server.close();
    }
  };
  return { ...server, sqs, close, [Symbol.asyncDispose]: close };
}
