import { formatCoverage } from "../../../queue/scan/coverage.js";
import { formatSources } from "../../../queue/scan/sources.js";
import { formatCount, formatNumber } from "../../../util/format.js";
import type { ApiInput, RemovalResult } from "../../protocol.js";
import { callApi, type RequestOptions } from "../api.js";
import type { Toast } from "./action-provider.js";

/** A blank `to` selects each message's source queue. */
export function redriveMessages(input: ApiInput<"redriveMessages">, options: RequestOptions): Promise<RemovalResult> {
  return callApi("redriveMessages", { ...input, to: input.to?.trim() || undefined, force: true }, options);
}

interface RemovalScope {
  /** The selected messages. */
  ids?: string[];
  /** The destination that the user named, unless it is blank. */
  to?: string;
}

/** Throws if every message failed, so that the dialog stays open for a retry. */
export function createResultToast(verb: string, result: RemovalResult, { ids, to }: RemovalScope = {}): Toast {
  const { removedCount, failures, sources, skipped } = result;
  const [firstFailure] = failures;
  if (firstFailure && removedCount === 0) throw new Error(firstFailure.error);
  const missingCount = ids ? ids.length - removedCount - failures.length : undefined;
  const warnings = missingCount === 0 ? [] : formatCoverage(result);
  if (missingCount) warnings.unshift(`${formatNumber(missingCount)} of those selected could not be found.`);
  if (firstFailure) warnings.unshift(`${formatCount(failures.length, "message")} failed. ${firstFailure.error}`);
  const details = [
    sources && `${formatSources(sources)}.`,
    !ids && skipped && `Left ${formatCount(skipped, "message")} with another source or none.`,
  ].filter((sentence) => typeof sentence === "string");
  const destination = to?.trim() ? ` to ${to.trim()}` : "";
  return { title: `${verb} ${formatCount(removedCount, "message")}${destination}`, details, warnings };
}
