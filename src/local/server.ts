import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { sumBy } from "../util/collections.js";
import { createOptionError } from "../util/options.js";
import { ACTION_NAMES } from "./actions/dispatch.js";
import { ConsistencyModel } from "./consistency-model.js";
import { openDataDir } from "./disk/data-dir.js";
import { FaultInjector, type Faults } from "./fault-injector.js";
import { Gateway } from "./http/gateway.js";
import { formatEndpoint, HostAllowlist } from "./http/host-allowlist.js";
import { ResponseWriter } from "./http/response-writer.js";
import { ensureQueue } from "./initial-queues.js";
import { type Counts, Ledger, type LedgerEntry } from "./ledger.js";
import { type LocalSqsOptions, resolveOptions } from "./options.js";
import { Account } from "./store/account.js";
import type { Depth } from "./store/depth-history.js";

export interface LocalServer {
  readonly endpoint: string;
  /** The message events in chronological order. Empty without the `ledger` option. */
  readonly ledger: LedgerEntry[];
  counts(): Counts;
  /** The queue's exact message counts, unaffected by `countLagSeconds`. */
  depth(queueName: string): Depth;
  /** Synchronously deletes all messages, in any state, from one queue or all. Returns the number deleted. */
  reset(queue?: string | { readonly name: string }): number;
  /** Replaces the fault rates; `{}` disables all faults. */
  setFaults(faults: Faults | number): void;
  /** Ends all long polls and connections, and releases the port and the data directory. */
  close(): Promise<void>;
}

/** With Node's default of 511, a burst of new connections waits for TCP retransmission. */
const BACKLOG = 8192;

export async function startServer(userOptions: LocalSqsOptions = {}): Promise<LocalServer> {
  const options = resolveOptions(userOptions);
  const { clock, seed } = options;
  const ledger = new Ledger(clock, options.ledger);
  const faults = new FaultInjector(seed, ACTION_NAMES, () => ledger.recordFault());
  faults.configure(options.faults);
  const consistency = new ConsistencyModel(userOptions, seed);
  const account = new Account(clock, ledger, faults, consistency);
  const responseWriter = new ResponseWriter(clock, consistency);
  const allowlist = new HostAllowlist(options.host, options.allowHosts);
  const gateway = new Gateway(account, responseWriter, allowlist, options.credentials, options.allow);
  // An `import` of node:http would load Node's fetch, which sets a global dispatcher.
  const { createServer } = process.getBuiltinModule("node:http");
  // Idle connections stay open: like SQS, the server sends no Keep-Alive hint.
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => gateway.handle(request, response));

  const closeDataDir = options.dataDir ? await openDataDir(options.dataDir, account) : undefined;
  const close = async (): Promise<void> => {
    const closePromise = new Promise((resolve) => server.close(resolve));
    server.closeAllConnections();
    for (const queue of account.listQueues()) queue.polls.endAll();
    account.taskRunner.pauseAll();
    responseWriter.cancelAll();
    await closePromise;
    try {
      account.listener?.commit();
    } finally {
      await closeDataDir?.();
    }
  };
  try {
    // Listen last, so that the initial queues exist before the first request.
    for (const queue of options.queues) ensureQueue(account, queue);
    await once(server.listen({ host: options.host ?? "127.0.0.1", port: options.port, backlog: BACKLOG }), "listening");
    account.listener?.commit();
  } catch (error) {
    // Discard uncommitted changes, so that a failed start does not modify the data directory.
    account.listener = undefined;
    await close();
    throw error;
  }

  return {
    endpoint: formatEndpoint(server.address() as AddressInfo),
    ledger: ledger.entries,
    counts: () => ledger.getCounts(),
    depth(queueName) {
      const queue = account.getQueue(queueName);
      queue.processDueEvents();
      return { ...queue.depth };
    },
    reset(queue) {
      // An object without `name` is an error, and must not reset all queues.
      const name = typeof queue === "object" ? (queue?.name ?? "") : queue;
      if (name !== undefined && !account.findQueue(name)) {
        throw createOptionError({ option: "queue", rule: "must be an existing queue or its name", value: name });
      }
      const removedCounts = Object.values(account.resetQueues(name));
      account.listener?.commit();
      return sumBy(removedCounts, Number);
    },
    setFaults: (rates) => faults.configure(rates),
    close,
  };
}
