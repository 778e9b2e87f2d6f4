export function mapValues<From, To>(
  record: Readonly<Record<string, From>>,
  mapValue: (value: From, name: string) => To,
): Record<string, To> {
  // Faster than `Object.fromEntries`. The spread also keeps a `__proto__` key as an own property.
  const mapped: Record<string, From | To> = { ...record };
  for (const name of Object.keys(mapped)) mapped[name] = mapValue(mapped[name] as From, name);
  return mapped as Record<string, To>;
}

export function sumBy<Item>(items: readonly Item[], getAmount: (item: Item) => number): number {
  let sum = 0;
  for (const item of items) sum += getAmount(item);
  return sum;
}
