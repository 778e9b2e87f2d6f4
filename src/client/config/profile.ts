import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { SqsError } from "../errors.js";

export type ProfileSettings = Record<string, string | undefined>;

/** One profile's settings from the AWS config files, with `endpoint_url` as it applies to SQS. */
export function loadProfile(name: string | undefined): ProfileSettings {
  const config = readSections(process.env.AWS_CONFIG_FILE || "~/.aws/config");
  const credentials = readSections(process.env.AWS_SHARED_CREDENTIALS_FILE || "~/.aws/credentials");
  const profile = name ?? "default";
  const configSection = config.get(`profile ${profile}`) ?? (profile === "default" ? config.get(profile) : undefined);
  if (name && !configSection && !credentials.has(name)) {
    throw new SqsError(`The AWS profile ${JSON.stringify(name)} is in neither the config nor the credentials file.`, {
      code: "ProfileMissing",
    });
  }
  const settings = { ...credentials.get(profile), ...configSection };
  const sqsEndpoint = config.get(`services ${settings.services}`)?.["sqs.endpoint_url"];
  // The AWS SDK prefers the credentials file for the region alone.
  const region = credentials.get(profile)?.region ?? settings.region;
  return { ...settings, region, endpoint_url: sqsEndpoint ?? settings.endpoint_url };
}

/** AWS's INI format nests indented settings under a key with no value, which INI libraries flatten. Returns `sqs.x`. */
function readSections(path: string): Map<string, ProfileSettings> {
  const sections = new Map<string, ProfileSettings>();
  let section: ProfileSettings = {};
  let keyPrefix = "";
  for (const line of readOptionalFile(path).split("\n")) {
    const content = line.replace(/(^|\s)[;#].*/s, "").trim();
    const sectionName = /^\[(.*)\]$/.exec(content)?.[1]?.replace(/["']/g, "").replace(/\s+/g, " ").trim();
    const [, key, value] = /^([^=\s]+)\s*=\s*(.*)$/.exec(content) ?? [];
    if (sectionName !== undefined) {
      section = sections.getOrInsert(sectionName, {});
      keyPrefix = "";
    } else if (key && !value) {
      keyPrefix = `${key}.`;
    } else if (key) {
      if (!/^\s/.test(line)) keyPrefix = "";
      section[keyPrefix + key] = value;
    }
  }
  return sections;
}

function readOptionalFile(path: string): string {
  try {
    return readFileSync(path.replace(/^~(?=\/)/, homedir), "utf8");
  } catch {
    return "";
  }
}
