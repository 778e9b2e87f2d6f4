// The entry point of an isolated handler's process. It runs the jobs that it receives, one at a time.

import { copyJob } from "../../job/copy.js";
import { Cancellation, type Handler } from "../../job/job.js";
import { type SerializedResult, serializeResult } from "../../job/result.js";
import { validateHandlerResult } from "../../job/validate-handler.js";
import { setBlocking, waitForFlush } from "../../util/output-writer.js";
import {
  type ChildMessage,
  deserializeError,
  type ParentMessage,
  type RunMessage,
  type SerializedError,
  serializeError,
} from "./ipc.js";
import { loadHandler } from "./load-handler.js";
import { RemoteContext } from "./remote-context.js";

const moduleUrl = process.argv[2] as string;
let handler: Handler | undefined;
let cancellation: Cancellation | undefined;
let context: RemoteContext | undefined;

// Blocking writes apply backpressure to the handler. Otherwise its output would accumulate in this process.
for (const stream of [process.stdout, process.stderr]) setBlocking(stream, true);

process.on("message", (message: ParentMessage) => {
  if (message.sqsCrew === "run") void runJob(message);
  else if (message.sqsCrew === "abort") cancellation?.abort(deserializeError(message.reason));
  else if (message.sqsCrew === "stopping") context?.onStopping(deserializeError(message.reason));
  else if (message.sqsCrew === "saved")
    context?.onSaved(message.requestId, message.error && deserializeError(message.error));
  else process.exit();
});
process.on("disconnect", () => process.exit());
// An abort sends SIGTERM to the process group, for the handler's children. The handler itself has `job.signal`.
process.on("SIGTERM", () => {});

async function runJob({ job, detectsStalls }: RunMessage): Promise<void> {
  context = new RemoteContext(detectsStalls, sendToParent);
  cancellation = new Cancellation();
  let error: SerializedError | undefined;
  let result: SerializedResult = {};
  try {
    if (!handler) {
      handler = await loadHandler(moduleUrl);
      sendToParent({ sqsCrew: "loaded" });
    }
    if (cancellation.reason) throw cancellation.reason;
    const value = await handler(copyJob(job, cancellation, context));
    validateHandlerResult(value);
    if (job.jobSet) result = serializeResult(value);
  } catch (thrown) {
    error = serializeError(thrown);
  }
  cancellation = undefined;
  context.end();
  // The worker assumes that all of the job's output is in the pipes when the result arrives.
  for (const stream of [process.stdout, process.stderr]) await waitForFlush(stream);
  sendToParent({ sqsCrew: "report", error, result, rssBytes: process.memoryUsage.rss() });
}

function sendToParent(message: ChildMessage): void {
  process.send?.(message);
}
