// Restores the checkpoint and job set of a saved message, which a send otherwise never passes on.
import { SOURCE_ATTRIBUTE } from "../../message/message.js";
import type { PortableState } from "../../message/state.js";
import type { Queue } from "../../queue/queue.js";
import type { ScanTracker } from "../../queue/scan/scan-tracker.js";
import { type BulkEncoder, BulkSend, type SendAllOptions } from "../../queue/send/send-all.js";
import { Sender } from "../../queue/send/sender.js";
import { addState } from "./saved-message.js";
import type { Spool } from "./spool.js";

/** Like `queue.sendAll`, with the state of the job that `bodies` has just yielded. */
export function sendAllWithState(
  queue: Queue<string>,
  bodies: AsyncIterable<string>,
  options: SendAllOptions<string>,
  getJob: () => { state?: PortableState | undefined },
): Promise<{ sent: number }> {
  const { encoder } = queue.codec;
  const restoringEncoder: BulkEncoder<string> = {
    log: encoder.log,
    encode: (...parameters) => addState(encoder, encoder.encode(...parameters), getJob().state),
    createRejectedMessage: (cause) => encoder.createRejectedMessage(cause),
    // The command line has no hooks.
    runAfterSendHook() {},
  };
  return new BulkSend(restoringEncoder, new Sender(queue.queueClient), options).run(bodies);
}

/**
 * Makes the tracked jobs of `spool` pending, as a redrive does, so that a wait which follows does not end early.
 * Resolves to the number of messages that a worker will discard.
 */
export async function recordRestore(spool: Spool, queue: Queue<string>, tracker: ScanTracker): Promise<number> {
  const move = { queueUrl: await queue.url(), text: undefined };
  let obsoleteCount = 0;
  for await (const jobs of spool.readBatches()) {
    // A message that keeps its source is still a dead letter.
    const references = jobs.flatMap(({ state, options }) =>
      options.attributes?.[SOURCE_ATTRIBUTE] ? [] : (state?.jobSet ?? []),
    );
    const results = await Promise.all(references.map((reference) => tracker.recordMove(reference, move)));
    obsoleteCount += results.filter((canRun) => !canRun).length;
  }
  return obsoleteCount;
}
