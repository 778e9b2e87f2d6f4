import { describeQueueOnce } from "../../client/description.js";
import { isAccessDenied, SqsError } from "../../client/errors.js";
import { FORMAT_ATTRIBUTE } from "../../message/message.js";
import { assertScanIsSafe } from "../../queue/dead-letters.js";
import { PERMISSION_PROBES } from "../../queue/permission-probes.js";
import type { Queue } from "../../queue/queue.js";
import type { ScanTracker } from "../../queue/scan/scan-tracker.js";
import { createSendPipeline } from "../../queue/send/send-pipeline.js";
import type { Clock } from "../../util/clock.js";
import { isJson } from "../../util/json.js";
import { validateNumber } from "../../util/options.js";
import { READ_TIMEOUT_MS, withReadTimeout } from "../deadline.js";
import { assertWritable, CancellationError, HttpError } from "../errors.js";
import type { Handlers, ReceiveRisk } from "../protocol.js";
import type { QueueRegistry } from "../queues/queue-registry.js";
import { ScanService } from "./scan-service.js";

// biome-ignore format: one list
type Method = "describeQueue" | "loadMessages" | "searchMessages" | "getMessage" | "sendMessage" | "redriveMessages" | "deleteMessages";

export function createMessageHandlers(
  registry: QueueRegistry,
  clock: Clock,
  isReadOnly: boolean,
  tracker: ScanTracker | undefined,
): Pick<Handlers, Method> {
  const scanService = new ScanService(tracker);

  /** Resolves the URL first, so that a misspelled name increments no receive count, and a lookup cannot delay a stop. */
  const resolveQueue = async (name: string): Promise<Queue<string>> => {
    const queue = registry.getQueue(name);
    await withReadTimeout(clock, queue.url());
    return queue;
  };
  const resolveWritableQueue = (name: string): Promise<Queue<string>> => {
    assertWritable(isReadOnly, name);
    return resolveQueue(name);
  };
  /** A scan can requeue or dead-letter a message, so read-only mode ignores `force`. */
  const assertCanScan = async (queue: Queue<string>, force: boolean | undefined): Promise<void> => {
    if (force && !isReadOnly) return;
    const rule = isReadOnly ? "is disabled by --read-only" : "must be confirmed with force: true";
    const createError = (reason: string): Error => new HttpError(403, `${reason} A scan ${rule}.`);
    await withReadTimeout(clock, assertScanIsSafe(queue, !queue.isFifo && !isReadOnly, createError));
  };
  const assessReceiveRisk = async ({ name, isFifo, queueClient }: Queue<string>): Promise<ReceiveRisk> => {
    const ledger = scanService.getLedger(name);
    return {
      canRequeue: !isFifo && !isReadOnly && !isAccessDenied(await PERMISSION_PROBES["sqs:SendMessage"]?.(queueClient)),
      exhaustedCount: ledger.countWithRemaining(0),
      lastReceiveCount: ledger.countWithRemaining(1),
    };
  };

  return {
    async describeQueue({ queue: name, ids, assessesRisk }) {
      const queue = registry.getQueue(name);
      const describedAtMs = clock.epochMs();
      const description = await describeQueueOnce(queue.queueClient, { timeoutMs: READ_TIMEOUT_MS });
      const hasRisk = assessesRisk && description.redrivePolicy;
      const receiveRisk = hasRisk ? await withReadTimeout(clock, assessReceiveRisk(queue)) : undefined;
      return { describedAtMs, ...description, receiveRisk, cacheSummary: scanService.getCache(name)?.getSummary(ids) };
    },

    searchMessages: async (input) => scanService.getCache(input.queue)?.search(input) ?? null,

    async loadMessages(input, context) {
      const queue = await resolveQueue(input.queue);
      await assertCanScan(queue, input.force);
      await scanService.load(queue, input, context);
    },

    async getMessage({ queue, id }) {
      const message = scanService.getCache(queue)?.getMessage(id);
      if (!message) throw new HttpError(404, `Message ${id} is no longer cached. Load the messages of ${queue} again.`);
      return message;
    },

    async sendMessage({ queue: name, text, format, delaySeconds, groupId }, { signal }) {
      const { queueClient, codec } = await resolveWritableQueue(name);
      if (format === "json" && !isJson(text))
        throw new HttpError(400, "The body is not valid JSON. Correct it, or send it as plain text.");
      const attributes = format === "text" ? { [FORMAT_ATTRIBUTE]: "text" } : undefined;
      const message = codec.encoder.encode(text, { delaySeconds, groupId, attributes });
      try {
        return { id: await createSendPipeline(queueClient, signal).send(message) };
      } catch (error) {
        if (!signal.aborted) throw error;
        const isUnconfirmed = error instanceof SqsError && error.maybeApplied;
        throw new CancellationError(
          isUnconfirmed ? "SQS did not confirm the send, but may have the job." : "The job was not sent.",
        );
      }
    },

    async redriveMessages(input, context) {
      const { ids, source, text, to } = input;
      const queue = await resolveWritableQueue(input.queue);
      const destination = to === undefined ? undefined : await resolveQueue(to);
      // These checks precede the scan, so that a request that cannot succeed increments no receive count.
      const summary = ids && scanService.getCache(queue.name)?.getSummary(ids);
      if (!destination && summary?.messageCount && summary.sources.length === 0)
        throw new HttpError(400, "The selected messages have no recorded source. Specify the destination queue.");
      const entry = text === undefined ? undefined : queue.codec.encoder.encode(text, { groupId: "any" }).entry;
      if (entry instanceof SqsError) throw entry;
      if (ids || source) await assertCanScan(queue, input.force);
      return scanService.redrive(queue, destination, input, context);
    },

    async deleteMessages(input, context) {
      const queue = await resolveWritableQueue(input.queue);
      validateNumber("sentBeforeMs", input.sentBeforeMs, 0, clock.epochMs());
      if (input.ids || input.source) await assertCanScan(queue, input.force);
      return input.purge ? scanService.purge(queue, context) : scanService.flush(queue, input, context);
    },
  };
}
