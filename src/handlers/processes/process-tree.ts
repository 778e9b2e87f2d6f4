import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { type EventEmitter, once } from "node:events";
import type { Socket } from "node:net";
import type { Readable, Writable } from "node:stream";
import { type Abortable, type ExecutionContext, getExecutionContext } from "../../job/job.js";
import { sleep, systemClock, withDeadline } from "../../util/clock.js";
import { OutputWriter } from "../../util/output-writer.js";
import { performance } from "../../util/timers.js";
import { OutputRelay } from "./output-relay.js";
import { OutputTail } from "./output-tail.js";
import { ensureReaper, registerForCleanup, sendSignal } from "./reaper.js";

const HAS_PROCESS_GROUPS = process.platform !== "win32";
const LINGER_MS = 100;
const CLOSE_MS = 1000;
const POLL_MS = 10;

export interface TreeOptions extends Pick<SpawnOptions, "env" | "serialization"> {
  stdio: ("pipe" | "ignore" | "ipc")[];
  /** Undefined discards the output. */
  stdoutTo: "stdout" | "stderr" | undefined;
  killAfterMs: number;
}

/** A child process and its descendants, from its spawn until the last of them has exited. */
export class ProcessTree {
  readonly child: ChildProcess;
  /** Resolves once the child has exited, its remaining descendants are terminated, and its output has been read. */
  readonly ended: Promise<void>;
  readonly #killTarget: number;
  readonly #killAfterMs: number;
  readonly #relays: OutputRelay[] = [];
  #outputError: Error | undefined;
  #interrupt: ((reason: Error) => void) | undefined;
  #context: ExecutionContext | undefined;
  #resumeStallTimer: (() => void) | undefined;
  #terminating: Promise<void> | undefined;
  readonly #stderrTail = new OutputTail();

  /** Rejects with the system's error if the program cannot be started. */
  static async start(program: string, args: readonly string[], options: TreeOptions): Promise<ProcessTree> {
    const { env, serialization, stdio } = options;
    ensureReaper();
    // In its own process group, the child does not receive the terminal's Ctrl-C, and one signal reaches all its descendants.
    const child = spawn(program, args, { env, serialization, stdio, detached: HAS_PROCESS_GROUPS });
    if (child.pid === undefined) throw (await once(child, "error"))[0];
    return new ProcessTree(child, child.pid, options);
  }

