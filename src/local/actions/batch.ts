import { ServiceError } from "../service-error.js";
import { type ApiRequest, type Output, omitIfEmpty } from "./action.js";
import { type Input, readList, readString, toStructure } from "./input.js";

export const MAX_BATCH_ENTRIES = 10;

/** Reads `Entries`. An invalid entry count or `Id` fails the whole request. */
export function readEntries(input: Input): Input[] {
  const entries = readList(input, "Entries", toStructure);
  if (entries.length === 0)
    throw new ServiceError("EmptyBatchRequest", "There should be at least one entry in the request.");
  if (entries.length > MAX_BATCH_ENTRIES) {
    const message = `Maximum number of entries per request are ${MAX_BATCH_ENTRIES}. You have sent ${entries.length}.`;
    throw new ServiceError("TooManyEntriesInBatchRequest", message);
  }
  const ids: string[] = [];
  for (const entry of entries) {
    const id = readString(entry, "Id") ?? "";
    if (!/^[\w-]{1,80}$/.test(id)) {
      const message =
        "A batch entry id can only contain alphanumeric characters, hyphens and underscores. It can be at most 80 letters long.";
      throw new ServiceError("InvalidBatchEntryId", message);
    }
    if (ids.includes(id)) throw new ServiceError("BatchEntryIdsNotDistinct", `Id ${id} repeated.`);
    ids.push(id);
  }
  return entries;
}

/** Calls `runEntry` for each entry in order. A `ServiceError` fails only that entry. */
export function runEntries<T extends { readonly Id?: unknown }>(
  { action, account }: ApiRequest,
  entries: readonly T[],
  runEntry: (entry: T) => Output,
): Output {
  const successes: Output[] = [];
  const failures: Output[] = [];
  for (const entry of entries) {
    if (account.faults.shouldInject("failEntry", action)) {
      failures.push({ Id: entry.Id, SenderFault: false, Code: "InternalError", Message: "Injected fault." });
      continue;
    }
    try {
      successes.push(runEntry(entry));
    } catch (error) {
      if (!(error instanceof ServiceError)) throw error;
      failures.push({ Id: entry.Id, SenderFault: true, Code: error.entryCode, Message: error.message });
    }
  }
  return { Successful: omitIfEmpty(successes), Failed: omitIfEmpty(failures) };
}
