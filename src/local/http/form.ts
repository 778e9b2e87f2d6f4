import { type Input, toStructure, toText } from "../actions/input.js";
import { ServiceError } from "../service-error.js";

// Parses the parameters of a Query request.

/** Parameters nested by the dot-separated segments of their names. */
interface Form {
  [part: string]: Form | string;
}

/** The segment count of `SendMessageBatchRequestEntry.1.MessageAttribute.1.Value.StringListValue.1`. */
const MAX_FORM_DEPTH = 7;
const INTEGER_PARAMETERS = [
  "DelaySeconds",
  "MaxNumberOfMessages",
  "MaxNumberOfMessagesPerSecond",
  "MaxResults",
  "VisibilityTimeout",
  "WaitTimeSeconds",
];
/** The singular names of list and map parameters. The JSON name adds an "s". */
const LISTS = ["AttributeName", "AWSAccountId", "MessageAttributeName", "MessageSystemAttributeName", "TagKey"];
const MAPS = ["Attribute", "MessageAttribute", "MessageSystemAttribute"];
/** Clients encode an empty list or map as its JSON name with an empty value, such as `Entries=`. */
const COLLECTIONS = ["Entries", "Actions", "Tags", "tags", ...[...LISTS, ...MAPS].map((name) => `${name}s`)];

export function parseForm(queryString: string): Form {
  // Null-prototype objects, so that a parameter name cannot cause prototype pollution.
  const root: Form = Object.create(null);
  for (const [name, value] of new URLSearchParams(queryString)) {
    const parts = name.split(".", MAX_FORM_DEPTH);
    const leaf = parts.pop() ?? "";
    let form = root;
    for (const part of parts) {
      const child: Form | string = form[part] ?? Object.create(null);
      if (typeof child === "string") throw new ServiceError("SerializationException", `Unexpected parameter ${name}.`);
      form = form[part] = child;
    }
    form[leaf] = value;
  }
  return root;
}

/** Converts `form` to the JSON protocol's structure. */
export function toInput(form: Input, action: string): Input {
  const input: Record<string, unknown> = Object.create(null);
  for (const [name, value] of Object.entries(form)) {
    if (value === "" && COLLECTIONS.includes(name)) continue;
    if (name === `${action}RequestEntry`) {
      input.Entries = parseList(value, name).map((entry) => toInput(toStructure(entry, name), action));
    } else if (MAPS.includes(name)) {
      input[`${name}s`] = parseMap(value, name, "Name");
    } else if (name === "Tag") {
      input[action === "CreateQueue" ? "tags" : "Tags"] = parseMap(value, name, "Key");
    } else if (name === "ActionName") {
      input.Actions = parseList(value, name);
    } else if (LISTS.includes(name)) {
      input[`${name}s`] = parseList(value, name);
    } else {
      const isInteger = INTEGER_PARAMETERS.includes(name) && typeof value === "string" && /^-?\d+$/.test(value);
      input[name] = isInteger ? Number(value) : value;
    }
  }
  return input;
}

/** Returns the items in index order: JavaScript enumerates integer keys in ascending order. */
function parseList(value: unknown, name: string): unknown[] {
  return Object.values(toStructure(value, name));
}

function parseMap(value: unknown, name: string, key: string): Input {
  const pairs = parseList(value, name).map((pair) => toStructure(pair, name));
  return Object.fromEntries(pairs.map((pair) => [toText(pair[key], `${name}.${key}`), pair.Value]));
}
