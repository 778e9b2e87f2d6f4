import { CancellationError } from "./errors.js";

/** Lets the page cancel a task without closing its connection, which still has to deliver the partial count. */
export class CancellationRegistry {
  readonly #controllers = new Map<string, AbortController>();

  /** Creates the controller on first use: `cancelTask` uses another connection, so it can arrive before its task. */
  getController(taskId: string): AbortController {
    return this.#controllers.getOrInsertComputed(taskId, () => new AbortController());
  }

  cancelTask(taskId: string): void {
    this.getController(taskId).abort(new CancellationError("Nothing was moved or deleted."));
  }

  deleteTask(taskId: string): void {
    this.#controllers.delete(taskId);
  }
}
