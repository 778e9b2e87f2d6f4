import { createMissingError, createValueError } from "../service-error.js";
import type { LocalQueue } from "../store/queue.js";
import type { ApiRequest, Output } from "./action.js";
import { type Input, readList, readStringMap, toText } from "./input.js";

export function tagQueue(queue: LocalQueue, { input }: ApiRequest): undefined {
  const tags = readTags(input, "Tags");
  if (tags.size === 0) throw createMissingError("Tags");
  queue.setTags(new Map([...queue.tags, ...tags]));
}

export function untagQueue(queue: LocalQueue, { input }: ApiRequest): undefined {
  const keys = new Set(readList(input, "TagKeys", toText));
  if (keys.size === 0) throw createMissingError("TagKeys");
  queue.setTags(new Map(queue.tags.entries().filter(([key]) => !keys.has(key))));
}

export function listQueueTags({ tags }: LocalQueue): Output {
  return { Tags: tags.size > 0 ? Object.fromEntries(tags) : undefined };
}

export function readTags(input: Input, member: string): Map<string, string> {
  const tags = readStringMap(input, member);
  for (const [key, value] of tags) {
    if (!/^.{1,128}$/su.test(key)) throw createValueError(member, key, "Keys must be 1 to 128 characters");
    if (!/^.{0,256}$/su.test(value)) throw createValueError(member, value, "Values must be at most 256 characters");
  }
  return tags;
}
