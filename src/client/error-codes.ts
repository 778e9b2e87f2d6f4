// Classifies errors by code. The HTTP status alone is not enough: a 403 can be throttling.

const JSON_CODES = new Map([
  ["NonExistentQueue", "QueueDoesNotExist"],
  ["QueueAlreadyExists", "QueueNameExists"],
  ["InvalidParameterValue", "InvalidParameterValueException"],
  ["MissingParameter", "MissingRequiredParameterException"],
  ["MalformedInput", "SerializationException"],
  ["InvalidAction", "UnknownOperationException"],
  ["MissingAction", "UnknownOperationException"],
  ["SignatureDoesNotMatch", "InvalidSignatureException"],
  ["InvalidClientTokenId", "UnrecognizedClientException"],
  ["ExpiredToken", "ExpiredTokenException"],
  ["AccessDenied", "AccessDeniedException"],
  ["KMS.ThrottlingException", "KmsThrottled"],
]);

const THROTTLING_CODE = /^((Request|Kms)?Throttl(ed|ing)(Exception)?|TooManyRequestsException|RequestLimitExceeded)$/;

const TRANSIENT_CODES = new Set([
  ...["RequestTimeout", "RequestTimeoutException"],
  ...["ECONNRESET", "ECONNREFUSED", "ECONNABORTED", "EPIPE", "ETIMEDOUT", "EADDRNOTAVAIL", "EMFILE"],
  ...["EHOSTUNREACH", "EHOSTDOWN", "ENETUNREACH", "ENETDOWN", "ENOTFOUND", "EAI_AGAIN"],
  ...["UND_ERR_SOCKET", "UND_ERR_RES_CONTENT_LENGTH_MISMATCH"],
  ...["UND_ERR_CONNECT_TIMEOUT", "UND_ERR_HEADERS_TIMEOUT", "UND_ERR_BODY_TIMEOUT"],
  ...["ProxyUnavailable", "UND_ERR_PRX_CONN"],
]);

const LONG_LIVED_CODES = new Set(["OverLimit", "QueueDeletedRecently", "PurgeQueueInProgress"]);

export const NOCK_NO_MATCH_CODE = "ERR_NOCK_NO_MATCH";

/** Whether a test's mock has no stub for the request, so that every retry would fail too. */
export function isMissingStub(code: string): boolean {
  return code === "MissingStub" || code === NOCK_NO_MATCH_CODE || code === "NetConnectNotAllowedError";
}

/** Returns the `code` of a thrown error, or else its name. */
export function getErrorCode(error: unknown): string {
  const { code, name = "Error" } = Object(error);
  // nock gives a blocked request the code ENETUNREACH, which would be retried.
  return typeof code === "string" && name !== "NetConnectNotAllowedError" ? code : String(name);
}

/** Converts any form of an error code, such as "com.amazonaws.sqs#Name" or "Name;Sender", to the JSON protocol's. */
export function normalizeErrorCode(rawCode: string): string {
  const code = rawCode.replace(/^.*#|;.*$|^AWS\.SimpleQueueService\./g, "");
  return JSON_CODES.get(code) ?? code.replace(/^KMS\.(\w+?)(Exception)?$/, "Kms$1");
}

export function isThrottling(code: string, status?: number): boolean {
  return THROTTLING_CODE.test(code) || status === 429;
}

/** These errors are transient, but last a minute or until other work ends, which exceeds a request's retry period. */
export function isLongLivedError(code: string): boolean {
  return LONG_LIVED_CODES.has(code);
}

export function isRetryable(code: string, status = 0): boolean {
  const isServerError = status >= 500 && status !== 501;
  return isServerError || isThrottling(code, status) || isLongLivedError(code) || TRANSIENT_CODES.has(code);
}
