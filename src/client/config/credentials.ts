import { type Clock, withDeadline } from "../../util/clock.js";
import { registerSecrets } from "../../util/redact.js";
import { formatClause, formatCodePoint, getErrorMessage } from "../../util/text.js";
import { getErrorCode, isRetryable } from "../error-codes.js";
import { SqsError } from "../errors.js";
import { computeJitteredDelay } from "../retry.js";

export interface Credentials {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
  readonly expiration?: Date;
}

/** Compatible with every AWS SDK credential provider. */
export type CredentialProvider = (options?: { forceRefresh?: boolean }) => Credentials | Promise<Credentials>;

const REFRESH_AHEAD_MS = 300_000;
const BLOCKING_REFRESH_MS = 60_000;
export const LOOKUP_TIMEOUT_MS = 30_000;
const INVALID_HEADER_CHARACTER = /[^\x20-\x7e]/u;

const DEFAULT_REMEDIATION =
  "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, select a profile, or attach an IAM role to the host.";
/** For a source of credentials that is configured but has failed. */
const REMEDIATIONS: readonly [reason: RegExp, remediation: string][] = [
  [
    /multi-factor authentication/,
    'sqs-crew does not prompt for the code that mfa_serial needs. Run `eval "$(aws configure export-credentials --profile NAME --format env)"` and then name no profile, or pass a credentials provider that has an mfaCodeProvider.',
  ],
  [/\bSSO\b/, "Run `aws sso login` for the profile, and check its SSO settings."],
  [/instance metadata request/, "The metadata service may be throttling this instance."],
  [/container endpoint/, "Check the ECS task role, or the EKS Pod Identity agent and the pod's association."],
];

/** Caches and refreshes credentials. Concurrent requests share one lookup. */
export class CredentialCache {
  #current: Credentials | undefined;
  #lookup: Promise<Credentials> | undefined;
  /** The last lookup's result is reused until this time, to rate-limit calls to a failing provider. */
  #nextLookupAtMs = 0;
  #failureCount = 0;
  #rejected: Credentials | undefined;

  constructor(
    private readonly provider: CredentialProvider,
    private readonly clock: Clock,
  ) {}

  /** `epochMs` is the server's time, which determines expiry. */
  get(epochMs: number): Credentials | Promise<Credentials> {
    const current = this.#current;
    if (!current) return this.#refresh();
    const remainingMs = getRemainingMs(current, epochMs);
    if (remainingMs > REFRESH_AHEAD_MS) return current;
    // AWS may accept expired credentials during a provider outage, so discard them only after it rejects them.
    if (remainingMs <= 0 && areEqual(current, this.#rejected)) return this.#refresh();
    const refreshed = this.#refresh().catch(() => current);
    // Do not wait for a provider whose last call failed: if it hangs, it would block every heartbeat.
    return remainingMs > BLOCKING_REFRESH_MS || this.#failureCount > 0 ? current : refreshed;
  }

  /** Handles credentials that SQS `rejected` as expired. Resolves to whether a retry may succeed. */
  async replace(rejected: Credentials): Promise<boolean> {
    if (!areEqual(rejected, this.#current)) return true;
    if (!areEqual(rejected, this.#rejected) && Number.isFinite(this.#nextLookupAtMs)) this.#nextLookupAtMs = 0;
    this.#rejected = rejected;
    return this.#refresh().then(
      (refreshed) => !areEqual(rejected, refreshed),
      () => true,
    );
  }

  /** Callers share the lookup but get separate errors, because each sets `attempts` and `maybeApplied` on its error. */
  async #refresh(): Promise<Credentials> {
    if (!this.#lookup || this.clock.monotonicMs() >= this.#nextLookupAtMs) this.#lookup = this.#callProvider();
    try {
      return await this.#lookup;
    } catch (error) {
      throw createCredentialsError(error, this.#current !== undefined);
    }
  }

  async #callProvider(): Promise<Credentials> {
    this.#nextLookupAtMs = Number.POSITIVE_INFINITY;
    try {
      const load = (): ReturnType<CredentialProvider> => this.provider({ forceRefresh: this.#current !== undefined });
      this.#current = validateCredentials(await withDeadline(this.clock, LOOKUP_TIMEOUT_MS, load));
      registerSecrets(this.#current.sessionToken, this.#current.secretAccessKey, this.#current.accessKeyId);
      this.#failureCount = 0;
      this.#nextLookupAtMs = this.clock.monotonicMs() + 5000;
      return this.#current;
    } catch (error) {
      this.#nextLookupAtMs = this.clock.monotonicMs() + computeJitteredDelay(500, ++this.#failureCount, 30_000);
      throw error;
    }
  }
}

export function getRemainingMs({ expiration }: Credentials, epochMs: number): number {
  return (expiration?.getTime() ?? Number.POSITIVE_INFINITY) - epochMs;
}

/** A provider that `hasSucceeded` before is configured correctly, so its `error` is always retryable. */
export function createCredentialsError(error: unknown, hasSucceeded: boolean): SqsError {
  const reason = getErrorMessage(error);
  const retryable = hasSucceeded || isTransient(error, reason);
  const remediation = REMEDIATIONS.find(([pattern]) => pattern.test(reason))?.[1] ?? DEFAULT_REMEDIATION;
  // No `cause`: a provider's error may reference a request or response that contains a secret.
  return new SqsError(`No AWS credentials: ${formatClause(reason)}. ${remediation}`, {
    code: "CredentialsUnavailable",
    retryable,
  });
}

/** Whether the AWS SDK's `error` is a transient network, proxy, STS or credentials endpoint failure. */
function isTransient(error: unknown, reason: string): boolean {
  // A container or instance endpoint's error has its status or network code only in the message.
  const status = Object(error).$metadata?.httpStatusCode ?? Number(/with (?:HTTP )?status:? (\d+)/.exec(reason)?.[1]);
  const hasNetworkError = /TimeoutError|ECONNREFUSED|ECONNRESET|EHOSTUNREACH/.test(reason);
  return Object(error).retryable === true || hasNetworkError || isRetryable(getErrorCode(error), status);
}

function validateCredentials(credentials: Credentials | undefined): Credentials {
  const accessKeyId = normalizeField("accessKeyId", credentials?.accessKeyId, INVALID_HEADER_CHARACTER);
  const secretAccessKey = normalizeField("secretAccessKey", credentials?.secretAccessKey, /\p{C}/u);
  const sessionToken = normalizeField("sessionToken", credentials?.sessionToken, INVALID_HEADER_CHARACTER);
  const expiration = credentials?.expiration;
  // aws4 would sign with the string "undefined".
  if (!accessKeyId || !secretAccessKey) throw new Error("accessKeyId or secretAccessKey is empty");
  // In credentials parsed from JSON, `expiration` is a string.
  return { accessKeyId, secretAccessKey, sessionToken, expiration: expiration ? new Date(expiration) : undefined };
}

/** Trims `value`, which often ends in a newline if it was read from a file, and validates its characters. */
function normalizeField(name: string, value: string | undefined, invalidCharacter: RegExp): string | undefined {
  const text = String(value ?? "").trim();
  const match = invalidCharacter.exec(text);
  if (!match) return text || undefined;
  throw new Error(`${name} contains the invalid character ${formatCodePoint(match[0])}`);
}

function areEqual(a: Credentials, b: Credentials | undefined): boolean {
  return a.accessKeyId === b?.accessKeyId && a.sessionToken === b.sessionToken;
}
