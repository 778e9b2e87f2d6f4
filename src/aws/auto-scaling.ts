// The Auto Scaling requests of `sqs-crew work --ec2`. It is loaded only if AWS's client is installed.
import { AutoScaling, type LifecycleHook } from "@aws-sdk/client-auto-scaling";
import { InstanceMetadata } from "../client/config/metadata.js";
import { sleep, systemClock } from "../util/clock.js";
import { getErrorMessage } from "../util/text.js";

const REQUEST_TIMEOUT_MS = 10_000;
/** A new instance cannot be protected until it is in service. */
const PROTECTION_RETRY_MS = 15_000;

export interface AutoScalingOptions {
  profile: string | undefined;
  /** The termination hook to complete. By default the group's only one; with false, none. */
  hookName: string | false | undefined;
  onError(error: Error): void;
}

interface Membership {
  client: AutoScaling;
  InstanceId: string;
  AutoScalingGroupName: string;
}

/** This instance as a member of its Auto Scaling group. No method rejects, and all do nothing outside a group. */
export class AutoScalingMember {
  readonly #closeController = new AbortController();
  readonly #reportedErrors = new Set<string>();
  #membership: Promise<Membership | undefined> | undefined;
  #isBusy = false;
  #isProtected: boolean | undefined;
  #protectionSync: Promise<void> | undefined;
  #waitingHook: LifecycleHook | undefined;

  constructor(private readonly options: AutoScalingOptions) {}

  /** Protects the instance from scale-in while it is busy. Requests are serial, so a slow one cannot overtake the next. */
  setBusy(isBusy: boolean): void {
    this.#isBusy = isBusy;
    this.#protectionSync ??= this.#syncProtection().finally(() => {
      this.#protectionSync = undefined;
    });
  }

  /** Keeps the termination hook waiting until `close`. Resolves to how long it can wait, or undefined without a hook. */
  async holdTermination(): Promise<number | undefined> {
    const hook = await this.#request("find the lifecycle hook", (membership) => this.#findHook(membership));
    if (!hook) return undefined;
    this.#waitingHook = hook;
    const { HeartbeatTimeout = 3600, GlobalTimeout = HeartbeatTimeout } = hook;
    if (!(await this.#sendHeartbeat(hook))) return HeartbeatTimeout;
    void this.#sendHeartbeats(hook, (HeartbeatTimeout * 1000) / 3);
    return GlobalTimeout;
  }

  /** Call when the worker has stopped. It completes a waiting hook, or else awaits the last change of protection. */
  async close(): Promise<void> {
    this.#closeController.abort();
    const LifecycleHookName = this.#waitingHook?.LifecycleHookName;
    if (!LifecycleHookName) return this.#protectionSync;
    await this.#request("complete the lifecycle hook", ({ client, ...instance }) =>
      client.completeLifecycleAction(
        { ...instance, LifecycleHookName, LifecycleActionResult: "CONTINUE" },
        createTimeoutOptions(),
      ),
    );
  }

  async #syncProtection(): Promise<void> {
    const { signal } = this.#closeController;
    // A terminating instance can no longer be protected or unprotected.
    while (this.#isProtected !== this.#isBusy && !this.#waitingHook) {
      const ProtectedFromScaleIn = this.#isBusy;
      const wasClosed = signal.aborted;
      const response = await this.#request("set scale-in protection", ({ client, InstanceId, AutoScalingGroupName }) =>
        client.setInstanceProtection(
          { AutoScalingGroupName, InstanceIds: [InstanceId], ProtectedFromScaleIn },
          createTimeoutOptions(),
        ),
      );
      // After an error the state is unknown, because the request may have been applied.
      this.#isProtected = response === undefined ? undefined : ProtectedFromScaleIn;
      if (response === undefined && wasClosed) return;
      if (response === undefined) await sleep(systemClock, PROTECTION_RETRY_MS, signal);
    }
  }

  /** Another hook may be waiting for another program, so one of several must be named. */
  async #findHook({ client, AutoScalingGroupName }: Membership): Promise<LifecycleHook | undefined> {
    const { hookName } = this.options;
    if (hookName === false) return undefined;
    const { LifecycleHooks = [] } = await client.describeLifecycleHooks(
      { AutoScalingGroupName },
      createTimeoutOptions(),
    );
    const hooks = LifecycleHooks.filter((hook) => hook.LifecycleTransition === "autoscaling:EC2_INSTANCE_TERMINATING");
    const matches = hooks.filter((hook) => hook.LifecycleHookName === (hookName ?? hook.LifecycleHookName));
    if (matches.length === 1 || (hooks.length === 0 && !hookName)) return matches[0];
    const names = hooks.map((hook) => hook.LifecycleHookName).join(", ") || "none";
    throw new Error(`--lifecycle-hook must name one of the termination hooks of ${AutoScalingGroupName}: ${names}`);
  }

  async #sendHeartbeats(hook: LifecycleHook, intervalMs: number): Promise<void> {
    const { signal } = this.#closeController;
    for (await sleep(systemClock, intervalMs, signal); !signal.aborted; await sleep(systemClock, intervalMs, signal))
      await this.#sendHeartbeat(hook);
  }

  #sendHeartbeat({ LifecycleHookName }: LifecycleHook): Promise<unknown> {
    return this.#request("extend the lifecycle hook", ({ client, ...instance }) =>
      client.recordLifecycleActionHeartbeat({ ...instance, LifecycleHookName }, createTimeoutOptions()),
    );
  }

  /** Resolves to null outside a group, and to undefined after an error, which is reported once. */
  async #request<T>(description: string, send: (membership: Membership) => Promise<T>): Promise<T | null | undefined> {
    try {
      this.#membership ??= this.#findMembership().catch((error) => {
        this.#membership = undefined;
        throw error;
      });
      const membership = await this.#membership;
      return membership ? await send(membership) : null;
    } catch (cause) {
      if (!this.#reportedErrors.has(description))
        this.options.onError(new Error(`Cannot ${description}: ${getErrorMessage(cause)}`, { cause }));
      this.#reportedErrors.add(description);
      return undefined;
    }
  }

  async #findMembership(): Promise<Membership | undefined> {
    const metadata = new InstanceMetadata(systemClock);
    try {
      const [InstanceId, region] = [await metadata.read("instance-id"), await metadata.read("placement/region")];
      if (!InstanceId) return undefined;
      const client = new AutoScaling({ region, profile: this.options.profile });
      const { AutoScalingInstances } = await client.describeAutoScalingInstances(
        { InstanceIds: [InstanceId] },
        createTimeoutOptions(),
      );
      const AutoScalingGroupName = AutoScalingInstances?.[0]?.AutoScalingGroupName;
      return AutoScalingGroupName ? { client, InstanceId, AutoScalingGroupName } : undefined;
    } finally {
      await metadata.close();
    }
  }
}

function createTimeoutOptions(): { abortSignal: AbortSignal } {
  return { abortSignal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) };
}
