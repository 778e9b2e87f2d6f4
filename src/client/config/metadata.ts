import type { Clock } from "../../util/clock.js";
import { ConnectionPool } from "../http/connection-pool.js";
import { type HttpResponse, sendRequest } from "../http/request.js";
import { Pool } from "../http/undici.js";
import { SharedConfig } from "./shared-config.js";

const TOKEN_HEADER = "x-aws-ec2-metadata-token";
const ORIGINS_BY_MODE = new Map([
  ["ipv4", "http://169.254.169.254"],
  ["ipv6", "http://[fd00:ec2::254]"],
]);

/** Resolves the metadata service's origin from the same settings as the AWS SDK. It sends no request. */
export function resolveMetadataOrigin(): string {
  const config = new SharedConfig();
  const endpoint = config.get("ec2_metadata_service_endpoint");
  if (endpoint) return new URL(endpoint).origin;
  const mode = config.get("ec2_metadata_service_endpoint_mode") ?? "IPv4";
  const origin = ORIGINS_BY_MODE.get(mode.toLowerCase());
  if (origin) return origin;
  throw new RangeError(`The EC2 metadata endpoint mode must be IPv4 or IPv6, got ${JSON.stringify(mode)}`);
}

/** Reads EC2 instance metadata with an IMDSv2 token, and never through a proxy. */
export class InstanceMetadata {
  #origin = "";
  #pool: ConnectionPool | undefined;
  #token: string | undefined;

  constructor(private readonly clock: Clock) {}

  /** Resolves to undefined if `item` does not exist. */
  async read(item: string): Promise<string | undefined> {
    if (process.env.AWS_EC2_METADATA_DISABLED?.toLowerCase() === "true") {
      throw new Error("AWS_EC2_METADATA_DISABLED is set");
    }
    this.#origin ||= resolveMetadataOrigin();
    const fetchItem = (token: string) => this.#request("GET", `/latest/meta-data/${item}`, { [TOKEN_HEADER]: token });
    let response = this.#token ? await fetchItem(this.#token) : undefined;
    if (!response || response.status === 401) {
      const ttlHeader = { [`${TOKEN_HEADER}-ttl-seconds`]: "21600" };
      this.#token = readSuccessBody(await this.#request("PUT", "/latest/api/token", ttlHeader));
      response = await fetchItem(this.#token);
    }
    return response.status === 404 ? undefined : readSuccessBody(response);
  }

  async close(): Promise<void> {
    await this.#pool?.destroy();
  }

  #request(method: string, path: string, headers: Record<string, string>): Promise<HttpResponse> {
    const request = { origin: this.#origin, method, path, headers };
    this.#pool ??= new ConnectionPool((options) => new Pool(this.#origin, options), { connectTimeout: 1000 });
    return sendRequest(this.#pool, request, { clock: this.clock, timeoutMs: 1000 });
  }
}

function readSuccessBody({ status, text }: HttpResponse): string {
  if (status === 200) return text.trim();
  throw Object.assign(new Error(`The instance metadata request failed with HTTP status ${status}`), { status });
}
