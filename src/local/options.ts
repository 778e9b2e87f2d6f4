import { isIP } from "node:net";
import { type Clock, systemClock } from "../util/clock.js";
import { assertKnownKeys, createOptionError, validateInteger } from "../util/options.js";
import type { Authorizer } from "./actions/dispatch.js";
import { CONSISTENCY_OPTIONS, type ConsistencyOptions } from "./consistency-model.js";
import type { Faults } from "./fault-injector.js";
import type { LocalCredentials } from "./http/signature.js";
import type { InitialQueue } from "./initial-queues.js";

export interface LocalSqsOptions extends ConsistencyOptions {
  /** The default, 0, selects an unused port. */
  port?: number;
  /** The address to listen on. Default 127.0.0.1; 0.0.0.0 accepts connections from other machines and containers. */
  host?: string;
  /** The host names accepted in the `Host` header, in addition to `localhost` and `host`. */
  allowHosts?: readonly string[];
  /** The queues that exist before the first request. */
  queues?: readonly (string | InitialQueue)[];
  /** A directory that persists the queues and their messages across restarts. */
  dataDir?: string;
  /** A rate for each fault, or one number: the fraction of requests that get one of a mix of faults. */
  faults?: Faults | number;
  /** The same seed and requests reproduce the same faults and `realistic` behaviour. Default 0. */
  seed?: number;
  /** Enables signature verification, with these as the only valid credentials. */
  credentials?: LocalCredentials;
  /** The server's only source of time and timers. */
  clock?: Clock;
  /** Simulates an IAM policy: a request for which it returns false gets `AccessDenied`. */
  allow?: Authorizer;
  /** Whether to populate `ledger`, which retains every message body in memory. */
  ledger?: boolean;
}

type ResolvedOptions = Required<
  Omit<LocalSqsOptions, "credentials" | "allow" | "host" | "dataDir" | keyof ConsistencyOptions>
> &
  LocalSqsOptions;

export function resolveOptions(options: LocalSqsOptions): ResolvedOptions {
  assertKnownKeys("option", options, [
    "port",
    "host",
    "allowHosts",
    "queues",
    "dataDir",
    "faults",
    "seed",
    "credentials",
    "clock",
    "allow",
    "ledger",
    ...CONSISTENCY_OPTIONS,
  ]);
  const { credentials, allow, host, dataDir } = options;
  if (dataDir !== undefined && (typeof dataDir !== "string" || dataDir === "")) {
    throw createOptionError({ option: "dataDir", rule: "must be the path of a directory", value: dataDir });
  }
  if (credentials && !(credentials.accessKeyId && credentials.secretAccessKey)) {
    throw new TypeError("credentials must include accessKeyId and secretAccessKey");
  }
  if (allow !== undefined && typeof allow !== "function")
    throw new TypeError(`allow must be a function, got ${typeof allow}`);
  return {
    port: validateInteger("port", options.port ?? 0, 0, 65_535),
    host: host === undefined ? undefined : validateHost("host", host),
    allowHosts: validateArray("allowHosts", options.allowHosts).map((name) => validateHost("allowHosts", name)),
    queues: validateArray("queues", options.queues),
    dataDir,
    faults: options.faults ?? {},
    seed: validateInteger("seed", options.seed ?? 0, Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER),
    clock: options.clock ?? systemClock,
    ledger: options.ledger ?? false,
    credentials,
    allow,
  };
}

function validateArray<T>(option: string, value: readonly T[] = []): readonly T[] {
  if (Array.isArray(value)) return value;
  throw createOptionError({ option, rule: "must be an array", value }, TypeError);
}

/** Also rejects an empty `value`, for which Node would listen on all addresses. */
function validateHost(option: string, value: string): string {
  if (typeof value === "string" && (isIP(value) !== 0 || /^[\w.-]+$/.test(value))) return value;
  throw createOptionError({ option, rule: "must be a host name or an IP address, with no port", value });
}
