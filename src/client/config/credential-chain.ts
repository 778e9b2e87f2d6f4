import { defaultProvider } from "@aws-sdk/credential-provider-node";
import type { Dispatcher } from "undici";
import { systemClock } from "../../util/clock.js";
import { getErrorMessage } from "../../util/text.js";
import { isRetryable } from "../error-codes.js";
import type { Connections } from "../http/connections.js";
import { sendRequest } from "../http/request.js";
import { type Credentials, LOOKUP_TIMEOUT_MS } from "./credentials.js";
import { InstanceMetadata } from "./metadata.js";

type SdkRequest = Pick<URL, "protocol" | "hostname"> & Dispatcher.DispatchOptions & { port?: number };

/** Loads credentials from a profile, SSO, web identity, ECS or EC2, with the AWS SDK's default provider chain. */
export async function loadChainCredentials(connections: Connections, profile?: string, region?: string) {
  // The SDK's default handler for STS and SSO would ignore the proxy and the CA bundle.
  const requestHandler = connections.areCustomized() ? { handle: createSdkHandler(connections) } : undefined;
  // Create a new provider on each call, because an existing one would return its cached credentials.
  const load = (): Promise<Credentials> =>
    defaultProvider({
      profile,
      ignoreCache: true,
      parentClientConfig: { region, profile },
      clientConfig: requestHandler && { requestHandler },
    } as Parameters<typeof defaultProvider>[0])();
  try {
    return await load();
  } catch (error) {
    return loadFromEndpoint(error, load);
  }
}

/** Returns the reason why the chain of an `SQSClient` failed with `error`. It is transient if the endpoint has recovered. */
export function diagnoseChainError(error: unknown): Promise<unknown> {
  const source = hasContainerEndpoint() ? "request to the container endpoint" : "instance metadata request";
  return loadFromEndpoint(error, async () => undefined).then(
    () => Object.assign(new Error(`the ${source} failed temporarily`), { retryable: true }),
    (reason) => reason,
  );
}

/** After a container or instance endpoint fails, the chain tries further providers, and reports only the last `error`. */
async function loadFromEndpoint<T>(error: unknown, loadInstanceRole: () => Promise<T>): Promise<Credentials | T> {
  if (!/from any providers|(container|instance) metadata service/.test(getErrorMessage(error))) throw error;
  if (hasContainerEndpoint()) return loadContainerCredentials();
  if (await hasInstanceRole()) return loadInstanceRole();
  throw error;
}

function hasContainerEndpoint(): boolean {
  return Boolean(process.env.AWS_CONTAINER_CREDENTIALS_FULL_URI || process.env.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI);
}

/** Rejects if the instance metadata service responds with a transient error. */
async function hasInstanceRole(): Promise<boolean> {
  const metadata = new InstanceMetadata(systemClock);
  try {
    return Boolean(await metadata.read("iam/security-credentials/"));
  } catch (error) {
    if (isRetryable("", (error as { status?: number }).status)) throw error;
    return false;
  } finally {
    await metadata.close();
  }
}

async function loadContainerCredentials(): Promise<Credentials> {
  const { fromHttp } = await import("@aws-sdk/credential-provider-http");
  return Promise.try(() => fromHttp({ maxRetries: 0 })()).catch((error) => {
    throw new Error(`the request to the container endpoint failed: ${getErrorMessage(error)}`);
  });
}

function createSdkHandler(connections: Connections): (request: SdkRequest) => Promise<object> {
  return async ({ method, protocol, hostname, port, path, query, headers, body }) => {
    const url = new URL(`${protocol}//${hostname}${port ? `:${port}` : ""}`);
    const dispatcher = await connections.getTransport(url);
    const request = { origin: url.origin, method, path, query, headers, body };
    const response = await sendRequest(dispatcher, request, { clock: systemClock, timeoutMs: LOOKUP_TIMEOUT_MS });
    return { response: { statusCode: response.status, headers: response.headers, body: Buffer.from(response.text) } };
  };
}
