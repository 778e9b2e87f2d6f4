import { parseAddress } from "../../client/address.js";
import type { Queue } from "../../queue/queue.js";
import type { Sqs } from "../../queue/sqs.js";
import type { Clock } from "../../util/clock.js";
import { CachedLoader } from "../cached-loader.js";
import { withReadTimeout } from "../deadline.js";
import { HttpError } from "../errors.js";

const LIST_TTL_MS = 10_000;
const RELOAD_TIMEOUT_MS = 1000;

/** Caches the ListQueues result, and resolves queue names to URLs. */
export class QueueRegistry {
  /** Set by the first non-empty ListQueues result. */
  account: string | undefined;
  #urls = new Map<string, string>();
  readonly #nameLoader: CachedLoader<string[]>;

  constructor(
    private readonly sqs: Sqs,
    private readonly clock: Clock,
  ) {
    this.#nameLoader = new CachedLoader(clock, () => this.#fetchNames());
  }

  /** Returns the names in natural sort order. A slow reload yields the previous names, so that it delays no count. */
  listNames(): Promise<string[]> {
    const load = this.#nameLoader.get(LIST_TTL_MS);
    if (this.#urls.size === 0) return load;
    return withReadTimeout(this.clock, load, RELOAD_TIMEOUT_MS).catch((error) =>
      error instanceof HttpError ? [...this.#urls.keys()] : Promise.reject(error),
    );
  }

  /** Uses the text format, so that bodies are not parsed or re-serialized. */
  getQueue(name: string): Queue<string> {
    return this.sqs.queue(this.#urls.get(name) ?? name, { format: "text" });
  }

  async #fetchNames(): Promise<string[]> {
    const addresses = (await this.sqs.listQueues()).map((url) => ({ ...parseAddress(url), url }));
    this.account = addresses[0]?.account ?? this.account;
    const { compare } = new Intl.Collator("en", { numeric: true });
    this.#urls = new Map(addresses.sort((a, b) => compare(a.name, b.name)).map(({ name, url }) => [name, url]));
    return [...this.#urls.keys()];
  }
}