  private constructor(child: ChildProcess, pid: number, { stdoutTo, killAfterMs }: TreeOptions) {
    this.child = child;
    this.#killTarget = HAS_PROCESS_GROUPS ? -pid : pid;
    this.#killAfterMs = killAfterMs;
    // A pipe breaks if the child does not read it or has exited. The exit status determines the outcome.
    for (const emitter of [child, child.stdin, child.stdout, child.stderr]) emitter?.on("error", () => {});
    if (child.stdout && stdoutTo) this.#addRelay(child.stdout, process[stdoutTo]);
    else child.stdout?.resume();
    if (child.stderr) this.#addRelay(child.stderr, process.stderr);
    child.stderr?.on("data", (chunk: Buffer) => this.#stderrTail.append(chunk));
    this.ended = this.#waitForExit();
  }

  get hasLostOutput(): boolean {
    return this.#outputError !== undefined;
  }

  /** Sends SIGTERM to the process group, and SIGKILL after `killAfterMs`. */
  terminate(): Promise<void> {
    this.#terminating ??= this.#signalUntilExited();
    return this.#terminating;
  }

  /**
   * Waits for `work`, and then until its output is written. If the job is aborted or a write fails first, it calls
   * `onInterrupt`, terminates the tree and throws the reason.
   */
  async runJob<T>(work: Promise<T>, job: Abortable, onInterrupt?: (reason: Error) => void): Promise<T> {
    const { signal } = job;
    const context = getExecutionContext(job);
    this.#context = context;
    this.#syncStallTimer();
    const interrupted = Promise.withResolvers<void>();
    this.#interrupt = (reason) => {
      onInterrupt?.(reason);
      interrupted.resolve();
    };
    const abort = (): void => this.#interrupt?.(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    const written = work.then(() => {
      const resumeStallTimer = context?.pauseStallTimer();
      return this.#flush().then(resumeStallTimer);
    });
    await Promise.race([written, interrupted.promise]);
    this.#context = undefined;
    this.#syncStallTimer();
    signal.removeEventListener("abort", abort);
    this.#interrupt = undefined;
    if (!signal.aborted && !this.#outputError) return work;

    this.#raiseHighWaterMarks();
    void this.terminate();
    await this.ended;
    // A fast reader still gets the final output.
    await waitAtMost(LINGER_MS, this.#flush());
    for (const relay of this.#relays) relay.discard();
    throw signal.aborted ? signal.reason : this.#outputError;
  }

  /** Resolves after `ended`, once `pipe` has been read to its end. A daemon can hold it open, so that wait is short. */
  async waitForPipeEnd(pipe: Readable): Promise<void> {
    await this.ended;
    if (!pipe.readableEnded && !pipe.destroyed) await waitAtMost(LINGER_MS, waitForEvent(pipe, "close"));
  }

  /** Formats the exit status and the end of standard error, as a clause that follows the program's name. */
  formatExit(): string {
    const { exitCode, signalCode } = this.child;
    const exitDescription = signalCode ? `was killed by ${signalCode}` : `exited with code ${exitCode}`;
    const stderrText = this.#stderrTail.format();
    return stderrText ? `${exitDescription}: ${stderrText}` : exitDescription;
  }

  clearStderr(): void {
    this.#stderrTail.clear();
  }

  /** Whether the child and its pipes keep this process alive. */
  setProcessRef(isReferenced: boolean): void {
    const { child } = this;
    for (const handle of [child, child.channel, child.stdout as Socket | null, child.stderr as Socket | null]) {
      // On Bun, only some of them have these methods.
      handle?.[isReferenced ? "ref" : "unref"]?.();
    }
  }

  #addRelay(source: Readable, sink: Writable): void {
    const fail = (error: Error): void => {
      this.#outputError ??= error;
      this.#interrupt?.(error);
    };
    this.#relays.push(new OutputRelay(source, OutputWriter.getInstance(sink), fail, () => this.#syncStallTimer()));
  }

  /** A child that is blocked by backpressure has not stalled. */
  #syncStallTimer(): void {
    if (this.#context && this.#relays.some((relay) => relay.hasBackpressure)) {
      this.#resumeStallTimer ??= this.#context.pauseStallTimer();
    } else {
      this.#resumeStallTimer?.();
      this.#resumeStallTimer = undefined;
    }
  }

  #raiseHighWaterMarks(): void {
    for (const relay of this.#relays) relay.raiseHighWaterMark();
  }

  #flush(): Promise<unknown> {
    return Promise.all(this.#relays.map((relay) => relay.flush()));
  }

  async #waitForExit(): Promise<void> {
    const unregister = registerForCleanup(this.#killTarget);
    const { child } = this;
    // Not the child's "close", which would also wait for whoever has inherited a command's progress pipe.
    const pipesClosed = Promise.all([
      ...[child.stdout, child.stderr].map((pipe) => pipe && waitForEvent(pipe, "close")),
      child.connected && waitForEvent(child, "disconnect"),
    ]);
    await waitForEvent(child, "exit");
    this.#raiseHighWaterMarks();
    // A filter such as tee may still hold the pipes while it writes its last lines.
    await waitAtMost(LINGER_MS, pipesClosed);
    await this.terminate();
    unregister();
    // A daemon that left the group can hold the pipes indefinitely.
    await waitAtMost(CLOSE_MS, pipesClosed);
    this.setProcessRef(false);
  }

  async #signalUntilExited(): Promise<void> {
    const deadlineMs = performance.now() + this.#killAfterMs;
    let isAlive = sendSignal(this.#killTarget, "SIGTERM");
    // No event signals that a process group is empty.
    while (isAlive && performance.now() < deadlineMs) {
      await sleep(systemClock, POLL_MS);
      isAlive = sendSignal(this.#killTarget, 0);
    }
    if (isAlive) sendSignal(this.#killTarget, "SIGKILL");
  }
}

/** Unlike `once`, it does not reject on an "error" event. */
function waitForEvent(emitter: EventEmitter, name: string): Promise<unknown> {
  return new Promise((resolve) => emitter.once(name, resolve));
}

async function waitAtMost(ms: number, promise: Promise<unknown>): Promise<void> {
  await withDeadline(systemClock, ms, () => promise).catch(() => {});
}
