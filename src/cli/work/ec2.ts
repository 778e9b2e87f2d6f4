import { RELEASE_SECONDS } from "../../worker/shutdown/ec2.js";
import type { Worker } from "../../worker/worker.js";
import type { WorkLog } from "./log.js";

export interface Ec2Flags {
  ec2?: boolean;
  terminationSeconds?: number;
  graceSeconds?: number;
  lifecycleHook?: string | false;
  scaleInProtection?: boolean;
  profile?: string;
}

/** Implements `--ec2`. Resolves to the function to await after the worker has stopped. */
export async function connectToEc2(worker: Worker, log: WorkLog, flags: Ec2Flags): Promise<() => Promise<void>> {
  const {
    terminationSeconds,
    graceSeconds = Number.POSITIVE_INFINITY,
    lifecycleHook,
    scaleInProtection,
    profile,
  } = flags;
  const onError = ({ message }: Error): void => log.write("error", message);
  const memberPromise = import("../../aws/auto-scaling.js").then(
    ({ AutoScalingMember }) => new AutoScalingMember({ profile, hookName: lifecycleHook, onError }),
    (error) => {
      if (error.code !== "ERR_MODULE_NOT_FOUND") throw error;
      if (lifecycleHook === false && scaleInProtection === false) return undefined;
      log.write(
        "error",
        "Install @aws-sdk/client-auto-scaling beside sqs-crew, so that --ec2 can complete the lifecycle hook and protect a busy instance.",
      );
    },
  );
  worker.watchEc2Notices(async () => {
    const hookSeconds = await (await memberPromise)?.holdTermination();
    return {
      terminationSeconds: terminationSeconds ?? (hookSeconds && Math.min(hookSeconds, graceSeconds + RELEASE_SECONDS)),
    };
  });
  if (scaleInProtection !== false) {
    const setBusy = (isBusy: boolean): Promise<void> => memberPromise.then((member) => member?.setBusy(isBusy));
    // A crash may have left the instance protected.
    void setBusy(false);
    worker.on("busy", () => setBusy(true)).on("idle", () => setBusy(false));
  }
  const member = await memberPromise;
  return async () => member?.close();
}
