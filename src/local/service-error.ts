import { truncateText } from "../util/text.js";

const SQS_NAMESPACE = "com.amazonaws.sqs";
const CORAL_NAMESPACE = "com.amazon.coral.service";
const QUERY_PREFIX = "AWS.SimpleQueueService.";

/** JSON name → HTTP status, JSON namespace and, where it differs from the name, the Query code. */
const ERROR_TYPES = {
  AccessDeniedException: [403, CORAL_NAMESPACE, "AccessDenied"],
  BatchEntryIdsNotDistinct: [400, SQS_NAMESPACE, `${QUERY_PREFIX}BatchEntryIdsNotDistinct`],
  BatchRequestTooLong: [400, SQS_NAMESPACE, `${QUERY_PREFIX}BatchRequestTooLong`],
  EmptyBatchRequest: [400, SQS_NAMESPACE, `${QUERY_PREFIX}EmptyBatchRequest`],
  IncompleteSignatureException: [400, CORAL_NAMESPACE, "IncompleteSignature"],
  InternalFailure: [500, CORAL_NAMESPACE],
  InvalidAddress: [404, SQS_NAMESPACE],
  InvalidAttributeName: [400, SQS_NAMESPACE],
  InvalidAttributeValue: [400, SQS_NAMESPACE],
  InvalidBatchEntryId: [400, SQS_NAMESPACE, `${QUERY_PREFIX}InvalidBatchEntryId`],
  InvalidMessageContents: [400, SQS_NAMESPACE],
  InvalidParameterValueException: [400, CORAL_NAMESPACE, "InvalidParameterValue"],
  InvalidSignatureException: [403, CORAL_NAMESPACE, "SignatureDoesNotMatch"],
  MissingAuthenticationTokenException: [403, CORAL_NAMESPACE, "MissingAuthenticationToken"],
  MissingRequiredParameterException: [400, CORAL_NAMESPACE, "MissingParameter"],
  OverLimit: [403, SQS_NAMESPACE],
  PurgeQueueInProgress: [403, SQS_NAMESPACE, `${QUERY_PREFIX}PurgeQueueInProgress`],
  QueueDeletedRecently: [400, SQS_NAMESPACE, `${QUERY_PREFIX}QueueDeletedRecently`],
  QueueDoesNotExist: [400, SQS_NAMESPACE, `${QUERY_PREFIX}NonExistentQueue`],
  QueueNameExists: [400, SQS_NAMESPACE, "QueueAlreadyExists"],
  ReceiptHandleIsInvalid: [404, SQS_NAMESPACE],
  RequestEntityTooLargeException: [413, CORAL_NAMESPACE, "RequestEntityTooLarge"],
  RequestThrottled: [403, SQS_NAMESPACE],
  ResourceNotFoundException: [404, SQS_NAMESPACE],
  SerializationException: [400, CORAL_NAMESPACE, "MalformedInput"],
  TooManyEntriesInBatchRequest: [400, SQS_NAMESPACE, `${QUERY_PREFIX}TooManyEntriesInBatchRequest`],
  UnknownOperationException: [400, CORAL_NAMESPACE, "InvalidAction"],
  UnrecognizedClientException: [403, CORAL_NAMESPACE, "InvalidClientTokenId"],
} as const;

/** An SQS error response, with its error code in each protocol. */
export class ServiceError extends Error {
  readonly status: number;
  readonly jsonType: string;
  readonly queryCode: string;
  /** The error code in a failed batch entry. */
  readonly entryCode: string;
  readonly faultType: "Sender" | "Receiver";

  constructor(name: keyof typeof ERROR_TYPES, message: string, entryCode?: string) {
    super(message);
    const [status, namespace, queryCode = name] = ERROR_TYPES[name];
    this.status = status;
    this.jsonType = `${namespace}#${name}`;
    this.queryCode = queryCode;
    this.entryCode = entryCode ?? queryCode;
    this.faultType = status < 500 ? "Sender" : "Receiver";
  }
}

export function createRequestError(message: string, entryCode?: string): ServiceError {
  return new ServiceError("InvalidParameterValueException", message, entryCode);
}

export function createValueError(name: string, value: unknown, reason: string, entryCode?: string): ServiceError {
  const message = `Value ${truncateValue(value)} for parameter ${name} is invalid. Reason: ${reason}.`;
  return createRequestError(message, entryCode);
}

/** Truncates a request value for an error message, because it may be megabytes long. */
export function truncateValue(value: unknown): string {
  return truncateText(String(value), 256);
}

export function createActionError(action: string): ServiceError {
  const message = `The action ${truncateValue(action)} is not valid for this endpoint.`;
  return new ServiceError("UnknownOperationException", message);
}

export function createMissingError(name: string, entryCode?: string): ServiceError {
  const message = `The request must contain the parameter ${name}.`;
  return new ServiceError("MissingRequiredParameterException", message, entryCode);
}
