/** A string, or a structural character. */
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]:,]/g;

/**
 * Returns the source text of the member `name` of the valid JSON object `json`, or "" if it has none. Parsing and
 * serializing the value would round its numbers. Like `JSON.parse`, it takes the last of several members of one name.
 */
export function getMemberSource(json: string, name: string): string {
  let source = "";
  let depth = 0;
  let previousToken = "";
  let valueIndex: number | undefined;
  for (const { 0: token, index } of json.matchAll(TOKEN)) {
    if (depth === 1 && token === ":" && JSON.parse(previousToken) === name) valueIndex = index + 1;
    if (depth === 1 && (token === "," || token === "}") && valueIndex !== undefined) {
      source = json.slice(valueIndex, index).trim();
      valueIndex = undefined;
    }
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    previousToken = token;
  }
  return source;
}
