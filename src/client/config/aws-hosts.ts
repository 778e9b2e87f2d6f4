export interface HostVariant {
  fips: boolean;
  dualStack: boolean;
}

type Partition = readonly [regionPrefix: string, domain: string, dualStackDomain: string];

const PARTITIONS: readonly Partition[] = [
  ["cn-", "amazonaws.com.cn", "api.amazonwebservices.com.cn"],
  ["eusc-", "amazonaws.eu", "api.amazonwebservices.eu"],
  ["us-iso-", "c2s.ic.gov", "api.aws.ic.gov"],
  ["us-isob-", "sc2s.sgov.gov", "api.aws.scloud"],
  ["eu-isoe-", "cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"],
  ["us-isof-", "csp.hci.ic.gov", "api.aws.hci.ic.gov"],
  ["", "amazonaws.com", "api.aws"],
];

export function formatHost(region: string, { fips, dualStack }: HostVariant): string {
  // GovCloud's default host is its FIPS host.
  const service = fips && (dualStack || !region.startsWith("us-gov-")) ? "sqs-fips" : "sqs";
  const [, domain, dualStackDomain] = PARTITIONS.find(([prefix]) => region.startsWith(prefix)) as Partition;
  return `${service}.${region}.${dualStack ? dualStackDomain : domain}`;
}

/** The pseudo-regions "fips-us-east-1" and "us-east-1-fips" mean us-east-1 with its FIPS host. */
export function stripFips(region: string): string {
  return region.replace(/^fips-|-fips$/, "");
}

/** Returns undefined if `hostname` is not an AWS host. */
export function parseHostRegion(hostname: string): string | undefined {
  if (!PARTITIONS.some(([, ...domains]) => domains.some((domain) => hostname.endsWith(`.${domain}`)))) return undefined;
  if (hostname === "queue.amazonaws.com") return "us-east-1";
  return (/(?:^|\.)sqs(?:-fips)?\.([a-z0-9-]+)\./.exec(hostname) ?? /^([a-z0-9-]+)\.queue\./.exec(hostname))?.[1];
}

/** Whether `hostname` is the default host of the queue URLs that SQS returns, and not a custom endpoint. */
export function isDefaultHost(hostname: string): boolean {
  const suffix = hostname.replace(/^(sqs\.[a-z0-9-]+|([a-z0-9-]+\.)?queue)\./, "");
  return suffix !== hostname && PARTITIONS.some(([, domain]) => domain === suffix);
}
