import { createOptionError } from "../../util/options.js";

/** An `SQSClient`. The type is structural, so that this package's types resolve without the AWS SDK. */
export interface SdkClient {
  send(command: never, options: never): unknown;
  readonly config: {
    readonly serviceId?: string;
    region(): Promise<string>;
    endpoint?: (() => Promise<{ protocol: string; hostname: string; port?: number | undefined }>) | undefined;
  };
}

/** The options that the `SQSClient` decides for itself. */
const CONNECTION_OPTIONS = ["region", "endpoint", "profile", "credentials", "protocol", "dispatcher"] as const;

export function validateSdkClient(
  sdkClient: SdkClient,
  options: Partial<Record<(typeof CONNECTION_OPTIONS)[number], unknown>>,
): void {
  if (typeof sdkClient?.send !== "function" || sdkClient.config?.serviceId !== "SQS") {
    throw createOptionError({ option: "sdkClient", rule: "must be an SQSClient from @aws-sdk/client-sqs" }, TypeError);
  }
  const option = CONNECTION_OPTIONS.find((name) => options[name] !== undefined);
  const rule = "cannot be combined with sdkClient, whose own configuration applies";
  if (option) throw createOptionError({ option, rule }, TypeError);
}

/** The location from which queue URLs and error messages are built. The `SQSClient` routes each request itself. */
export async function loadSdkLocation({ config }: SdkClient): Promise<{ region: string; endpoint?: string }> {
  // A mocked client needs no region, and a real one reports a missing region on its first request.
  const region = await config.region().catch(() => "us-east-1");
  const url = await config.endpoint?.();
  return { region, endpoint: url && `${url.protocol}//${url.hostname}${url.port ? `:${url.port}` : ""}` };
}
