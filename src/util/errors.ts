const ERROR_KIND = Symbol.for("sqs-crew.error");

/** Under Jest, errors from Node's built-in modules belong to another realm and fail `instanceof Error`. */
export function isError(thrown: unknown): thrown is Error {
  return thrown instanceof Error || Error.isError(thrown);
}

/**
 * Makes `instanceof errorClass` match errors from any copy of the package, such as the CommonJS and ESM builds.
 * It does not compare `error.name`, because other libraries also define a `FatalError`.
 */
export function shareAcrossCopies(errorClass: new (...args: never[]) => Error, kind: string): void {
  Object.defineProperty(errorClass.prototype, ERROR_KIND, { value: kind });
  Object.defineProperty(errorClass, Symbol.hasInstance, {
    value(this: unknown, value: { [ERROR_KIND]?: string } | null | undefined): boolean {
      // An application's subclass inherits this method, and must match only its own instances.
      if (this !== errorClass) return Function.prototype[Symbol.hasInstance].call(this, value);
      return value?.[ERROR_KIND] === kind;
    },
  });
}
