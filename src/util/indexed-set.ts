/**
 * A set for thousands of insertions and deletions per second. A `Set` retains deleted members in its discarded tables,
 * which cost a busy worker 10% of its CPU. A member stores its `setIndex`, so it can be in only one such set at a time.
 */
export class IndexedSet<T extends { setIndex: number }> {
  readonly #members: T[] = [];

  get size(): number {
    return this.#members.length;
  }

  add(member: T): void {
    member.setIndex = this.#members.push(member) - 1;
  }

  has(member: T): boolean {
    return this.#members[member.setIndex] === member;
  }

  delete(member: T): boolean {
    if (!this.has(member)) return false;
    const last = this.#members.pop() as T;
    if (last !== member) {
      last.setIndex = member.setIndex;
      this.#members[last.setIndex] = last;
    }
    return true;
  }

  /** A copy, in no particular order. */
  values(): T[] {
    return this.#members.slice();
  }

  /** Removes and returns all. */
  clear(): T[] {
    return this.#members.splice(0);
  }
}
