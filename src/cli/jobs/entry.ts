import { truncateText } from "../../util/text.js";
import { CommandError } from "../errors.js";
import type { SavedMessage } from "./saved-message.js";

/** A job parsed from the input file. */
export interface Entry {
  readonly line: number;
  readonly text: string;
  /** `text` is plain text, not JSON. */
  readonly isPlain?: true;
  /** Set for a saved message, which includes its send options. */
  readonly saved?: SavedMessage;
}

/** Invalid file content. `message` is printed after "FILE, line N:", or after "FILE:" if `line` is undefined. */
export class ParseError extends CommandError {
  constructor(
    readonly line: number | undefined,
    message: string,
  ) {
    super(message);
  }
}

/** Quotes and joins field names from the input file. */
export function formatNames(names: readonly string[], separator: string): string {
  return truncateText(names.map((name) => JSON.stringify(name)).join(separator), 500);
}
