/** Returns a function that calls `load` on first use, so that programs that never call it start faster. */
export function createLazyFunction<Args extends unknown[], Result>(
  load: () => Promise<(...args: Args) => Promise<Result>>,
): (...args: Args) => Promise<Result> {
  let loadPromise: ReturnType<typeof load> | undefined;
  return async (...args) => {
    loadPromise ??= load();
    return (await loadPromise)(...args);
  };
}
