// The permissions that each command needs, for its flags and for the current settings of its queues.
import { parseAddress } from "../../client/address.js";
import { describeQueue, type QueueDescription } from "../../client/description.js";
import type { QueueClient } from "../../client/queue-client.js";
import { resolveDeadLetterTarget } from "../../job/dead-letter-target.js";
import { applyFifoSuffix, getDefaultDeadLetterName } from "../../queue/create.js";
import { mayBeShared } from "../../queue/dead-letters.js";
import type { Sqs } from "../../queue/sqs.js";
import { parseTrackerUrl } from "../../tracker/url.js";
import { UsageError } from "../errors.js";
import { parseList } from "../flags.js";
import type { SettingFlags } from "../queue-settings.js";
import type { Grant, Permission } from "./permissions.js";

/** The flags of the command, and those that `iam-policy` adds. */
export interface GrantFlags extends SettingFlags {
  largeBodies?: string | false;
  largeBodiesMaxMessageBytes?: number;
  largeBodiesDeleteAfterSuccess?: boolean;
  bucketKmsKey?: string;
  ec2?: boolean;
  lifecycleHook?: string | false;
  scaleInProtection?: boolean;
  dedupField?: string;
  dryRun?: boolean;
  purge?: boolean;
  fifo?: boolean;
  to?: string;
  dynamodbTable?: string;
  tracker?: string;
  jobSet?: string;
  onComplete?: string;
  autoScalingGroup?: string;
}

export interface DescribedQueue extends QueueDescription {
  readonly queueClient: QueueClient;
}

type GrantFinder = (queue: DescribedQueue, flags: GrantFlags, sqs: Sqs) => Promise<Grant[]>;

const FINDERS_BY_COMMAND: Record<string, GrantFinder> = {
  async send(queue, { dedupField, largeBodiesMaxMessageBytes, largeBodies, bucketKmsKey }) {
    const [bucket] = largeBodies ? parseList(largeBodies) : [];
    const readsAttributes = (queue.queueClient.isFifo && !dedupField) || (bucket && !largeBodiesMaxMessageBytes);
    return [
      ...grantOnQueue(queue, "send", Boolean(readsAttributes) && "describe"),
      ...(bucket ? [{ permission: "upload", resource: formatBucketArn(queue, `${bucket}/*`) } as const] : []),
      ...grantOnKey(queue, bucketKmsKey, "encryptBody"),
    ];
  },

  async work(queue, flags) {
    const deadLetterQueue = await findDeadLetterQueue(queue, flags.deadLetter || true);
    return [
      ...grantForWorker(queue, deadLetterQueue),
      // A worker checks at its start that a queue which it was given exists.
      ...grantOnQueue(deadLetterQueue, typeof flags.deadLetter === "string" && "describe"),
      ...grantForLargeBodies(queue, flags),
      ...grantOnKey(queue, flags.bucketKmsKey, "decryptBody"),
      ...grantForAutoScaling(queue, flags),
      ...(flags.dynamodbTable
        ? [{ permission: "claim", resource: formatArn(queue, "dynamodb", `table/${flags.dynamodbTable}`) } as const]
        : []),
    ];
  },

  async wait(queue, { deadLetter }) {
    const targets = deadLetter === false ? [] : [true as const, ...(deadLetter ? [deadLetter] : [])];
    const deadLetterQueues = await Promise.all(targets.map((target) => findDeadLetterQueue(queue, target)));
    const grants = deadLetterQueues
      .filter((target) => target !== undefined)
      .map(async (target) => [
        ...grantOnQueue(target, "describe", "listSources"),
        ...((await mayBeShared(target.queueClient, [queue.arn])) ? grantForScan(target, false) : []),
      ]);
    return [...grantOnQueue(queue, "describe"), ...(await Promise.all(grants)).flat()];
  },

  stats: async (queue) =>
    [queue, await findDeadLetterQueue(queue, true)].flatMap((target) => grantOnQueue(target, "describe")),
  peek: async (queue) => grantForScan(queue, false),
  flush: async (queue, { purge, dryRun }) =>
    purge ? grantOnQueue(queue, "describe", "purge") : grantForScan(queue, !dryRun),

  async redrive(queue, { to, dryRun }, sqs) {
    const destinations = to ? [await describeAddress(sqs, to)] : await findSourceQueues(queue);
    return [
      ...grantForScan(queue, !dryRun),
      ...destinations.flatMap((destination) =>
        grantOnQueue(destination, !dryRun && "send", isQueueName(to) && "resolve"),
      ),
    ];
  },

  async "update-queue"(queue, flags) {
    const { deadLetter, maxReceives, tag } = flags;
    const { name } = queue.queueClient;
    const { visibilitySeconds, retentionSeconds, delaySeconds, contentBasedDeduplication, kmsKeyId, attribute } = flags;
    const changes = [
      deadLetter,
      maxReceives,
      visibilitySeconds,
      retentionSeconds,
      delaySeconds,
      contentBasedDeduplication,
      kmsKeyId,
      attribute,
    ];
    const changesAttributes = changes.some((value) => value !== undefined);
    const newName = deadLetter === true ? !queue.redrivePolicy && getDefaultDeadLetterName(name) : deadLetter;
    const permissions = newName ? (["create", "describe", ...(tag ? ["tag"] : [])] as Permission[]) : [];
    return [
      ...grantOnQueue(
        queue,
        changesAttributes && "update",
        Boolean(deadLetter || maxReceives) && "describe",
        Boolean(tag) && "tag",
      ),
      ...permissions.map((permission) => ({ permission, resource: formatArn(queue, "sqs", String(newName)) })),
    ];
  },

  "delete-queue": async (queue) => grantOnQueue(queue, "describe", "remove"),
};

