// `JSON.parse` rounds an integer above 2^53, which can turn a 64-bit ID into that of another record.
// A reviver with `context.source` would be simpler, but it is slower and overflows the stack at about 3,000 levels.

/** An escape, a quote, or a whole integer token with enough digits to be unsafe. */
const TOKEN = /\\.|"|(?<![\d.eE+-])-?\d{16,}(?![\d.eE])/g;

/** Parses JSON, with each integer outside JavaScript's safe range as a string of its digits. */
export function parseJsonLossless(text: string): unknown {
  // Parse the original text first, because added quotes could make invalid JSON valid.
  const value: unknown = JSON.parse(text);
  return containsUnsafeNumber(value) ? JSON.parse(quoteUnsafeIntegers(text)) : value;
}

export function isUnsafeNumber(value: unknown): boolean {
  return typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
}

/** Faster than searching the text. It is iterative, because `JSON.parse` accepts any nesting depth. */
function containsUnsafeNumber(root: unknown): boolean {
  const stack: object[] = [];
  const visit = (value: unknown): boolean => {
    if (typeof value === "object" && value !== null) stack.push(value);
    return isUnsafeNumber(value);
  };
  if (visit(root)) return true;
  for (let parent = stack.pop(); parent; parent = stack.pop()) {
    if (Array.isArray(parent)) {
      for (let index = 0; index < parent.length; index++) if (visit(parent[index])) return true;
    } else {
      for (const name in parent) if (visit((parent as Record<string, unknown>)[name])) return true;
    }
  }
  return false;
}

function quoteUnsafeIntegers(json: string): string {
  let isInString = false;
  return json.replace(TOKEN, (token) => {
    if (token === '"') isInString = !isInString;
    else if (!isInString && isUnsafeNumber(Number(token))) return `"${token}"`;
    return token;
  });
}
