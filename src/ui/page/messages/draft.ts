import { isJson } from "../../../util/json.js";
import { formatJsonTokens, joinTokens, minifyJson } from "./json.js";

/** `text` is the editor's content. `toBody` restores the original body's minification or line endings. */
export interface Draft {
  text: string;
  toBody(editedText: string): string;
}

export function createDraft(body: string): Draft {
  if (isJson(body) && minifyJson(body) === body) {
    return {
      text: joinTokens(formatJsonTokens(body)),
      toBody: (editedText) => (isJson(editedText) ? minifyJson(editedText) : editedText),
    };
  }
  // A textarea normalizes line endings to LF.
  const lineEnding = /\r\n?|\n/.exec(body)?.[0] ?? "\n";
  const text = body.replace(/\r\n?/g, "\n");
  return { text, toBody: (editedText) => (editedText === text ? body : editedText.replaceAll("\n", lineEnding)) };
}
