import Deque from "denque";
import { Notifier } from "../../util/notifier.js";
import type { InputRecorder, PendingInput, RecordedInput } from "./input-recorder.js";

/** The most inputs, and characters of them, whose records are being written or that wait for their send. */
const MAX_BUFFERED_INPUTS = 1000;
const MAX_BUFFERED_LENGTH = 16 * 2 ** 20;

/** Yields the inputs that need a message, in their order, while the records of later ones are being written. */
export async function* recordInputs<T>(
  bodies: Iterable<T> | AsyncIterable<T>,
  recorder: InputRecorder<T>,
  onSkip: () => void,
): AsyncGenerator<RecordedInput<T>> {
  const buffer = new Deque<PendingInput<T>>();
  const [inputNotifier, capacityNotifier] = [new Notifier(), new Notifier()];
  let bufferedLength = 0;
  let hasEnded = false;
  const getFillFraction = (): number =>
    Math.max(buffer.length / MAX_BUFFERED_INPUTS, bufferedLength / MAX_BUFFERED_LENGTH);

  const readAll = async (): Promise<void> => {
    for await (const body of bodies) {
      if (hasEnded) return;
      const input = recorder.record(body);
      // It is awaited in order, or never if the send stops.
      input.result.catch(ignoreError);
      buffer.push(input);
      bufferedLength += input.textLength;
      inputNotifier.notify();
      if (getFillFraction() >= 1) await capacityNotifier.waitForNotification();
      if (hasEnded) return;
    }
  };
  const onEnd = (): void => {
    hasEnded = true;
    inputNotifier.notify();
    capacityNotifier.notify();
  };
  const reading = readAll();
  reading.then(onEnd, onEnd);

  try {
    for (;;) {
      if (buffer.isEmpty()) await inputNotifier.waitUntil(() => hasEnded || !buffer.isEmpty());
      const input = buffer.shift();
      if (!input) return await reading;
      const recorded = await input.result;
      bufferedLength -= input.textLength;
      // Not sooner, so that many records share a transaction.
      if (getFillFraction() <= 0.5) capacityNotifier.notify();
      if (recorded) yield recorded;
      else onSkip();
    }
  } finally {
    onEnd();
  }
}

function ignoreError(): void {}
