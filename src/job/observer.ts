import type { Message } from "../message/message.js";
import type { Discard, Interruption } from "./attempt-events.js";
import type { Failure } from "./failure.js";
import type { JobAttempt } from "./job-attempt.js";
import type { MessageHandle } from "./message-handle.js";

export interface ProcessorObserver<T> {
  onStart(attempt: JobAttempt<T>): void;
  onProgress?(attempt: JobAttempt<T>): void;
  onWait?(): void;
  onSuccess(attempt: JobAttempt<T>, durationMs: number): void;
  onFailure(handle: MessageHandle, failure: Failure<T>): void;
  onDeadLetter(handle: MessageHandle, message: Message<T>, error: unknown, queueName: string): void;
  onRelease?(): void;
  onDiscard(handle: MessageHandle, discard: Discard<T>): void;
  /** A job that had started is released, or abandoned, without having failed. */
  onInterrupt(handle: MessageHandle, interruption: Interruption<T>): void;
  /** Receives the errors that do not stop processing. */
  onError(error: Error): void;
}
