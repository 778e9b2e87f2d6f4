import type { CallOptions } from "./client.js";
import type { QueueClient } from "./queue-client.js";

/** SQS's approximate message counts, which can lag by a minute. */
export interface QueueStats {
  visible: number;
  inFlight: number;
  delayed: number;
}

export interface RedrivePolicy {
  deadLetterArn: string;
  maxReceives: number;
}

export interface QueueDescription {
  url: string;
  arn: string;
  account: string;
  region: string;
  visibilitySeconds: number;
  retentionSeconds: number;
  redrivePolicy: RedrivePolicy | undefined;
  /** The ID, ARN or alias of the KMS key, unless the queue is unencrypted or SQS manages its key. */
  kmsKeyId: string | undefined;
  stats: QueueStats;
}

const ALL_ATTRIBUTES = { AttributeNames: ["All"] };

export async function describeQueue(queueClient: QueueClient, options?: CallOptions): Promise<QueueDescription> {
  const { Attributes } = await queueClient.call("GetQueueAttributes", ALL_ATTRIBUTES, options);
  return parseDescription((await queueClient.resolveTarget()).queueUrl, Attributes);
}

/** Like `describeQueue`, without retries. */
export async function describeQueueOnce(queueClient: QueueClient, options: CallOptions): Promise<QueueDescription> {
  const { queueUrl } = await queueClient.resolveTargetOnce(options);
  const { Attributes } = await queueClient.attempt("GetQueueAttributes", ALL_ATTRIBUTES, options);
  return parseDescription(queueUrl, Attributes);
}

function parseDescription(url: string, attributes: Record<string, string> = {}): QueueDescription {
  const arn = attributes.QueueArn ?? "";
  const [, , , region = "", account = ""] = arn.split(":");
  const policy = attributes.RedrivePolicy ? JSON.parse(attributes.RedrivePolicy) : undefined;
  return {
    url,
    arn,
    account,
    region,
    visibilitySeconds: Number(attributes.VisibilityTimeout),
    retentionSeconds: Number(attributes.MessageRetentionPeriod),
    redrivePolicy: policy && { deadLetterArn: policy.deadLetterTargetArn, maxReceives: Number(policy.maxReceiveCount) },
    kmsKeyId: attributes.KmsMasterKeyId || undefined,
    stats: {
      visible: Number(attributes.ApproximateNumberOfMessages ?? 0),
      inFlight: Number(attributes.ApproximateNumberOfMessagesNotVisible ?? 0),
      delayed: Number(attributes.ApproximateNumberOfMessagesDelayed ?? 0),
    },
  };
}
