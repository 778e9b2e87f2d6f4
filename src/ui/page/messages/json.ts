// Formats JSON token by token, which preserves digits and escapes. `JSON.parse` with `JSON.rawJSON` would still drop
// duplicate keys, reorder integer keys and unescape keys, so an edit could change more than the user typed.

import { createScanner } from "jsonc-parser";

/** Without a limit, the output length would be quadratic in the nesting depth. */
const MAX_INDENT_DEPTH = 24;

export interface JsonToken {
  text: string;
  kind: "key" | "string" | "literal" | "plain";
}

export function minifyJson(json: string): string {
  return tokenizeJson(json).join("");
}

export function formatJsonTokens(json: string): JsonToken[] {
  const tokens = tokenizeJson(json);
  let depth = 0;
  const createLineBreak = (): string => `\n${"  ".repeat(Math.min(depth, MAX_INDENT_DEPTH))}`;
  const isOpeningBracket = (token = ""): boolean => token === "{" || token === "[";
  const isClosingBracket = (token = ""): boolean => token === "}" || token === "]";
  return tokens.map((token, index): JsonToken => {
    const toPunctuation = (text: string): JsonToken => ({ text, kind: "plain" });
    if (isOpeningBracket(token)) {
      depth++;
      return toPunctuation(isClosingBracket(tokens[index + 1]) ? token : token + createLineBreak());
    }
    if (isClosingBracket(token)) {
      depth--;
      return toPunctuation(isOpeningBracket(tokens[index - 1]) ? token : createLineBreak() + token);
    }
    if (token === ",") return toPunctuation(`,${createLineBreak()}`);
    if (token === ":") return toPunctuation(": ");
    return { text: token, kind: tokens[index + 1] === ":" ? "key" : token.startsWith('"') ? "string" : "literal" };
  });
}

export function joinTokens(tokens: JsonToken[]): string {
  return tokens.map(({ text }) => text).join("");
}

function tokenizeJson(json: string): string[] {
  const scanner = createScanner(json, true);
  const tokens: string[] = [];
  for (scanner.scan(); scanner.getTokenOffset() < json.length; scanner.scan()) {
    tokens.push(json.slice(scanner.getTokenOffset(), scanner.getPosition()));
  }
  return tokens;
}
