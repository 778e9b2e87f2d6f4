import { isDeepStrictEqual } from "node:util";
import type { Clock } from "../../util/clock.js";
import type { ConsistencyModel } from "../consistency-model.js";
import type { FaultInjector } from "../fault-injector.js";
import type { Ledger } from "../ledger.js";
import { createValueError, ServiceError } from "../service-error.js";
import { ACCOUNT_ID } from "./arn.js";
import type { ChangeListener } from "./change-listener.js";
import { MoveTaskRunner } from "./move-task-runner.js";
import { LocalQueue, type QueueContext } from "./queue.js";
import { Settings } from "./settings.js";
import { TtlMap } from "./ttl-map.js";

const RECREATE_COOLDOWN_MS = 60_000;

/** The queues of the server's only AWS account. */
export class Account implements QueueContext {
  readonly taskRunner: MoveTaskRunner = new MoveTaskRunner(this);
  listener: ChangeListener<LocalQueue> | undefined;
  readonly #queues = new Map<string, LocalQueue>();
  readonly #recentlyDeleted: TtlMap<true>;

  constructor(
    readonly clock: Clock,
    readonly ledger: Ledger,
    readonly faults: FaultInjector,
    readonly consistency: ConsistencyModel,
  ) {
    this.#recentlyDeleted = new TtlMap(clock, RECREATE_COOLDOWN_MS);
  }

  listQueues(): LocalQueue[] {
    return [...this.#queues.values()];
  }

  getQueue(name: string, accountId: string = ACCOUNT_ID): LocalQueue {
    const queue = accountId === ACCOUNT_ID ? this.#queues.get(name) : undefined;
    if (!queue) throw new ServiceError("QueueDoesNotExist", "The specified queue does not exist.");
    return queue;
  }

  findQueue(name: string): LocalQueue | undefined {
    return this.#queues.get(name);
  }

  createQueue(
    name: string,
    attributes: ReadonlyMap<string, string>,
    tags: ReadonlyMap<string, string> = new Map(),
  ): void {
    const isFifo = attributes.get("FifoQueue")?.toLowerCase() === "true";
    if (name.length > 80 || !(isFifo ? /^[\w-]+\.fifo$/ : /^[\w-]+$/).test(name)) {
      const rule =
        "Must be 1 to 80 letters, digits, hyphens or underscores, and end in .fifo if and only if FifoQueue is true";
      throw createValueError("QueueName", name, rule);
    }
    const settings = Settings.createDefault(isFifo).with(attributes);
    const existingQueue = this.#queues.get(name);
    if (existingQueue) {
      const { attributes: current } = existingQueue.settings;
      const conflictingKey = attributes.keys().find((key) => settings.attributes[key] !== current[key]);
      if (conflictingKey) throw createExistsError(`a different value for attribute ${conflictingKey}`);
      if (tags.size > 0 && !isDeepStrictEqual(tags, existingQueue.tags)) throw createExistsError("different tags");
      return;
    }
    if (this.#recentlyDeleted.get(name)) {
      const message =
        "You must wait 60 seconds after deleting a queue before you can create another with the same name.";
      throw new ServiceError("QueueDeletedRecently", message);
    }
    this.#validateRedrive(settings, isFifo, attributes);
    this.addQueue(name, settings).setTags(tags);
  }

  /** Skips validation, because a persisted queue's dead-letter queue may have been deleted. */
  addQueue(name: string, settings: Settings): LocalQueue {
    const queue = new LocalQueue(name, settings, this);
    this.#queues.set(name, queue);
    return queue;
  }

  /** Unlike `deleteQueue`, starts no cooldown and notifies no listener. */
  removeQueue(queue: LocalQueue): void {
    this.#queues.delete(queue.name);
  }

  configureQueue(queue: LocalQueue, attributes: ReadonlyMap<string, string>): void {
    const settings = queue.settings.with(attributes);
    this.#validateRedrive(settings, queue.isFifo, attributes);
    queue.configure(settings);
  }

  deleteQueue(queue: LocalQueue): void {
    queue.polls.endAll();
    this.taskRunner.cancel(queue);
    this.removeQueue(queue);
    this.#recentlyDeleted.add(queue.name, true);
    this.listener?.onQueueDeleted(queue);
  }

  /** Resets the queue `name`, or all queues. Returns the number of deleted messages by queue name. */
  resetQueues(name: string | undefined): Record<string, number> {
    const queues = name === undefined ? this.listQueues() : [this.getQueue(name)];
    if (name === undefined) this.#recentlyDeleted.clear();
    for (const source of this.listQueues()) {
      const destination = source.moveTasks[0]?.destination;
      const isDestination = (queue: LocalQueue): boolean =>
        destination ? destination === queue.name : queue.settings.redrive?.target === source.name;
      if (queues.includes(source) || queues.some(isDestination)) this.taskRunner.cancel(source);
    }
    return Object.fromEntries(queues.map((queue) => [queue.name, queue.reset()]));
  }

  #validateRedrive({ redrive }: Settings, isFifo: boolean, changes: ReadonlyMap<string, string>): void {
    const policy = changes.get("RedrivePolicy");
    if (!redrive || !policy) return;
    const target = this.findQueue(redrive.target);
    if (!target) throw createValueError("RedrivePolicy", policy, "Dead letter target does not exist");
    if (target.isFifo !== isFifo) {
      throw createValueError("RedrivePolicy", policy, "Dead-letter queue must be the same type of queue as the source");
    }
  }
}

function createExistsError(difference: string): ServiceError {
  return new ServiceError("QueueNameExists", `A queue already exists with the same name and ${difference}`);
}
