// Removes credentials from the text and the errors that are logged, stored in dead letters or exported in spans.

import { isError } from "./errors.js";

const REDACTED = "[redacted]";
/** A shorter value is a dummy key such as "localstack", which would match ordinary text. */
const MIN_SECRET_LENGTH = 12;
const MAX_REGISTERED_SECRETS = 300;
const MAX_FIELD_DEPTH = 8;
const SECRET_VARIABLES = [
  "AWS_ACCESS_KEY_ID",
  "AWS_SECRET_ACCESS_KEY",
  "AWS_SESSION_TOKEN",
  "AWS_CONTAINER_AUTHORIZATION_TOKEN",
];

/** The end of a name whose value is a secret, as in `X-Amz-Signature`, `access_token` or Azure's `sig`. */
const SECRET_NAME =
  "(?:signature|(?<![a-z])sig|token|credential|secret|password|(?:api|access|account|secret)[_-]?key)";
const SECRET_KEY = `(?:${SECRET_NAME}|authorization|cookie)`;
/** Excludes a parser's "Unexpected token: '}'", where "token" follows a word and the value is short. */
const NOT_PARSER_TOKEN = String.raw`(?!(?<=\w token: .)[^"']{0,7}["'])`;
/** Excludes the punctuation of a sentence that follows the value. */
const UNQUOTED_VALUE = String.raw`[^\s&"'<>\\]*[^\s&"'<>\\:;,.)]`;

/** The first group of each pattern is kept, and the rest of its match is the secret. Each runs in linear time. */
const SECRET_PATTERNS = [
  // A query parameter, which may be inside another URL, or a variable.
  `(${SECRET_NAME}(?:=|%3D| = ))${UNQUOTED_VALUE}`,
  // A quoted value in JSON, escaped JSON or the output of `util.inspect`, up to the quote that matches group 2.
  String.raw`(${SECRET_KEY}(?:\\*["'])? ?(?:=>|[:=]) {0,8}(\\{0,3}["'\x60]))${NOT_PARSER_TOKEN}(?:(?!\2)\\?.){1,16384}`,
  // YAML. After a shorter name such as "token", an unquoted word is usually part of a sentence.
  `((?:secret_?access_?key|(?:session|access|refresh)_?token|client_?secret): )${UNQUOTED_VALUE}`,
  // An XML element, as in the responses of STS and the errors of S3, which also dumps the request in hexadecimal.
  String.raw`(<\w{0,40}(?:${SECRET_NAME}(?:Provided|-\d+)?|CanonicalRequestBytes)>)[^<]+`,
  // A Cookie or Set-Cookie header, as text or as an array.
  String.raw`(\bcookie: ?)(?=[^\s="']{1,100}=)[^\r\n\\]+`,
  String.raw`(\bcookie\\?["']?: ?\[)(?=\s{0,40}\\?["'])[^\]]+`,
  String.raw`(\bx-[\w-]{0,40}${SECRET_NAME}: ?)${UNQUOTED_VALUE}`,
  String.raw`(authorization\W{1,5}(?:Basic|Bearer|Token) |\bBearer (?=\S{16}))${UNQUOTED_VALUE}`,
  // The password in a URL.
  String.raw`(://[^\s/:@]*:)[^\s/"']+(?=@)`,
  // A JSON Web Token.
  String.raw`(^|[^\w-])eyJ[\w-]+\.[\w-]+\.[\w-]+`,
].map((source) => new RegExp(source, "gi"));
const SECRET_FIELD = new RegExp(`${SECRET_KEY}$`, "i");

/** In order of registration, so that credentials which have been rotated are evicted first. */
const registeredSecrets = new Set<string>();

/** Makes `redactSecrets` remove these values wherever they occur. */
export function registerSecrets(...secrets: (string | undefined)[]): void {
  for (const secret of secrets) {
    if (!secret) continue;
    registeredSecrets.delete(secret);
    registeredSecrets.add(secret);
  }
  for (const secret of registeredSecrets) {
    if (registeredSecrets.size > MAX_REGISTERED_SECRETS) registeredSecrets.delete(secret);
  }
}

/** Replaces signatures, tokens, passwords and this process's AWS credentials. Call it before `text` is truncated. */
export function redactSecrets(text: string): string {
  let redacted = text;
  for (const secret of [...registeredSecrets, ...SECRET_VARIABLES.map((name) => process.env[name]?.trim())]) {
    if (!secret || secret.length < MIN_SECRET_LENGTH) continue;
    redacted = redacted.replaceAll(secret, REDACTED).replaceAll(encodeURIComponent(secret.toWellFormed()), REDACTED);
  }
  for (const pattern of SECRET_PATTERNS) redacted = redacted.replace(pattern, `$1${REDACTED}`);
  return redacted;
}

/** Returns a copy of `thrown` with no secret in its message, stack, causes or fields. */
export function redactError(thrown: unknown): unknown {
  return redactValue(thrown, new Set(), 0);
}

/** Omits instances of classes, such as an HTTP client's request, whose serialized form is unknown. */
function redactValue(value: unknown, visited: Set<object>, depth: number): unknown {
  if (typeof value === "string") return redactSecrets(value);
  if (typeof value !== "object" || value === null || value instanceof Date) return value;
  if (depth > MAX_FIELD_DEPTH || visited.has(value)) return undefined;
  visited.add(value);
  const redactField = (field: unknown): unknown => redactValue(field, visited, depth + 1);
  if (Array.isArray(value)) return value.map(redactField);
  const isPlainObject = Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype) === null;
  if (!isPlainObject && !isError(value)) return undefined;
  const fields = Object.fromEntries(
    Object.entries(value).map(([name, field]) => [name, SECRET_FIELD.test(name) ? REDACTED : redactField(field)]),
  );
  if (!isError(value)) return fields;
  // Not an instance of the error's class, whose getters may read private fields. pino takes `type` from `constructor`.
  const copy = Object.assign(new Error(), fields);
  for (const name of ["constructor", "name", "message", "stack", "cause", "errors"]) {
    if (!(name in value) || Object.hasOwn(fields, name)) continue;
    Object.defineProperty(copy, name, { value: redactField(Reflect.get(value, name)), writable: true });
  }
  return copy;
}
