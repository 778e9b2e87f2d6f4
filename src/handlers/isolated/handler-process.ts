import { addAbortListener } from "node:events";
import { realpathSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { FatalError } from "../../job/errors.js";
import { getExecutionContext, getLog, type Job, reportProgress } from "../../job/job.js";
import { getLogFields } from "../../job/job-log.js";
import { deserializeResult } from "../../job/result.js";
import { getErrorMessage } from "../../util/text.js";
import { ProcessTree } from "../processes/process-tree.js";
import { type ChildMessage, deserializeError, type JobResult, type ParentMessage, serializeError } from "./ipc.js";

/** Node options that would replace the child's program, or conflict with the parent's debugger port. */
const NON_INHERITED_OPTION = /^(-e|-p|-pe|--(eval|print|input-type|inspect|test|watch)\b.*)$/s;

export interface IsolatedSettings {
  readonly moduleUrl: string;
  readonly killAfterMs: number;
  readonly recycleAboveBytes: number;
}

/** The parent's side of one process that runs a handler module. The process starts with its first job. */
export class HandlerProcess {
  #tree: ProcessTree | undefined;
  #job: Job | undefined;
  #hasLoaded = false;
  #isRetired = false;
  /** Called with the running job's result, or with undefined if the process has exited. */
  #resolveResult: ((result?: JobResult) => void) | undefined;

  constructor(private readonly settings: IsolatedSettings) {}

  get canRun(): boolean {
    return !this.#isRetired && !this.#tree?.hasLostOutput && (this.#tree?.child.connected ?? true);
  }

  async run(job: Job): Promise<unknown> {
    // A batch job has `fail`. In the child process, a job fails by throwing.
    const { signal, progress, saveCheckpoint, stopping, fail, ...fields } = job as Job & { fail?: unknown };
    const context = getExecutionContext(job);
    signal.throwIfAborted();
    this.#tree ??= await this.#start();
    const tree = this.#tree;
    signal.throwIfAborted();
    try {
      this.#sendToChild({ sqsCrew: "run", job: fields, detectsStalls: context?.detectsStalls ?? false });
    } catch (cause) {
      throw new TypeError(`The job cannot be copied to another process: ${getErrorMessage(cause)}`, { cause });
    }

    this.#job = job;
    // A job that a wrapper has built may lack the signal.
    const stoppingListener =
      stopping &&
      addAbortListener(stopping, () =>
        this.#sendToChild({ sqsCrew: "stopping", reason: serializeError(stopping.reason) }),
      );
    tree.clearStderr();
    tree.setProcessRef(true);
    const { promise: resultPromise, resolve } = Promise.withResolvers<JobResult | undefined>();
    this.#resolveResult = resolve;
    const result = await tree
      .runJob(resultPromise, job, (reason) => {
        this.#sendToChild({ sqsCrew: "abort", reason: serializeError(reason) });
        void resultPromise.then(() => this.retire());
      })
      .finally(() => {
        this.#job = undefined;
        stoppingListener?.[Symbol.dispose]();
      });

    if (result && result.rssBytes <= this.settings.recycleAboveBytes && this.#hasLoaded) tree.setProcessRef(false);
    else this.retire();
    if (!result) throw this.#createCrashError(tree);
    if (result.error) throw deserializeError(result.error);
    return deserializeResult(result.result);
  }

  retire(): void {
    this.#isRetired = true;
    this.#sendToChild({ sqsCrew: "quit" });
    void this.#tree?.terminate();
  }

  async #start(): Promise<ProcessTree> {
    const { moduleUrl, killAfterMs } = this.settings;
    const args = [...getInheritedNodeOptions(), resolveChildProgram(), moduleUrl];
    const tree = await ProcessTree.start(process.execPath, args, {
      stdio: ["ignore", "pipe", "pipe", "ipc"],
      serialization: "advanced",
      stdoutTo: "stdout",
      killAfterMs,
    }).catch(({ code }: NodeJS.ErrnoException) => {
      throw new Error(`Cannot start a process for ${moduleUrl} (${code})`);
    });
    tree.setProcessRef(false);
    tree.child.on("message", (message: ChildMessage | null) => message && this.#handleChildMessage(message));
    void tree.ended.then(() => this.#resolveResult?.());
    return tree;
  }

  #handleChildMessage(message: ChildMessage): void {
    const job = this.#job;
    if (message.sqsCrew === "loaded") this.#hasLoaded = true;
    if (message.sqsCrew === "report") this.#resolveResult?.(message);
    if (!job) return;
    if (message.sqsCrew === "wait") getExecutionContext(job)?.setWaitState(message.waitState);
    if (message.sqsCrew === "checkpoint") void this.#saveCheckpoint(job, message.requestId, message.text);
    if (message.sqsCrew === "log") {
      const err = message.error && deserializeError(message.error);
      getLog(job).write(message.level, message.text, getLogFields(job, { err }));
    }
    if (message.sqsCrew !== "alive") return;
    getExecutionContext(job)?.recordActivity();
    if (message.progress) reportProgress(job, message.progress.fraction ?? Number.NaN, message.progress.note);
  }

  async #saveCheckpoint(job: Job, requestId: number, text: string): Promise<void> {
    const error = await Promise.try(() => job.saveCheckpoint(JSON.parse(text))).then(
      () => undefined,
      (thrown) => serializeError(thrown),
    );
    this.#sendToChild({ sqsCrew: "saved", requestId, error });
  }

  #sendToChild(message: ParentMessage): void {
    if (this.#tree?.child.connected) this.#tree.child.send(message);
  }

  #createCrashError(tree: ProcessTree): Error {
    const { moduleUrl } = this.settings;
    // A signal can be caused by a temporary memory shortage, while an exit during loading is caused by the module.
    return this.#hasLoaded || tree.child.signalCode
      ? new Error(`The process of ${moduleUrl} ${tree.formatExit()}`)
      : new FatalError(`Cannot load ${moduleUrl}: its process ${tree.formatExit()}`);
  }
}

/** The build puts the program next to this file. An application's bundler includes this code but not the program. */
function resolveChildProgram(): string {
  try {
    return realpathSync(fileURLToPath(new URL("./sqs-crew-child.js", import.meta.url)));
  } catch (cause) {
    throw new FatalError(
      "isolated cannot run from a bundle, because it starts a file of the sqs-crew package. Leave sqs-crew out of the bundle, as with esbuild's --external:sqs-crew, and install it beside the bundle.",
      { cause },
    );
  }
}

/** Loaders such as `--import tsx` and limits such as `--max-old-space-size` apply to the handler too. */
function getInheritedNodeOptions(): string[] {
  let isInherited = true;
  return process.execArgv.filter((argument) => {
    // An argument without a dash is the value of the option before it.
    if (argument.startsWith("-")) isInherited = !NON_INHERITED_OPTION.test(argument);
    return isInherited;
  });
}
