import { getErrorMessage } from "../../util/text.js";

const COMPILER_HINT = 'compile the module, or install tsx and set NODE_OPTIONS="--import tsx"';

type Thrown = Partial<Error & { code: unknown; url: unknown }> | undefined;

/** Formats the error of the module at `url`, with its location and a remediation if those are known. */
export function formatLoadError(url: string, cause: Thrown): string {
  // Node puts a syntax error's file and line above the stack, and not in the message.
  const location = cause instanceof SyntaxError && /^(?!SyntaxError).+:\d+(?=\n)/.exec(cause.stack ?? "")?.[0];
  const hint = getRemediation(cause, url);
  return `${getErrorMessage(cause)}${location ? ` (${location})` : ""}${hint ? `. ${hint}.` : ""}`;
}

function getRemediation(cause: Thrown, url: string): string | undefined {
  const [code, message] = [String(cause?.code), getErrorMessage(cause)];
  if (/import statement outside a module|Unexpected token 'export'/.test(message)) {
    return 'To use import and export, set "type": "module" in package.json';
  }
  if (/^ERR_UNSUPPORTED_.*TYPE/.test(code)) return `Node only strips types, so ${COMPILER_HINT}`;
  if (!/\.[cm]?tsx?$/.test(url) || code === "ERR_INVALID_TYPESCRIPT_SYNTAX") return undefined;

  // A missing package has no `url`.
  if (code === "ERR_MODULE_NOT_FOUND" && cause?.url && cause.url !== url) {
    return `Import each file by its real name, such as "./videos.ts". Otherwise ${COMPILER_HINT}`;
  }
  if (/does not provide an export|Named export/.test(message)) return 'If that is a type, use "import type"';
  // Decorators and JSX.
  const isNotJavaScript = cause instanceof SyntaxError || code === "ERR_UNKNOWN_FILE_EXTENSION";
  return isNotJavaScript ? `If it needs more than its types stripped, ${COMPILER_HINT}` : undefined;
}
