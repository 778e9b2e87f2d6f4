export interface HeapEntry<T> {
  readonly value: T;
  readonly dueMs: number;
  /** The insertion order, which breaks ties between equal `dueMs`. */
  readonly sequence: number;
  index: number;
}

/** A binary min-heap ordered by `dueMs`. `remove` frees any entry immediately, in O(log n). */
export class MinHeap<T> {
  readonly #heap: HeapEntry<T>[] = [];
  #nextSequence = 0;

  get min(): HeapEntry<T> | undefined {
    return this.#heap[0];
  }

  insert(value: T, dueMs: number): HeapEntry<T> {
    const entry: HeapEntry<T> = { value, dueMs, sequence: this.#nextSequence++, index: this.#heap.length };
    this.#heap.push(entry);
    this.#siftUp(entry);
    return entry;
  }

  remove(entry: HeapEntry<T>): void {
    const last = this.#heap.pop();
    if (!last || last === entry) return;
    last.index = entry.index;
    this.#heap[last.index] = last;
    this.#siftUp(last);
    this.#siftDown(last);
  }

  #siftUp(entry: HeapEntry<T>): void {
    while (entry.index > 0) {
      const parent = this.#heap[(entry.index - 1) >> 1];
      if (!parent || !isBefore(entry, parent)) return;
      this.#swap(entry, parent);
    }
  }

  #siftDown(entry: HeapEntry<T>): void {
    for (;;) {
      const left = this.#heap[entry.index * 2 + 1];
      const right = this.#heap[entry.index * 2 + 2];
      const child = left && right && isBefore(right, left) ? right : left;
      if (!child || !isBefore(child, entry)) return;
      this.#swap(entry, child);
    }
  }

  #swap(a: HeapEntry<T>, b: HeapEntry<T>): void {
    const { index } = a;
    a.index = b.index;
    b.index = index;
    this.#heap[a.index] = a;
    this.#heap[b.index] = b;
  }
}

function isBefore<T>(a: HeapEntry<T>, b: HeapEntry<T>): boolean {
  return a.dueMs < b.dueMs || (a.dueMs === b.dueMs && a.sequence < b.sequence);
}
