import { InstanceMetadata } from "../../client/config/metadata.js";
import { type Clock, sleep } from "../../util/clock.js";
import { getErrorMessage } from "../../util/text.js";

const CHECK_INTERVAL_MS = 5000;
const SPOT_NOTICE_SECONDS = 120;
/** Reserved from the notice period, to end the aborted jobs and release their messages. */
export const RELEASE_SECONDS = 20;
/** Auto Scaling's states in which the instance must take no work, but keeps running. */
const OUT_OF_SERVICE = /^(Standby|Detached|Warmed:Running)$/;
const SHUTTING_DOWN = /^(Terminated|Warmed:(Terminated|Stopped|Hibernated))$/;

interface Ec2WatchOptions {
  clock: Clock;
  signal: AbortSignal;
  /** Resolves to how long the lifecycle hook delays the termination, and otherwise to the grace period of a signal. */
  onTermination(): Promise<{ terminationSeconds: number | undefined; graceSeconds: number | undefined }>;
  /** Called once for each `cause`. */
  onNotice(cause: string, graceSeconds: number): void;
  onError(error: Error): void;
  /** Called after each check, whether or not it succeeded. */
  onCheck(): void;
}

/** Polls for termination notices. It continues after one, because a Spot notice can shorten a longer notice period. */
export async function watchEc2Notices(options: Ec2WatchOptions): Promise<void> {
  const { clock, signal, onTermination, onNotice, onError, onCheck } = options;
  const metadata = new InstanceMetadata(clock);
  signal.addEventListener("abort", () => void metadata.close());
  const reportedCauses = new Set<string>();
  const reportNotice = async (cause: string, getGraceSeconds: () => number | Promise<number>): Promise<void> => {
    if (reportedCauses.has(cause)) return;
    onNotice(cause, Math.max(0, await getGraceSeconds()));
    reportedCauses.add(cause);
  };
  const getTerminationGraceSeconds = async (): Promise<number> => {
    const { terminationSeconds, graceSeconds = SPOT_NOTICE_SECONDS - RELEASE_SECONDS } = await onTermination();
    return terminationSeconds === undefined ? graceSeconds : terminationSeconds - RELEASE_SECONDS;
  };
  for (let wasFailing = false; !signal.aborted; await sleep(clock, CHECK_INTERVAL_MS, signal)) {
    try {
      const spotNotice = await metadata.read("spot/instance-action");
      if (spotNotice)
        await reportNotice("a Spot interruption", () => parseRemainingSeconds(spotNotice, clock) - RELEASE_SECONDS);
      const state = (await metadata.read("autoscaling/target-lifecycle-state")) ?? "";
      const cause = `the Auto Scaling state ${state}`;
      if (SHUTTING_DOWN.test(state)) await reportNotice(cause, getTerminationGraceSeconds);
      if (OUT_OF_SERVICE.test(state)) await reportNotice(cause, () => Number.POSITIVE_INFINITY);
      wasFailing = false;
    } catch (cause) {
      if (!wasFailing && !signal.aborted)
        onError(new Error(`EC2 notices cannot be read: ${getErrorMessage(cause)}`, { cause }));
      wasFailing = true;
    }
    onCheck();
  }
}

function parseRemainingSeconds(spotNotice: string, clock: Clock): number {
  const seconds = (Date.parse(JSON.parse(spotNotice).time) - clock.epochMs()) / 1000;
  return Number.isNaN(seconds) ? SPOT_NOTICE_SECONDS : Math.min(seconds, SPOT_NOTICE_SECONDS);
}
