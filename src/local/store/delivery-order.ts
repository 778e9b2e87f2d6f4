import type { FaultInjector } from "../fault-injector.js";
import { LinkedList, type ListNode } from "./linked-list.js";
import type { StoredMessage } from "./message.js";

/** Selects the next message to deliver. */
export interface DeliveryOrder {
  /** Called when `message` is added or its state changes. */
  update(message: StoredMessage): void;
  remove(message: StoredMessage): void;
  /** `previous` is the last message selected for the same receive request. */
  peekNext(previous: StoredMessage | undefined): StoredMessage | undefined;
}

/** Delivers messages in the order they became visible, unless a `reorder` fault is injected. */
export class StandardOrder implements DeliveryOrder {
  readonly #visibleMessages = new LinkedList<StoredMessage>();

  constructor(private readonly faults: FaultInjector) {}

  update(message: StoredMessage): void {
    this.remove(message);
    if (message.state === "visible") message.orderNode = this.#visibleMessages.append(message);
  }

  remove(message: StoredMessage): void {
    if (message.orderNode) this.#visibleMessages.remove(message.orderNode);
    message.orderNode = undefined;
  }

  peekNext(): StoredMessage | undefined {
    const { first, last } = this.#visibleMessages;
    return first !== last && this.faults.shouldInject("reorder") ? last : first;
  }
}

interface Group {
  readonly id: string | undefined;
  readonly messages: LinkedList<StoredMessage>;
  readyNode?: ListNode<Group> | undefined;
}

/** Delivers each message group in order, from its oldest message until its first invisible one. */
export class FifoOrder implements DeliveryOrder {
  readonly #groups = new Map<string | undefined, Group>();
  /** The groups whose oldest message is visible. */
  readonly #readyGroups = new LinkedList<Group>();

  update(message: StoredMessage): void {
    const group = this.#getGroup(message);
    message.orderNode ??= group.messages.append(message);
    this.#updateReadiness(group);
  }

  remove(message: StoredMessage): void {
    const group = this.#getGroup(message);
    if (message.orderNode) group.messages.remove(message.orderNode);
    this.#updateReadiness(group);
  }

  peekNext(previous: StoredMessage | undefined): StoredMessage | undefined {
    const successor = previous?.orderNode?.next?.value;
    return successor?.state === "visible" ? successor : this.#readyGroups.first?.messages.first;
  }

  #getGroup({ content: { groupId } }: StoredMessage): Group {
    return this.#groups.getOrInsertComputed(groupId, (id) => ({ id, messages: new LinkedList() }));
  }

  #updateReadiness(group: Group): void {
    const oldest = group.messages.first;
    if (oldest?.state === "visible") {
      group.readyNode ??= this.#readyGroups.append(group);
    } else if (group.readyNode) {
      this.#readyGroups.remove(group.readyNode);
      group.readyNode = undefined;
    }
    if (!oldest) this.#groups.delete(group.id);
  }
}
