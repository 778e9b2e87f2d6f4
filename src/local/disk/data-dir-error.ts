/** The data directory cannot be opened or written. */
export class DataDirError extends Error {
  override readonly name = "DataDirError";

  constructor(
    readonly code: "InUse" | "Damaged" | "UnknownFormat" | "Unusable",
    readonly path: string,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}
