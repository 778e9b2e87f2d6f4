// The subset of the SQS API that the client uses, with JSON protocol names. SQS omits empty lists and maps.

/** A message attribute in SQS's wire format. `BinaryValue` is base64. */
export interface RawAttribute {
  readonly DataType: string;
  readonly StringValue?: string;
  readonly BinaryValue?: string;
}

export type RawAttributes = Readonly<Record<string, RawAttribute>>;

/** A batch entry. `Id` is assigned when the batch is sent. */
export interface Entry {
  Id?: string;
}

export interface SendEntry extends Entry {
  MessageBody: string;
  DelaySeconds?: number;
  MessageAttributes?: RawAttributes;
  MessageSystemAttributes?: RawAttributes;
  MessageGroupId?: string;
  MessageDeduplicationId?: string;
}

export interface SendResult {
  MessageId: string;
  MD5OfMessageBody: string;
  MD5OfMessageAttributes?: string;
}

export interface RawMessage {
  MessageId: string;
  ReceiptHandle: string;
  Body: string;
  MD5OfBody: string;
  Attributes?: Record<string, string>;
  MessageAttributes?: RawAttributes;
  MD5OfMessageAttributes?: string;
}

export interface FailedEntry {
  Id: string;
  Code: string;
  SenderFault: boolean;
  Message?: string;
}

export interface Batches {
  SendMessageBatch: { entry: SendEntry; result: SendResult };
  DeleteMessageBatch: { entry: Entry & { ReceiptHandle: string }; result: object };
  ChangeMessageVisibilityBatch: { entry: Entry & { ReceiptHandle: string; VisibilityTimeout: number }; result: object };
}

export type BatchAction = keyof Batches;

type BatchActions = {
  [A in BatchAction]: {
    input: { Entries: readonly Entry[] };
    output: { Successful?: (Batches[A]["result"] & { Id: string })[]; Failed?: FailedEntry[] };
  };
};

/** Inputs omit `QueueUrl`, which comes from the request's `Target`. */
export interface Actions extends BatchActions {
  ReceiveMessage: {
    input: {
      MaxNumberOfMessages: number;
      WaitTimeSeconds: number;
      VisibilityTimeout?: number;
      MessageAttributeNames: string[];
      MessageSystemAttributeNames: string[];
      ReceiveRequestAttemptId?: string;
    };
    output: { Messages?: RawMessage[] };
  };
  PurgeQueue: { input: object; output: object };
  DeleteQueue: { input: object; output: object };
  CreateQueue: {
    input: { QueueName: string; Attributes: Record<string, string | undefined>; tags?: Record<string, string> };
    output: { QueueUrl: string };
  };
  SetQueueAttributes: { input: { Attributes: Record<string, string> }; output: object };
  TagQueue: { input: { Tags: Record<string, string> }; output: object };
  GetQueueUrl: { input: { QueueName: string }; output: { QueueUrl: string } };
  ListQueues: {
    input: { QueueNamePrefix?: string; MaxResults: number; NextToken?: string };
    output: { QueueUrls?: string[]; NextToken?: string };
  };
  ListDeadLetterSourceQueues: {
    input: { MaxResults: number; NextToken?: string };
    output: { queueUrls?: string[]; NextToken?: string };
  };
  GetQueueAttributes: { input: { AttributeNames: string[] }; output: { Attributes?: Record<string, string> } };
}

export type Action = keyof Actions;
export type Input<A extends Action> = Actions[A]["input"];
export type Output<A extends Action> = Actions[A]["output"];

/** A serialized request, before signing. */
export interface EncodedRequest {
  readonly headers: Record<string, string>;
  readonly body: string;
}

export interface Protocol {
  encode(action: Action, input: object): EncodedRequest;
  /** Throws if `text` is not a response to `action` in this protocol. */
  decode(action: Action, text: string): object;
}

export type ProtocolName = "json" | "query";
