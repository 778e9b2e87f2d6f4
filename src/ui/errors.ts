// The web page imports this module, so it must not depend on Node.

/** A rejected request. The page displays `message`. */
export class HttpError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** A task was cancelled. `message` describes its partial result. */
export class CancellationError extends Error {}

/** A redrive copied the messages in `undeletedIds` and could not delete them. */
export class UndeletedMessagesError extends Error {
  constructor(
    message: string,
    readonly undeletedIds: string[],
  ) {
    super(message);
  }
}

export function assertWritable(isReadOnly: boolean, name: string): void {
  if (isReadOnly) throw new HttpError(403, `Cannot modify ${name} with --read-only.`);
}
