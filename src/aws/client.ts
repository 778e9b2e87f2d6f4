import { createOptionError } from "../util/options.js";

/** An AWS client sends another service's command to its own endpoint, whose response can look like a success. */
export function isServiceClient(serviceId: string, client: unknown): boolean {
  const { send, config } = (client ?? {}) as { send?: unknown; config?: { serviceId?: string } };
  return typeof send === "function" && (config?.serviceId ?? serviceId) === serviceId;
}

export function assertDynamoClient(option: string, client: unknown): void {
  if (isServiceClient("DynamoDB", client)) return;
  throw createOptionError({ option, rule: 'must be a DynamoDBClient of "@aws-sdk/client-dynamodb"' }, TypeError);
}