export const POLICY_COMMANDS = [...Object.keys(FINDERS_BY_COMMAND), "create-queue", "list"];

/** It reads the settings of the queues, so the caller needs `sqs:GetQueueAttributes` on them. */
export async function findGrants(
  sqs: Sqs,
  command: string,
  queues: string | undefined,
  flags: GrantFlags,
): Promise<Grant[]> {
  if (command === "list") return [{ permission: "list", resource: "*" }];
  if (queues === undefined) throw new UsageError(`Name the queue, as in iam-policy ${command} videos.`);
  if (command === "create-queue") return grantForCreation(sqs, queues, flags);
  const grants = parseList(queues).map(async (address) => {
    const queue = await describeAddress(sqs, address);
    const commandGrants = await (FINDERS_BY_COMMAND[command] as GrantFinder)(queue, flags, sqs);
    const trackerGrants =
      ["work", "flush", "redrive"].includes(command) || flags.jobSet !== undefined
        ? await grantForTracker(queue, flags, sqs)
        : [];
    return [...grantOnQueue(queue, isQueueName(address) && "resolve"), ...commandGrants, ...trackerGrants];
  });
  return (await Promise.all(grants)).flat();
}

/** A FIFO queue has no requeues, so its worker never sends to it. */
export function grantForWorker(queue: DescribedQueue, deadLetterQueue: DescribedQueue | undefined): Grant[] {
  return [
    ...grantOnQueue(queue, "describe", "receive", "delete", !queue.queueClient.isFifo && "send"),
    ...grantOnQueue(deadLetterQueue, "send"),
  ];
}

export async function describeClient(queueClient: QueueClient): Promise<DescribedQueue> {
  return { ...(await describeQueue(queueClient)), queueClient };
}

function describeAddress(sqs: Sqs, address: string): Promise<DescribedQueue> {
  return describeClient(sqs.queue(address).queueClient);
}

function isQueueName(address: string | undefined): boolean {
  return address !== undefined && parseAddress(address).name === address;
}

async function findDeadLetterQueue(queue: DescribedQueue, target: string | true): Promise<DescribedQueue | undefined> {
  const queueClient = await resolveDeadLetterTarget(queue.queueClient, target, queue.redrivePolicy);
  return queueClient && describeClient(queueClient);
}

async function findSourceQueues({ queueClient }: DescribedQueue): Promise<DescribedQueue[]> {
  const { queueUrls = [], NextToken } = await queueClient.call("ListDeadLetterSourceQueues", { MaxResults: 1000 });
  if (queueUrls.length === 0 || NextToken)
    throw new UsageError(`The source queues of ${queueClient.name} cannot be listed. Name the destination with --to.`);
  return Promise.all(queueUrls.map((url) => describeClient(queueClient.resolveRelatedQueue(url))));
}

/** Adds the permissions on the queue's KMS key. */
function grantOnQueue(queue: DescribedQueue | undefined, ...permissions: (Permission | false)[]): Grant[] {
  if (!queue) return [];
  const grants: Grant[] = permissions.flatMap((permission) =>
    permission ? [{ permission, resource: queue.arn }] : [],
  );
  const keyPermission = permissions.includes("send") ? "encrypt" : permissions.includes("receive") && "decrypt";
  return keyPermission ? [...grants, ...grantOnKey(queue, queue.kmsKeyId, keyPermission)] : grants;
}

