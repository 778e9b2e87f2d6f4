import { escapeControlCharacters, truncateText } from "../util/text.js";
import { isDefaultHost, parseHostRegion } from "./config/aws-hosts.js";
import type { QueueLocation } from "./config/endpoint-resolver.js";

/** The fields that can be parsed from a queue's name, URL or ARN without a request. */
export interface Address extends QueueLocation {
  readonly name: string;
  readonly account?: string;
  readonly url?: string;
}

const NAME_PATTERN = /^(?=.{1,80}$)[\w-]+(\.fifo)?$/;
const ARN_PATTERN = /^arn:[\w-]+:sqs:([\w-]+):([\w-]+):([^:]+)$/;

export function parseAddress(queue: string): Address {
  const address = typeof queue === "string" ? (parseArn(queue) ?? parseUrl(queue) ?? { name: queue }) : undefined;
  if (address && NAME_PATTERN.test(address.name)) return address;
  const redacted = escapeControlCharacters(truncateText(String(queue).replace(/^([^/]*\/\/).*@/s, "$1"), 200));
  throw new RangeError(
    `queue must be a URL, an ARN or a name (1 to 80 letters, digits, - and _, with .fifo for FIFO), got "${redacted}"`,
  );
}

export function isFifoName(name: string): boolean {
  return name.endsWith(".fifo");
}

function parseArn(text: string): Address | undefined {
  const [, region, account, name] = ARN_PATTERN.exec(text) ?? [];
  return name ? { name, account, region } : undefined;
}

function parseUrl(text: string): Address | undefined {
  const url = /^https?:\/\//.test(text) && URL.parse(text);
  if (!url) return undefined;
  const { origin, hostname, pathname } = url;
  const path = pathname.replace(/\/$/, "");
  const [name = "", account] = path.split("/").reverse();
  const customOrigin = isDefaultHost(hostname) ? undefined : origin;
  return { name, account, url: origin + path, region: parseHostRegion(hostname), origin: customOrigin };
}
