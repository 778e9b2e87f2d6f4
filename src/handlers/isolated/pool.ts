import type { AsyncHandler } from "../../job/job.js";
import { clearTimeout, setTimeout } from "../../util/timers.js";
import { HandlerProcess, type IsolatedSettings } from "./handler-process.js";

const IDLE_TIMEOUT_MS = 60_000;

/** Assigns a process to each job. The pool has no size limit, because a job that waited here would use up its timeout. */
export function createIsolatedHandler(settings: IsolatedSettings): AsyncHandler {
  // Last in, first out, so that the surplus processes of a past burst stay idle and time out.
  const idleEntries: { handlerProcess: HandlerProcess; timer: NodeJS.Timeout }[] = [];
  const acquireProcess = (): HandlerProcess => {
    for (let last = idleEntries.pop(); last; last = idleEntries.pop()) {
      clearTimeout(last.timer);
      if (last.handlerProcess.canRun) return last.handlerProcess;
      last.handlerProcess.retire();
    }
    return new HandlerProcess(settings);
  };
  return async (job) => {
    const handlerProcess = acquireProcess();
    try {
      return await handlerProcess.run(job);
    } finally {
      const timer = setTimeout(() => idleEntries.shift()?.handlerProcess.retire(), IDLE_TIMEOUT_MS).unref();
      idleEntries.push({ handlerProcess, timer });
    }
  };
}
