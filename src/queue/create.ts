import { isFifoName, parseAddress } from "../client/address.js";
import type { Client } from "../client/client.js";
import type { Route } from "../client/config/endpoint-resolver.js";
import { describeQueue, type RedrivePolicy } from "../client/description.js";
import { MAX_RETENTION_SECONDS } from "../client/limits.js";
import { QueueClient } from "../client/queue-client.js";
import { sleep } from "../util/clock.js";
import { createOptionError } from "../util/options.js";
import { type QueueSettings, toQueueAttributes } from "./settings.js";

/** AWS requires this delay before a new queue is used. */
const NEW_QUEUE_WAIT_MS = 1000;
const DEFAULT_MAX_RECEIVES = 10;

interface QueueDefinition {
  Attributes?: Record<string, string | undefined>;
  tags?: Record<string, string> | undefined;
}

/** Creates a queue, or returns the existing one if it matches `settings`. */
export async function createQueue(client: Client, name: string, settings: QueueSettings): Promise<QueueClient> {
  const { deadLetter, maxReceives = DEFAULT_MAX_RECEIVES, tags } = settings;
  const Attributes = toQueueAttributes("createQueue", name, settings);
  if (parseAddress(name).name !== name) throw new RangeError(`name must not be a URL or ARN, got ${name}`);
  if (settings.maxReceives !== undefined && !deadLetter) throw createMissingDeadLetterError();
  const route = await client.endpointResolver.resolveRoute();
  if (deadLetter) {
    const deadLetterArn = await createDeadLetterQueue(client, route, name, deadLetter, { Attributes, tags });
    Attributes.RedrivePolicy = serializeRedrivePolicy({ deadLetterArn, maxReceives });
  }
  return requestQueue(client, route, name, { Attributes, tags });
}

/** Changes the given `settings` of an existing queue. */
export async function updateQueue(queueClient: QueueClient, settings: QueueSettings): Promise<void> {
  const Attributes = toQueueAttributes("updateQueue", queueClient.name, settings);
  const { deadLetter, maxReceives, tags = {} } = settings;
  if (deadLetter || maxReceives !== undefined) {
    Attributes.RedrivePolicy = serializeRedrivePolicy(await resolveRedrivePolicy(queueClient, settings, Attributes));
  } else if (deadLetter === false) {
    Attributes.RedrivePolicy = "";
  }
  if (Object.keys(Attributes).length > 0) {
    await queueClient.call("SetQueueAttributes", { Attributes }).finally(() => queueClient.client.attributesVersion++);
  }
  if (Object.keys(tags).length > 0) await queueClient.call("TagQueue", { Tags: tags });
}

/** Keeps the current dead-letter queue, unless `deadLetter` names one, and the current `maxReceives`, unless it is set. */
async function resolveRedrivePolicy(
  queueClient: QueueClient,
  { deadLetter, maxReceives, tags }: QueueSettings,
  changedAttributes: Record<string, string>,
): Promise<RedrivePolicy> {
  const { redrivePolicy, kmsKeyId } = await describeQueue(queueClient);
  const count = maxReceives ?? redrivePolicy?.maxReceives ?? DEFAULT_MAX_RECEIVES;
  if (redrivePolicy && (deadLetter ?? true) === true) return { ...redrivePolicy, maxReceives: count };
  if (!deadLetter) throw createMissingDeadLetterError();
  const { route } = await queueClient.resolveTarget();
  const source = { Attributes: { KmsMasterKeyId: kmsKeyId, ...changedAttributes }, tags };
  const deadLetterArn = await createDeadLetterQueue(queueClient.client, route, queueClient.name, deadLetter, source);
  return { deadLetterArn, maxReceives: count };
}

/** Resolves to its ARN. An existing queue is left unchanged, because other queues may share it. */
async function createDeadLetterQueue(
  client: Client,
  route: Route,
  sourceName: string,
  deadLetter: string | true,
  { Attributes: { KmsMasterKeyId, KmsDataKeyReusePeriodSeconds } = {}, tags }: QueueDefinition,
): Promise<string> {
  const name = deadLetter === true ? getDefaultDeadLetterName(sourceName) : deadLetter;
  if (parseAddress(name).name !== name || name === sourceName || isFifoName(name) !== isFifoName(sourceName)) {
    throw new RangeError(
      `deadLetter must be a name other than ${sourceName}, with .fifo on both or neither, got ${name}`,
    );
  }
  const defaults = { Attributes: { KmsMasterKeyId, KmsDataKeyReusePeriodSeconds }, tags };
  const { arn, kmsKeyId } = await describeQueue(await requestQueue(client, route, name, {}, defaults));
  if (KmsMasterKeyId && !kmsKeyId) {
    const message = `${sourceName} has a KMS key, but its existing dead-letter queue ${name} has none. Set kmsKeyId on it with updateQueue, or run update-queue.`;
    client.log.write("warn", message, { queue: name });
  }
  return arn;
}

/** An existing queue must match `required`, but may differ from `defaults` and from the default retention period. */
async function requestQueue(
  client: Client,
  route: Route,
  name: string,
  required: QueueDefinition,
  defaults: QueueDefinition = {},
): Promise<QueueClient> {
  const sendRequest = ({ Attributes, tags }: QueueDefinition): Promise<{ QueueUrl: string }> =>
    client.call({ route, queueName: name }, "CreateQueue", {
      QueueName: name,
      Attributes: { FifoQueue: isFifoName(name) ? "true" : undefined, ...Attributes },
      tags,
    });
  const { QueueUrl } = await sendRequest({
    Attributes: {
      MessageRetentionPeriod: String(MAX_RETENTION_SECONDS),
      ...defaults.Attributes,
      ...required.Attributes,
    },
    tags: required.tags ?? defaults.tags,
  }).catch((error) => (error.code === "QueueNameExists" ? sendRequest(required) : Promise.reject(error)));
  // An HTTP endpoint is a local server, whose queues are ready immediately.
  if (route.origin.startsWith("https:")) await sleep(client.clock, NEW_QUEUE_WAIT_MS);
  return new QueueClient(client, { name, url: QueueUrl, region: route.region, origin: route.origin });
}

function serializeRedrivePolicy({ deadLetterArn, maxReceives }: RedrivePolicy): string {
  return JSON.stringify({ deadLetterTargetArn: deadLetterArn, maxReceiveCount: maxReceives });
}

function createMissingDeadLetterError(): Error {
  return createOptionError({ option: "maxReceives", requiredOption: "deadLetter", rule: "" }, TypeError);
}

export function getDefaultDeadLetterName(name: string): string {
  return name.replace(/(\.fifo)?$/, "-dead$1");
}

/** Returns `name` with exactly one `.fifo` suffix if `isFifo` is set, and otherwise unchanged. */
export function applyFifoSuffix(name: string, isFifo = false): string {
  return isFifo ? name.replace(/(\.fifo)?$/, ".fifo") : name;
}
