import type { Handler } from "../../job/job.js";
import { createSingleJobInvoker } from "../../job/job-attempt.js";
import type { Runner } from "./runner.js";

export function createSingleRunner<T>(handler: Handler<T>): Runner<T> {
  return {
    maxCallSize: 1,
    fillTimeoutMs: 0,
    invoke: createSingleJobInvoker(handler),
    getCallSize: () => 1,
    // A FIFO group keeps its slot between one message and the next.
    countReservedSlots: ({ groupCount, runningCount, waitingCount, blockedCount }) =>
      Math.max(groupCount - runningCount, waitingCount - blockedCount),
    take(buffer, { nowMs }) {
      const message = buffer.take(nowMs);
      return message ? [message] : [];
    },
  };
}