/** A key that AWS manages needs no permission. An ID or an alias is in the account and region of `queue`. */
function grantOnKey(queue: DescribedQueue, kmsKeyId: string | undefined, permission: Permission): Grant[] {
  if (!kmsKeyId || kmsKeyId.includes("alias/aws/")) return [];
  const keyAlias = /alias\/.*/.exec(kmsKeyId)?.[0];
  const keyName = keyAlias ?? kmsKeyId;
  const keyArn = kmsKeyId.startsWith("arn:")
    ? kmsKeyId
    : formatArn(queue, "kms", keyAlias ? keyName : `key/${keyName}`);
  return [{ permission, resource: keyArn.replace(/alias\/.*/, "key/*"), keyAlias }];
}

/** On a standard queue with a redrive policy, a scan requeues the messages that it leaves. */
function grantForScan(queue: DescribedQueue, deletesMessages: boolean): Grant[] {
  const requeues = queue.redrivePolicy !== undefined && !queue.queueClient.isFifo;
  return grantOnQueue(queue, "describe", "receive", (deletesMessages || requeues) && "delete", requeues && "send");
}

function grantForLargeBodies(
  queue: DescribedQueue,
  { largeBodies, largeBodiesDeleteAfterSuccess }: GrantFlags,
): Grant[] {
  return (largeBodies ? parseList(largeBodies) : []).flatMap((bucket) => {
    const permissions: Permission[] = largeBodiesDeleteAfterSuccess ? ["download", "deleteBody"] : ["download"];
    const objectGrants = permissions.map((permission) => ({
      permission,
      resource: formatBucketArn(queue, `${bucket}/*`),
    }));
    return [...objectGrants, { permission: "detectMissing", resource: formatBucketArn(queue, bucket) }];
  });
}

/** Whichever process sees a set complete sends its `onComplete`. */
async function grantForTracker(
  queue: DescribedQueue,
  { tracker, jobSet, onComplete }: GrantFlags,
  sqs: Sqs,
): Promise<Grant[]> {
  const { scheme, location } = tracker ? parseTrackerUrl(tracker) : {};
  const table = scheme === "dynamodb" ? location : undefined;
  const tableArn = table?.startsWith("arn:") ? table : table && formatArn(queue, "dynamodb", `table/${table}`);
  return [
    ...(tableArn
      ? ([
          { permission: "track", resource: tableArn },
          { permission: "listJobs", resource: `${tableArn}/index/*` },
        ] as const)
      : []),
    ...grantOnQueue(queue, jobSet !== undefined && "describe"),
    ...grantOnQueue(
      onComplete ? await describeAddress(sqs, onComplete) : undefined,
      "send",
      isQueueName(onComplete) && "resolve",
    ),
  ];
}

function grantForAutoScaling(queue: DescribedQueue, flags: GrantFlags): Grant[] {
  const { ec2, lifecycleHook, scaleInProtection, autoScalingGroup = "*" } = flags;
  const resource = formatArn(queue, "autoscaling", `autoScalingGroup:*:autoScalingGroupName/${autoScalingGroup}`);
  const grants: Grant[] = [];
  if (ec2 && scaleInProtection !== false) grants.push({ permission: "protect", resource });
  if (ec2 && lifecycleHook !== false)
    grants.push({ permission: "findHook", resource: "*" }, { permission: "completeHook", resource });
  return grants.length > 0 ? [{ permission: "findGroup", resource: "*" }, ...grants] : [];
}

/** The account of a queue that does not exist yet is unknown. */
async function grantForCreation(sqs: Sqs, baseName: string, { deadLetter, fifo, tag }: GrantFlags): Promise<Grant[]> {
  const { region } = await sqs.client.endpointResolver.resolveRoute();
  const name = applyFifoSuffix(baseName, fifo);
  const names = deadLetter
    ? [name, deadLetter === true ? getDefaultDeadLetterName(name) : applyFifoSuffix(deadLetter, fifo)]
    : [name];
  const permissions: Permission[] = deadLetter ? ["create", "describe"] : ["create"];
  if (tag) permissions.push("tag");
  return names.flatMap((queueName) =>
    permissions.map((permission) => ({ permission, resource: `arn:*:sqs:${region}:*:${queueName}` })),
  );
}

function formatArn({ arn, region, account }: QueueDescription, service: string, resource: string): string {
  return `arn:${arn.split(":")[1]}:${service}:${region}:${account}:${resource}`;
}

function formatBucketArn({ arn }: QueueDescription, resource: string): string {
  return `arn:${arn.split(":")[1]}:s3:::${resource}`;
}
