import { tryParseJson } from "../util/json.js";
import { redactSecrets } from "../util/redact.js";
import { formatClause } from "../util/text.js";
import type { Action, ProtocolName } from "./api.js";
import type { Credentials } from "./config/credentials.js";
import type { Target } from "./config/endpoint-resolver.js";
import { NOCK_NO_MATCH_CODE } from "./error-codes.js";
import { SqsError, type SqsErrorDetails } from "./errors.js";
import { ConnectionPool } from "./http/connection-pool.js";

export interface RequestContext {
  action: Action;
  target: Target;
  /** Undefined if the request was sent through `sdkClient`. */
  protocol?: ProtocolName | undefined;
  credentials?: Credentials;
}

const PROTOCOL_MISMATCH_CODE =
  /^(UnknownOperationException|SerializationException|InvalidResponse|Http(400|404|405|415))$/;

/** Creates an error whose message has the action, the code, the server's `text` and the remediation. */
export function createRequestError(context: RequestContext, text: string, details: SqsErrorDetails): SqsError {
  const { action, target, protocol } = context;
  const subject = target.queueName ? `${action} on ${target.queueName}` : action;
  const reason = details.code === NOCK_NO_MATCH_CODE ? formatNockMismatch(text) : removeRequestEcho(text);
  const detail = formatClause(redactSecrets(reason).trim(), 400);
  const remediation = getRemediation(details.code, context);
  const message = `${subject} failed (${details.code})${detail && `: ${detail}`}.${remediation ? ` ${remediation}` : ""}`;
  const protocolHint = protocol === "json" ? "tryQueryProtocol" : "tryJsonProtocol";
  const hint = protocol && PROTOCOL_MISMATCH_CODE.test(details.code) ? protocolHint : undefined;
  // A read has no side effects, and its error is also reported for the sends that waited for it.
  const maybeApplied = details.maybeApplied && !/^(Get|List)/.test(action);
  return new SqsError(message, { ...details, hint, maybeApplied, attempts: 1 });
}

export function createInvalidResponseError(context: RequestContext, text: string, requestId?: string): SqsError {
  return createRequestError(context, text, { code: "InvalidResponse", status: 200, requestId, maybeApplied: true });
}

/** A signature error or a proxy's error page can echo the request, including the token, in any escaping. */
function removeRequestEcho(text: string): string {
  return text.replace(/(The Canonical String|x-amz-security-token|AWS4-HMAC-SHA256 ).*/is, "");
}

/** nock quotes the request as indented JSON, in which the signed headers precede the body. */
function formatNockMismatch(text: string): string {
  const { body } = Object(tryParseJson(text.slice(text.indexOf("{"))));
  return `No match in nock for the request${body ? ` with the body ${body}` : ""}`;
}

function getRemediation(code: string, { action, target, protocol }: RequestContext): string | undefined {
  const { region, origin } = target.route;
  const iamAction = `sqs:${action.replace(/Batch$/, "")}`;
  const workaround = action === "GetQueueUrl" ? " A queue URL or ARN does not require that permission." : "";
  switch (code) {
    case "QueueDoesNotExist":
      return `Check the name, the account and the region (${region}), or create the queue. If it exists, these credentials may lack the IAM action ${iamAction}.${workaround}`;
    case "AccessDeniedException":
      return `Allow the IAM action ${iamAction} for these credentials.${workaround}`;
    case "InvalidSignatureException":
    case "UnrecognizedClientException":
      return "Check the access key, its secret and its session token.";
    case "ExpiredTokenException":
      return "Renew the credentials, for example with `aws sso login`.";
    case "PurgeQueueInProgress":
      return "SQS allows one purge per 60 s; flush has no such limit.";
    case "QueueDeletedRecently":
      return "The name of a deleted queue can be reused after 60 s.";
    case "ProxyRefused":
      return `Check the user and password in the proxy's URL, and that the proxy allows ${origin}.`;
    case "DEPTH_ZERO_SELF_SIGNED_CERT":
    case "SELF_SIGNED_CERT_IN_CHAIN":
    case "UNABLE_TO_GET_ISSUER_CERT_LOCALLY":
    case "UNABLE_TO_VERIFY_LEAF_SIGNATURE":
      if (!protocol) return "To trust its issuer, pass the CA certificate to the requestHandler of sdkClient.";
      return target.route.dispatcher instanceof ConnectionPool
        ? "To trust its issuer, set the path of a CA bundle in AWS_CA_BUNDLE or, if that is not set, in the profile's ca_bundle."
        : "To trust its issuer, pass the CA certificate to your dispatcher, as in new Agent({ connect: { ca } }).";
    case "ECONNREFUSED":
    case "ENOTFOUND":
    case "RequestTimeout":
      return `Check the network, and that ${origin} is the correct endpoint.`;
    case NOCK_NO_MATCH_CODE:
      return `Stub ${action} with nock(${JSON.stringify(origin)}).post("/"). A stub serves one request, unless its scope calls persist().`;
    case "NetConnectNotAllowedError":
      return `Stub the request with nock(${JSON.stringify(origin)}), or allow the host with nock.enableNetConnect.`;
    default:
      return protocol && PROTOCOL_MISMATCH_CODE.test(code)
        ? `${origin} may not support SQS's ${protocol} protocol.`
        : undefined;
  }
}
