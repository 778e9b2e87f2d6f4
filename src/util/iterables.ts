/** Merges sources that are each in ascending order of `getSortKey`. It is meant for a few sources. */
export async function* mergeSorted<T>(
  sources: readonly AsyncIterator<T>[],
  getSortKey: (item: T) => string,
): AsyncGenerator<T> {
  const heads = await Promise.all(sources.map(async (source) => ({ source, result: await source.next() })));
  for (let active = heads; ;) {
    active = active.filter(({ result }) => !result.done);
    if (active.length === 0) return;
    const first = active.reduce((a, b) => (getSortKey(b.result.value) < getSortKey(a.result.value) ? b : a));
    yield first.result.value;
    first.result = await first.source.next();
  }
}

/** Groups `items` into non-empty arrays of `pageSize`. The last one can be shorter. */
export async function* takePages<T>(items: AsyncIterable<T> | Iterable<T>, pageSize: number): AsyncGenerator<T[]> {
  let page: T[] = [];
  for await (const item of items) {
    if (page.push(item) < pageSize) continue;
    yield page;
    page = [];
  }
  if (page.length > 0) yield page;
}
