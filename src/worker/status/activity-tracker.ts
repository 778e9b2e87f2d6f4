import type { Cancel, Clock } from "../../util/clock.js";
import type { EventDispatcher } from "./events.js";

const IDLE_AFTER_MS = 1000;

/** Emits `busy` and `idle`. A short gap between two jobs emits neither, because listeners may call AWS on each event. */
export class ActivityTracker<T> {
  #isBusy = false;
  #cancelIdleTimer: Cancel | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly events: EventDispatcher<T>,
  ) {}

  recordStart(): void {
    this.#cancelIdleTimer?.();
    this.#cancelIdleTimer = undefined;
    if (this.#isBusy) return;
    this.#isBusy = true;
    this.events.emit("busy", undefined);
  }

  /** No job is running, and none can start. */
  recordNoJobs(): void {
    if (this.#isBusy) this.#cancelIdleTimer ??= this.clock.after(IDLE_AFTER_MS, () => this.emitIdle());
  }

  emitIdle(): void {
    this.#cancelIdleTimer?.();
    if (!this.#isBusy) return;
    this.#isBusy = false;
    this.events.emit("idle", undefined);
  }
}
