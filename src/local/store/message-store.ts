import type { DeliveryOrder } from "./delivery-order.js";
import { LinkedList } from "./linked-list.js";
import { type Content, StoredMessage } from "./message.js";
import { MinHeap } from "./min-heap.js";

/** One queue's messages, indexed by serial number, arrival order, visibility deadline and delivery order. */
export class MessageStore {
  readonly depth: Record<StoredMessage["state"], number> = { delayed: 0, visible: 0, inFlight: 0 };
  readonly #bySerial = new Map<number, StoredMessage>();
  readonly #byArrival = new LinkedList<StoredMessage>();
  readonly #invisible = new MinHeap<StoredMessage>();
  lastSerial = 0;

  constructor(readonly order: DeliveryOrder) {}

  get oldest(): StoredMessage | undefined {
    return this.#byArrival.first;
  }

  get nextVisibleAtMs(): number {
    return this.#invisible.min?.dueMs ?? Infinity;
  }

  values(): Iterable<StoredMessage> {
    return this.#bySerial.values();
  }

  find(serial: number): StoredMessage | undefined {
    return this.#bySerial.get(serial);
  }

  add(content: Content, retentionStartMs: number, serial: number = ++this.lastSerial): StoredMessage {
    const message = new StoredMessage(serial, content, retentionStartMs);
    this.#bySerial.set(message.serial, message);
    message.arrivalNode = this.#byArrival.append(message);
    this.depth.visible++;
    this.order.update(message);
    return message;
  }

  makeInvisible(message: StoredMessage, state: "delayed" | "inFlight", visibleAtMs: number): void {
    this.#changeState(message, state);
    message.visibilityEntry = this.#invisible.insert(message, visibleAtMs);
  }

  /** Makes the message that is due at `nextVisibleAtMs` visible. */
  makeNextVisible(): void {
    if (this.#invisible.min) this.#changeState(this.#invisible.min.value, "visible");
  }

  remove(message: StoredMessage): void {
    this.#clearState(message);
    this.order.remove(message);
    this.#bySerial.delete(message.serial);
    if (message.arrivalNode) this.#byArrival.remove(message.arrivalNode);
  }

  #changeState(message: StoredMessage, state: StoredMessage["state"]): void {
    this.#clearState(message);
    message.state = state;
    this.depth[state]++;
    this.order.update(message);
  }

  #clearState(message: StoredMessage): void {
    this.depth[message.state]--;
    if (message.visibilityEntry) this.#invisible.remove(message.visibilityEntry);
    message.visibilityEntry = undefined;
  }
}
