import type { QueueClient } from "../../client/queue-client.js";

/** Above the largest tolerance of a scan's cutoff. A later message is recognized by its timestamp. */
const RECORDING_MS = 2000;

/** Records the messages that one client sends just after a flush or redrive is called, which no timestamp can tell. */
export class SendRecorder {
  readonly startMs: number;
  readonly #sends: Promise<readonly unknown[]>[] = [];
  readonly #ids = new Set<unknown>();

  private constructor(private readonly queueClient: QueueClient) {
    this.startMs = queueClient.client.clock.monotonicMs();
  }

  /** Starts recording synchronously, and stops when `operation` has settled. */
  static recordDuring<T>(queueClient: QueueClient, operation: (recorder: SendRecorder) => Promise<T>): Promise<T> {
    const recorder = new SendRecorder(queueClient);
    const { sendListeners } = queueClient.client;
    sendListeners.add(recorder.#onSend);
    return operation(recorder).finally(() => sendListeners.delete(recorder.#onSend));
  }

  /** Waits for the recorded sends, because a message can be received before its sender has the response. */
  async hasSent(id: string): Promise<boolean> {
    await Promise.all(this.#sends);
    return this.#ids.has(id);
  }

  readonly #onSend = (queueName: string, outcomes: Promise<readonly unknown[]>): void => {
    const { name, client } = this.queueClient;
    if (queueName !== name || client.clock.monotonicMs() > this.startMs + RECORDING_MS) return;
    this.#sends.push(outcomes.then((ids) => ids.map((id) => this.#ids.add(id))));
  };
}
