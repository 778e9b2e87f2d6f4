import { randomUUID } from "node:crypto";
import type { Cancel } from "../../util/clock.js";
import { createRequestError } from "../service-error.js";
import type { MoveTask } from "./move-task.js";
import type { LocalQueue, QueueContext } from "./queue.js";

export const MAX_LISTED_TASKS = 10;

/** Runs move tasks. Each moves `perSecond` messages per second, or all in one step if `perSecond` is undefined. */
export class MoveTaskRunner {
  readonly #stepTimers = new Map<LocalQueue, Cancel>();

  constructor(private readonly context: QueueContext) {}

  start(source: LocalQueue, destination: string | undefined, ratePerSecond: number | undefined): MoveTask {
    if (getRunningTask(source)) {
      throw createRequestError(
        "There is already a task running. Only one active task is allowed for a source queue arn at a given time.",
      );
    }
    source.processDueEvents();
    const task: MoveTask = {
      id: randomUUID(),
      destination,
      perSecond: ratePerSecond,
      startedEpochMs: this.context.clock.epochMs(),
      toMove: source.depth.visible,
      moved: 0,
      status: "RUNNING",
      failureReason: undefined,
    };
    source.moveTasks = [task, ...source.moveTasks].slice(0, MAX_LISTED_TASKS);
    this.runStep(source);
    return task;
  }

  /** Moves the next batch of messages, if `source` has a running task. */
  runStep(source: LocalQueue): void {
    const task = getRunningTask(source);
    if (!task) return;
    this.#stepTimers.delete(source);
    source.processDueEvents();
    const targetCount = Math.min(task.toMove, task.moved + (task.perSecond ?? task.toMove));
    const changedQueues = new Set([source]);
    while (task.status === "RUNNING" && task.moved < targetCount) {
      const message = source.messages.order.peekNext(undefined);
      const name = task.destination ?? message?.content.deadLetterSource;
      const target = name === undefined ? undefined : this.context.findQueue(name);
      if (!message) {
        task.status = "COMPLETED";
      } else if (!target) {
        task.status = "FAILED";
        task.failureReason = name ? "AWS.SimpleQueueService.NonExistentQueue" : "CouldNotDetermineMessageSource";
      } else {
        source.move(message, target);
        changedQueues.add(target);
        task.moved++;
      }
    }
    if (task.moved === task.toMove) task.status = "COMPLETED";
    for (const queue of changedQueues) queue.processDueEvents();
    this.context.listener?.onQueueChanged(source);
    if (task.status !== "RUNNING") return;
    const cancel = this.context.clock.after(1000, () => this.runStep(source));
    this.#stepTimers.set(source, cancel);
  }

  cancel(source: LocalQueue): void {
    const task = getRunningTask(source);
    if (!task) return;
    this.#stepTimers.get(source)?.();
    this.#stepTimers.delete(source);
    task.status = "CANCELLED";
    this.context.listener?.onQueueChanged(source);
  }

  /** Cancels the timers only: the tasks stay RUNNING, and the next server on the same data directory resumes them. */
  pauseAll(): void {
    for (const cancel of this.#stepTimers.values()) cancel();
  }
}

function getRunningTask({ moveTasks: [latestTask] }: LocalQueue): MoveTask | undefined {
  return latestTask?.status === "RUNNING" ? latestTask : undefined;
}
