import type { BatchAction, Batches } from "../client/api.js";
import { Batcher } from "../client/batcher.js";
import { SqsError } from "../client/errors.js";
import type { EntryOutcome, QueueClient } from "../client/queue-client.js";

export type SharedBatch<A extends BatchAction> = (entry: Batches[A]["entry"]) => Promise<void>;

type PendingCall<A extends BatchAction> = { entry: Batches[A]["entry"]; resolve(outcome: EntryOutcome<A>): void };

/** Returns a function that batches concurrent calls of `action`. Each call settles with its entry's outcome. */
export function createSharedBatch<A extends BatchAction>(queueClient: QueueClient, action: A): SharedBatch<A> {
  const { clock, inFlightOperations } = queueClient.client;
  const batcher = new Batcher<PendingCall<A>>(
    async (calls) => {
      const entries = calls.map((call) => call.entry);
      const outcomes = await queueClient.callBatch(action, entries);
      for (const [index, call] of calls.entries()) call.resolve(outcomes[index] as EntryOutcome<A>);
    },
    { clock },
  );
  return async (entry) => {
    const outcome = await inFlightOperations.track(() => new Promise((resolve) => batcher.add({ entry, resolve })));
    if (outcome instanceof SqsError) throw outcome;
  };
}
