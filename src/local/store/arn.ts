// All regions share one set of queues, so an ARN's region only reflects the region of the request.

export const ACCOUNT_ID = "000000000000";
/** The region of unsigned requests and of stored ARNs. */
export const REGION = "us-east-1";

export function getPartition(region: string): string {
  if (region.startsWith("cn-")) return "aws-cn";
  return region.startsWith("us-gov-") ? "aws-us-gov" : "aws";
}

export function formatArn(queueName: string, region: string = REGION): string {
  return `arn:${getPartition(region)}:sqs:${region}:${ACCOUNT_ID}:${queueName}`;
}

/** Returns undefined unless `arn` is a queue ARN in `ACCOUNT_ID`. */
export function parseArnName(arn: string): string | undefined {
  const [, account, name] = /^arn:[\w-]+:sqs:[\w-]+:(\d+):([^:]+)$/.exec(arn) ?? [];
  return account === ACCOUNT_ID ? name : undefined;
}
