import { computeMessageBytes } from "../../message/attributes.js";
import { hasChecksumMismatch, type Message } from "../../message/message.js";
import { getSourceQueueName } from "../../queue/dead-letters.js";
import type { Queue } from "../../queue/queue.js";
import { MAX_PEEK_BYTES, ReasonCounter } from "../../queue/scan/peek.js";
import { getReasonLabel } from "../../queue/scan/reasons.js";
import { createSelection, getUserAttributes } from "../../queue/scan/selection.js";
import { SourceCounter } from "../../queue/scan/sources.js";
import { escapeControlCharacters, truncateText } from "../../util/text.js";
import type { ApiInput, CacheSummary, LoadFilter, MessageView, RequestContext, SearchResult } from "../protocol.js";

const PREVIEW_LENGTH = 200;

/** The messages of one peek, cached so that searching and viewing them does not increment their receive counts. */
export class MessageCache {
  readonly #entries = new Map<string, { message: Message<string>; label: string }>();
  #reachedLimit: SearchResult["reachedLimit"];
  #coverage: SearchResult["coverage"];
  #hasDeletions = false;

  private constructor(
    private readonly loadedAtMs: number,
    private readonly isFifo: boolean,
    private readonly loadFilter: LoadFilter | undefined,
  ) {}

  static async load(
    queue: Queue<string>,
    input: ApiInput<"loadMessages">,
    context: RequestContext,
  ): Promise<MessageCache> {
    const { maxCount, search, source, force } = input;
    const loadFilter = search || source !== undefined ? { search, source } : undefined;
    const cache = new MessageCache(queue.queueClient.client.clock.epochMs(), queue.isFifo, loadFilter);
    const sizeLimit = new AbortController();
    let byteCount = 0;
    const addMessage = (message: Message<string>): void => {
      cache.#entries.set(message.id, { message, label: getReasonLabel(message.deadLetter?.reason) });
      byteCount += computeMessageBytes(message.text, message.rawAttributes);
      if (byteCount >= MAX_PEEK_BYTES) sizeLimit.abort();
    };
    try {
      const { count, ...coverage } = await queue.peekEach(addMessage, {
        max: maxCount,
        force,
        filter: loadFilter && createFilter(loadFilter),
        signal: AbortSignal.any([context.signal, sizeLimit.signal]),
        onProgress: ({ count, seen }) => context.onProgress({ processedCount: count, scannedCount: seen }),
      });
      cache.#coverage = coverage;
      if (count >= maxCount) cache.#reachedLimit = "max";
    } catch (error) {
      if (!sizeLimit.signal.aborted || error !== sizeLimit.signal.reason) throw error;
      cache.#reachedLimit = "size";
    }
    return cache;
  }

  /** Returns the matches, newest first, or from a FIFO queue in the order of their delivery. */
  search({ search, source, label, rowCount }: ApiInput<"searchMessages">): SearchResult {
    const matchesSearch = createFilter({ search, source });
    const entries = [...this.#entries.values()];
    const searchMatches = entries.filter(({ message }) => matchesSearch(message));
    const reasonCounter = new ReasonCounter();
    if (entries.some(({ message }) => message.deadLetter))
      for (const entry of searchMatches) reasonCounter.add(entry.label, entry.message.id);
    const messages = searchMatches
      .filter((entry) => label === undefined || entry.label === label)
      .map(({ message }) => message);
    if (!this.isFifo) messages.sort((a, b) => b.sentAt.getTime() - a.sentAt.getTime());
    const ids = messages.map(({ id }) => id);
    return {
      loadedAtMs: this.loadedAtMs,
      loadFilter: this.loadFilter,
      cachedCount: entries.length,
      isExhausted: this.#hasDeletions && entries.length === 0,
      sources: this.getSummary().sources,
      reachedLimit: this.#reachedLimit,
      coverage: this.#coverage,
      reasons: reasonCounter.groups,
      ids,
      hiddenIds: [...new Set(this.#entries.keys()).difference(new Set(ids))],
      rows: messages.slice(0, rowCount).map((message) => ({
        id: message.id,
        sentAtMs: message.sentAt.getTime(),
        preview: escapeControlCharacters(truncateText(message.text, PREVIEW_LENGTH).replace(/\s+/g, " ")),
        sourceQueue: getSourceQueueName(message),
        groupId: message.groupId,
      })),
    };
  }

  getMessage(id: string): MessageView | undefined {
    const message = this.#entries.get(id)?.message;
    if (!message) return undefined;
    const { text, sentAt, receiveCount, groupId, deadLetter, error, largeBody, jobSet } = message;
    return {
      id,
      text,
      attributes: getUserAttributes(message),
      sentAtMs: sentAt.getTime(),
      receiveCount,
      groupId,
      sourceQueue: getSourceQueueName(message),
      jobSet: jobSet && { name: jobSet.name, key: jobSet.key },
      reason: deadLetter?.reason,
      // Ignore the "not downloaded" error of an S3 pointer: the page never fetches its body.
      errorMessage: largeBody && !hasChecksumMismatch(message) ? undefined : error?.message,
      largeBody,
    };
  }

  /** Summarizes the cached messages among `ids`, or by default all. */
  getSummary(ids: readonly string[] = [...this.#entries.keys()]): CacheSummary {
    const messages = ids.flatMap((id) => this.#entries.get(id)?.message ?? []);
    const counter = new SourceCounter();
    for (const message of messages) counter.add(getSourceQueueName(message));
    const isPartial = Boolean(this.loadFilter || this.#reachedLimit || this.#coverage?.blockedGroups);
    return { messageCount: messages.length, sources: counter.sources, isPartial };
  }

  deleteMessages(ids: Iterable<string>): void {
    for (const id of ids) if (this.#entries.delete(id)) this.#hasDeletions = true;
  }
}

function createFilter({ search, source }: LoadFilter): (message: Message<string>) => boolean {
  const matchesSearch = search ? createSearchFilter(search) : () => true;
  return (message) =>
    (source === undefined || (getSourceQueueName(message) ?? null) === source) && matchesSearch(message);
}

/** Matches `text` as `--match` or `--reason` would, or in any other field that the page shows. */
function createSearchFilter(text: string): (message: Message<string>) => boolean {
  const filters = [{ match: text }, { reason: text }].map((filter) => createSelection({ filter }).filter);
  return (message) => {
    const fields = [
      message.id,
      message.groupId,
      getSourceQueueName(message),
      ...Object.keys(getUserAttributes(message)),
    ];
    return filters.some((filter) => filter?.(message) === true) || fields.some((field) => field?.includes(text));
  };
}
