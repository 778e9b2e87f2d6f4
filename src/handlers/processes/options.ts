import { validateNumber } from "../../util/options.js";

export function resolveKillAfterMs({ killAfterSeconds }: { killAfterSeconds?: number }): number {
  // The default fits into the 5 s that a worker waits for aborted handlers after a forced stop.
  return validateNumber("killAfterSeconds", killAfterSeconds ?? 3, 0, 3600) * 1000;
}
