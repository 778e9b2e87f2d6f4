import { onStopSignals } from "../../util/signals.js";
import { CommandError } from "../errors.js";
import { printAboveProgress } from "./progress.js";

/** Returns a signal that SIGINT or SIGTERM aborts, so that the command can clean up before it exits. */
export function createInterruptSignal(): AbortSignal {
  const controller = new AbortController();
  onStopSignals(
    () => {
      printAboveProgress("Stopping after the in-flight requests complete.");
      controller.abort(new CommandError("Interrupted."));
    },
    () => printAboveProgress("Still waiting for SQS. A third signal exits immediately, without a summary."),
  );
  return controller.signal;
}
