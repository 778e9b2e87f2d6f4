/** A condition variable. Waiters resume in a microtask, so `notify` never re-enters its caller. */
export class Notifier {
  #nextNotification: PromiseWithResolvers<void> | undefined;

  /** Resolves at the next `notify`. */
  waitForNotification(): Promise<void> {
    this.#nextNotification ??= Promise.withResolvers();
    return this.#nextNotification.promise;
  }

  readonly notify = (): void => {
    this.#nextNotification?.resolve();
    this.#nextNotification = undefined;
  };

  async waitUntil(predicate: () => boolean): Promise<void> {
    while (!predicate()) await this.waitForNotification();
  }
}
