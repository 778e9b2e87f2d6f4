/** Every permission that a command can need. `iam-policy`, `doctor` and docs/permissions.md all derive from this table. */
// biome-ignore format: one row for each permission
export const PERMISSIONS = {
  resolve: { purpose: "Find a queue by its name", actions: ["sqs:GetQueueUrl"], resource: "the queue" },
  describe: { purpose: "Read a queue's counts, visibility timeout, size limit and redrive policy", actions: ["sqs:GetQueueAttributes"], resource: "the queue" },
  receive: { purpose: "Receive messages, and renew or release them", actions: ["sqs:ReceiveMessage", "sqs:ChangeMessageVisibility"], resource: "the queue" },
  delete: { purpose: "Delete messages", actions: ["sqs:DeleteMessage"], resource: "the queue" },
  send: { purpose: "Send jobs, requeued copies, checkpoints, dead letters and redriven messages", actions: ["sqs:SendMessage"], resource: "the queue that they go to" },
  purge: { purpose: "Purge a queue", actions: ["sqs:PurgeQueue"], resource: "the queue" },
  list: { purpose: "List queues", actions: ["sqs:ListQueues"], resource: "`*`" },
  listSources: { purpose: "Learn whether a dead-letter queue is shared", actions: ["sqs:ListDeadLetterSourceQueues"], resource: "the dead-letter queue" },
  create: { purpose: "Create a queue", actions: ["sqs:CreateQueue"], resource: "the queue" },
  update: { purpose: "Change a queue's settings", actions: ["sqs:SetQueueAttributes"], resource: "the queue" },
  tag: { purpose: "Tag a new or existing queue", actions: ["sqs:TagQueue"], resource: "the queue" },
  remove: { purpose: "Delete a queue", actions: ["sqs:DeleteQueue"], resource: "the queue" },
  decrypt: { purpose: "Receive from a queue with your own KMS key", actions: ["kms:Decrypt"], resource: "the key" },
  encrypt: { purpose: "Send to a queue with your own KMS key", actions: ["kms:Decrypt", "kms:GenerateDataKey"], resource: "the key" },
  upload: { purpose: "Upload large bodies", actions: ["s3:PutObject"], resource: "the bucket's objects" },
  download: { purpose: "Download large bodies", actions: ["s3:GetObject"], resource: "the bucket's objects" },
  detectMissing: { purpose: "Tell a missing large body from a denied one", actions: ["s3:ListBucket"], resource: "the bucket" },
  deleteBody: { purpose: "Delete large bodies after their jobs", actions: ["s3:DeleteObject"], resource: "the bucket's objects" },
  encryptBody: { purpose: "Upload large bodies to a bucket with your own KMS key", actions: ["kms:GenerateDataKey"], resource: "the key" },
  decryptBody: { purpose: "Download large bodies from a bucket with your own KMS key", actions: ["kms:Decrypt"], resource: "the key" },
  claim: { purpose: "Keep idempotency keys with `dynamoStore`", actions: ["dynamodb:UpdateItem", "dynamodb:DeleteItem"], resource: "the table" },
  track: { purpose: "Read and write job sets", actions: ["dynamodb:BatchGetItem", "dynamodb:Query", "dynamodb:PutItem", "dynamodb:UpdateItem"], resource: "the tracker's table" },
  listJobs: { purpose: "List job sets, jobs and workers", actions: ["dynamodb:Query"], resource: "that table's indexes" },
  findGroup: { purpose: "Find the instance's Auto Scaling group", actions: ["autoscaling:DescribeAutoScalingInstances"], resource: "`*`" },
  protect: { purpose: "Protect a busy instance from scale-in", actions: ["autoscaling:SetInstanceProtection"], resource: "the group" },
  findHook: { purpose: "Find the lifecycle hook", actions: ["autoscaling:DescribeLifecycleHooks"], resource: "`*`" },
  completeHook: { purpose: "Extend and complete the lifecycle hook", actions: ["autoscaling:RecordLifecycleActionHeartbeat", "autoscaling:CompleteLifecycleAction"], resource: "the group" },
} as const;

export type Permission = keyof typeof PERMISSIONS;

/** A permission on one resource. A KMS key that is known only by its alias needs a condition. */
export interface Grant {
  readonly permission: Permission;
  readonly resource: string;
  readonly keyAlias?: string | undefined;
}

/** Returns an IAM policy with one statement for each resource. */
export function createPolicy(grants: readonly Grant[]): object {
  const groups = Map.groupBy(grants, ({ resource, keyAlias }) => `${resource} ${keyAlias}`);
  const statements = [...groups.values()].map((group) => {
    const { resource, keyAlias } = group[0] as Grant;
    return {
      Effect: "Allow",
      Action: [...new Set(group.flatMap(({ permission }) => PERMISSIONS[permission].actions))].sort(),
      Resource: resource,
      Condition: keyAlias && { "ForAnyValue:StringEquals": { "kms:ResourceAliases": keyAlias } },
    };
  });
  return { Version: "2012-10-17", Statement: statements };
}
