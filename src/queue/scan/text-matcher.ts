import { isJson } from "../../util/json.js";

/** A string, a separator or whitespace. In valid JSON, the text between them needs no normalization. */
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[:,]|\s+/g;
/** A string, which may be unterminated, or punctuation with the whitespace around it. */
const FRAGMENT_TOKEN = /("[^"\\]*(?:\\.[^"\\]*)*"?)|\s*([:,[\]{}])\s*/g;

/** Returns a test for `substring`. In a JSON text, it ignores escapes and the whitespace between tokens. */
export function createTextMatcher(substring: string): (text: string) => boolean {
  // Without a quote or a bracket, "a, b" is probably part of a string, where its space is significant.
  const isJsonFragment = /["[\]{}]/.test(substring);
  const compactSubstring = isJsonFragment ? substring.replace(FRAGMENT_TOKEN, "$1$2") : substring;
  const canSpanTokens = isJsonFragment || /[:,]/.test(substring);
  return (text) => {
    if (text.includes(substring)) return true;
    if (!(canSpanTokens || text.includes("\\")) || !isJson(text)) return false;
    if (normalizeJson(text, "").includes(compactSubstring)) return true;
    return canSpanTokens && normalizeJson(text, " ").includes(substring);
  };
}

/** Works on tokens, because `JSON.parse` would round large integers. `padding` follows each separator. */
function normalizeJson(json: string, padding: string): string {
  return json.replace(JSON_TOKEN, (token) => {
    if (token.startsWith('"')) return token.includes("\\") ? JSON.stringify(JSON.parse(token)) : token;
    return token === ":" || token === "," ? token + padding : "";
  });
}
