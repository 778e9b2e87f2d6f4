import type { Clock } from "../../util/clock.js";
import { createOptionError } from "../../util/options.js";
import { SqsError } from "../errors.js";
import type { Connections } from "../http/connections.js";
import type { Transport } from "../http/request.js";
import { formatHost, parseHostRegion, stripFips } from "./aws-hosts.js";
import type { SharedConfig } from "./shared-config.js";

/** The endpoint and signing region of a request. */
export interface Route {
  readonly origin: string;
  readonly host: string;
  readonly path: string;
  readonly region: string;
  readonly dispatcher: Transport;
}

export interface Target {
  readonly route: Route;
  readonly queueName?: string;
  readonly queueUrl?: string;
}

/** The region and origin in a queue's URL or ARN. */
export interface QueueLocation {
  readonly region?: string | undefined;
  /** Set only for a custom host, such as a VPC endpoint or a local server. */
  readonly origin?: string | undefined;
}

type EndpointOptions = { region?: string; endpoint?: string };

/** Resolves the region and endpoint by AWS's conventions. Instance metadata is read lazily. */
export class EndpointResolver {
  #options: EndpointOptions;
  #instanceRegion: Promise<string | undefined> | undefined;

  constructor(
    { region, endpoint }: EndpointOptions,
    private readonly config: SharedConfig,
    private readonly connections: Connections,
    private readonly clock: Clock,
    /** Supplies the options asynchronously. */
    private readonly loadOptions?: () => Promise<EndpointOptions>,
  ) {
    if (region !== undefined) validateRegion(region);
    if (endpoint !== undefined) parseEndpoint(endpoint);
    this.#options = { region, endpoint };
  }

  async resolveRoute(queue: QueueLocation = {}): Promise<Route> {
    if (this.loadOptions) this.#options = await this.loadOptions();
    const endpoint = this.#options.endpoint ?? this.#getConfiguredEndpoint() ?? queue.origin;
    const customUrl = endpoint === undefined ? undefined : parseEndpoint(endpoint);
    const region = stripFips(validateRegion(queue.region ?? (await this.#resolveRegion(customUrl))));
    const url = customUrl ?? new URL(`https://${this.#resolveAwsHost(region)}`);
    const dispatcher = await this.connections.getTransport(url);
    return { origin: url.origin, host: url.host, path: url.pathname, region, dispatcher };
  }

  #getConfiguredEndpoint(): string | undefined {
    const { AWS_ENDPOINT_URL_SQS, AWS_ENDPOINT_URL, AWS_IGNORE_CONFIGURED_ENDPOINT_URLS } = process.env;
    if (isTrue(AWS_IGNORE_CONFIGURED_ENDPOINT_URLS)) return undefined;
    const envEndpoint = AWS_ENDPOINT_URL_SQS || AWS_ENDPOINT_URL;
    if (envEndpoint && !this.config.profileName) return envEndpoint;
    const profile = this.config.getProfile();
    return isTrue(profile.ignore_configured_endpoint_urls) ? undefined : envEndpoint || profile.endpoint_url;
  }

  async #resolveRegion(endpoint: URL | undefined): Promise<string> {
    const region =
      this.#options.region ||
      (endpoint && parseHostRegion(endpoint.hostname)) ||
      this.#getConfiguredRegion() ||
      (await this.#fetchInstanceRegion());
    if (region) return region;
    throw new SqsError("No AWS region is set.", { code: "RegionMissing", hint: "setRegion" });
  }

  #getConfiguredRegion(): string | undefined {
    return process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION || this.config.getProfile().region;
  }

  #fetchInstanceRegion(): Promise<string | undefined> {
    this.#instanceRegion ??= import("./metadata.js").then(async ({ InstanceMetadata }) => {
      const metadata = new InstanceMetadata(this.clock);
      const region = await metadata.read("placement/region").catch(() => undefined);
      await metadata.close();
      if (!region) this.#instanceRegion = undefined;
      return region;
    });
    return this.#instanceRegion;
  }

  #resolveAwsHost(region: string): string {
    // A pseudo-region enables FIPS even if the queue's URL or ARN specifies the region.
    const clientRegion = this.#options.region ?? this.#getConfiguredRegion() ?? "";
    return formatHost(region, {
      fips: clientRegion !== stripFips(clientRegion) || isTrue(this.config.get("use_fips_endpoint")),
      dualStack: isTrue(this.config.get("use_dualstack_endpoint")),
    });
  }
}

function isTrue(setting: string | undefined): boolean {
  return setting?.toLowerCase() === "true";
}

/** `region` is interpolated into a host name and a header. */
function validateRegion(region: string): string {
  if (/^[a-z0-9]+(-[a-z0-9]+)*$/i.test(region)) return region;
  throw createOptionError({ option: "region", rule: "must be a name such as us-east-1", value: region });
}

function parseEndpoint(endpoint: string): URL {
  const url = /^https?:\/\//i.test(endpoint) && URL.parse(endpoint);
  if (url) return url;
  // Omit the value, which may contain a password.
  throw createOptionError({ option: "endpoint", rule: "must be a URL that starts with http:// or https://" });
}
