import { Command } from "commander";
import { startUi } from "../../ui/server.js";
import { onStopSignals } from "../../util/signals.js";
import { toListenError } from "../errors.js";
import { createSqs, formatExamples, parseNumber } from "../flags.js";
import { createTrackerOption, openOptionalTracker, type TrackerFlags } from "../job-sets/tracker.js";
import { printResult, printStderr } from "../terminal/output.js";

interface Flags extends TrackerFlags {
  port?: number;
  readOnly?: boolean;
  worker?: string[];
}

export default new Command("ui")
  .summary("monitor queues, job sets and workers in a browser")
  .description("Serve a page, on loopback only, to monitor queues, job sets and workers, and to handle dead letters.")
  .option("--port <n>", "the port on 127.0.0.1 (default: any free port)", parseNumber)
  .option("--read-only", "disable every action that changes a message or a job")
  .addOption(createTrackerOption())
  .option(
    "--worker <url>",
    "show the running jobs of the worker with this health port; can be repeated",
    (url, urls: string[] = []) => [...urls, url],
  )
  .addHelpText(...formatExamples("ui", "ui --profile production --read-only", "ui --tracker sqlite:jobs.db"))
  .action(runUi);

async function runUi(flags: Flags): Promise<void> {
  const { port, readOnly, worker: workers } = flags;
  const onInterrupted = (summary: string): void => printStderr(`Interrupted. ${summary}`);
  const sqs = createSqs(flags);
  await using tracker = await openOptionalTracker(flags, { create: false, sqs });
  const { url, close } = await startUi(sqs, { port, readOnly, workers, tracker, onInterrupted }).catch((cause) => {
    throw toListenError(cause, port);
  });
  const stopped = new Promise<void>((resolve) =>
    onStopSignals(resolve, () => printStderr("Still releasing messages. A third signal exits immediately.")),
  );
  if (!flags.json) printStderr("The page runs until Ctrl-C. Do not share this link, because it uses your credentials:");
  printResult(flags, { url }, url);
  await stopped;
  await close();
}
