import { Command, Option } from "commander";
import { hasCode } from "../../client/errors.js";
import type { BodyFormat } from "../../message/body.js";
import { ENVELOPE_KINDS, type EnvelopeKind } from "../../message/envelope.js";
import { monitor } from "../../monitor/monitor.js";
import { formatCount } from "../../util/format.js";
import { validateNumber, validateOptional } from "../../util/options.js";
import { onStopSignals } from "../../util/signals.js";
import { MAX_TIMER_SECONDS, resolveOptions, WORKER_OPTIONS, type WorkerOptions } from "../../worker/options.js";
import { startWorker, type Worker } from "../../worker/worker.js";
import { CommandError, UsageError } from "../errors.js";
import { createSqs, formatExamples, parseList, parseNumber, QUEUE_HELP } from "../flags.js";
import { createTrackerOption, openOptionalTracker, type TrackerFlags } from "../job-sets/tracker.js";
import { addLargeBodyFlags, createLargeBodies, type LargeBodyFlags } from "../large-bodies.js";
import { outputClosedSignal } from "../terminal/output.js";
import { connectToEc2, type Ec2Flags } from "../work/ec2.js";
import { createHandler, type HandlerFlags } from "../work/handler.js";
import { openHealthPort } from "../work/health.js";
import { type LogFlags, WorkLog } from "../work/log.js";

interface Flags extends HandlerFlags, LargeBodyFlags, LogFlags, Ec2Flags, TrackerFlags, Omit<WorkerOptions, "tracker"> {
  format?: BodyFormat;
  envelope?: EnvelopeKind;
  backoffBaseSeconds?: number;
  backoffCapSeconds?: number;
  stopAfterJobs?: number;
  stopAfterSeconds?: number;
  stopAfterIdleSeconds?: number;
  stopAfterEmpty?: boolean;
  stopAfterMemoryMb?: number;
  healthPort?: number;
  healthHost?: string;
}

const command = new Command("work")
  .summary("run a command or a module for each job")
  .description(
    "Run a command for each job, with the message on its standard input. Exit code 0 deletes the message, 65 sends " +
      "it to the dead-letter queue, and any other retries it later.",
  )
  .usage("<queue> [options] (-- <command...> | --handler <file>)")
  .argument("<queue>", `${QUEUE_HELP}; or a comma-separated list, highest priority first`)
  .argument("[command...]", "a program and its arguments, run without a shell")
  .optionsGroup("Running:")
  .option("--handler <file>", "call this module's default export instead of a command")
  .option("--isolate", "run the module in a pool of child processes")
  .addOption(new Option("--format <name>", "the body format for the module, json by default").choices(["json", "text"]))
  .addOption(new Option("--envelope <name>", "unwrap each job from this service's event").choices(ENVELOPE_KINDS))
  .option("--concurrency <n>", "the maximum number of concurrent jobs, or 50% of the CPUs (default: 1)", (text) =>
    text.endsWith("%") ? text : parseNumber(text),
  )
  .option("--concurrency-per-group <n>", "on a standard queue, the maximum for the jobs of one group", parseNumber)
  .option("--min-free-memory-mb <n>", "start no further job while less memory is free", parseNumber)
  .option("--weights <n,n>", "share the slots among several queues, instead of strict priority", (text) =>
    text.split(",").map(parseNumber),
  )
  .option("--rate-per-second <n>", "the maximum number of jobs per second", parseNumber)
  .option("--receive-batch <n>", "the maximum number of messages per poll, up to 10", parseNumber)
  .option("--visibility-seconds <n>", "the lease between heartbeats (default: the queue's)", parseNumber)
  .option("--recycle-above-mb <n>", "with --isolate, replace a larger process (default: 1024)", parseNumber)
  .addOption(createTrackerOption())
  .optionsGroup("Failures:")
  .option("--timeout-seconds <n>", "abort a job after this long", parseNumber)
  .option("--stall-seconds <n>", "abort a job that shows no progress or output for this long", parseNumber)
  .option("--kill-after-seconds <n>", "the delay before an aborted job's process is killed (default: 3)", parseNumber)
  .option("--backoff-base-seconds <n>", "the delay before the first retry; it doubles (default: 10)", parseNumber)
  .option("--backoff-cap-seconds <n>", "the maximum retry delay (default: 900)", parseNumber)
  .option("--dead-letter [queue]", "move a permanently failed job here (default: the redrive policy's target)")
  .option("--max-receives <n>", "the attempts before dead-lettering (default: the redrive policy's)", parseNumber)
  .option("--no-slow-down-on-failures", "do not throttle when every job fails")
  .optionsGroup("Stopping:")
  .option("--stop-after-jobs <n>", "stop after this many jobs", parseNumber)
  .option("--stop-after-seconds <n>", "stop after this long", parseNumber)
  .option("--stop-after-idle-seconds <n>", "stop when there has been no work for this long", parseNumber)
  .option("--stop-after-empty", "stop when nothing has been waiting, running or due for a retry for a minute")
  .option("--stop-after-memory-mb <n>", "stop when the process's memory exceeds this", parseNumber)
  .option("--idle-wait-seconds <n>", "the long-poll time, which delays a stop (default: 20; 2 on http:)", parseNumber)
  .option(
    "--grace-seconds <n>",
    "after a signal or a scale-in, abort jobs that run longer (default: no limit)",
    parseNumber,
  )
  .option("--ec2", "stop on a Spot interruption, or when Auto Scaling removes the instance")
  .option("--termination-seconds <n>", "with --ec2, the time from a scale-in until the shutdown", parseNumber)
  .option("--lifecycle-hook <name>", "with --ec2, the hook to complete (default: the only termination hook)")
  .option("--no-lifecycle-hook", "with --ec2, complete no hook")
  .option("--no-scale-in-protection", "with --ec2, do not protect the instance while it is busy")
  .optionsGroup("Monitoring:")
  .option("--quiet", "log no line when a job starts or succeeds")
  .option("--health-port <n>", "serve /healthz, /jobs and /metrics on this port", parseNumber)
  .option("--health-host <host>", "the address of the health server (default: 127.0.0.1)");

export default addLargeBodyFlags(command, "download large bodies from this S3 bucket, or a comma-separated list")
  .option("--large-bodies-delete-after-success", "delete a body from S3 after its job succeeds")
  .option("--no-large-bodies", "pass an S3 pointer to the job unresolved")
  .optionsGroup("Options:")
  .addHelpText(
    ...formatExamples(
      "work videos --concurrency 4 -- ./encode.sh",
      "work paid,bulk --weights 3,1 --stall-seconds 300 -- ./encode.sh",
      "work videos --handler encode.ts --stop-after-empty",
    ),
  )
  .action(runWork);

async function runWork(names: string, argv: string[], flags: Flags): Promise<void> {
  validateFlags(flags);
  validateSeparator(argv);
  const sqs = createSqs(flags);
  // A command receives the raw text, so the body need not be JSON.
  const format = flags.format ?? (argv.length > 0 ? "text" : "json");
  const addresses = parseList(names);
  const largeBodies = await createLargeBodies(flags, sqs.queue(addresses[0] as string));
  const queues = addresses.map((name) => sqs.queue(name, { format, envelope: flags.envelope, largeBodies }));
  const settings = resolveOptions(toWorkerOptions(flags), queues.length);
  await using tracker = await openOptionalTracker(flags, { sqs });
  // So that a job can send or read a job set.
  if (tracker) process.env.SQS_CREW_TRACKER = tracker.url;
  const options = { ...settings, tracker };
  // Keep the output of jobs, in this process or in child processes, out of the JSON log.
  if (flags.json) Object.defineProperty(process, "stdout", { value: process.stderr });
  const handler = await createHandler(argv, flags);
  const health = flags.healthPort === undefined ? undefined : await openHealthPort(flags.healthPort, flags.healthHost);
  // Report a missing queue before the first log line. The worker retries other errors.
  const rethrowIfMissing = (error: unknown) => hasCode(error, "QueueDoesNotExist") && Promise.reject(error);
  await Promise.all(queues.map(({ queueClient }) => queueClient.resolveTargetOnce().catch(rethrowIfMissing)));

  const worker = startWorker(queues, handler, options);
  const log = new WorkLog(flags, queues.length);
  log.subscribe(worker);
  health?.server.on("request", monitor(worker));
  registerStopTriggers(worker, log, flags);
  const ec2Connection = flags.ec2 ? connectToEc2(worker, log, flags) : undefined;
  const { concurrency } = options;
  const endpoints = health ? ` Health, jobs and metrics: ${health.url}/healthz, /jobs and /metrics` : "";
  const message = `Working ${worker.queueNames.join(options.weights ? " and " : ", then ")}, ${formatCount(concurrency, "job")} at a time.${endpoints}`;
  log.write("working", message, { queue: worker.queueNames.join(), concurrency, healthUrl: health?.url });

  // `done` rejects on a fatal error, but `stop` still returns the counts.
  const { undeleted, abandoned } = await worker.done.finally(async () => {
    log.writeSummary(await worker.stop());
    await (await ec2Connection)?.();
  });
  // Wait for the pending S3 deletes.
  if (flags.largeBodiesDeleteAfterSuccess) await sqs.close();
  if (undeleted + abandoned > 0) throw new CommandError(`${formatCount(undeleted + abandoned, "job")} may run again.`);
}

/** In `work paid test -- ./encode.sh`, `test` would run instead of the script, and its success would delete jobs. */
function validateSeparator(argv: string[]): void {
  const separatorIndex = process.argv.indexOf("--");
  if (separatorIndex < 0 || argv.length <= process.argv.length - separatorIndex - 1) return;
  throw new UsageError(`Unexpected "${argv[0]}" before --. Separate queues with commas, and put the command after --.`);
}

/** Validates the flags that the worker would check only after it has started receiving, or never. */
function validateFlags(flags: Flags): void {
  const { graceSeconds, ec2, terminationSeconds, lifecycleHook, healthPort, healthHost } = flags;
  validateOptional(validateNumber, "graceSeconds", graceSeconds, 0, MAX_TIMER_SECONDS);
  validateOptional(validateNumber, "terminationSeconds", terminationSeconds, 0, MAX_TIMER_SECONDS);
  if (terminationSeconds !== undefined && !ec2) throw new UsageError("--termination-seconds needs --ec2.");
  if (lifecycleHook && !ec2) throw new UsageError("--lifecycle-hook needs --ec2.");
  if (healthHost !== undefined && healthPort === undefined) throw new UsageError("--health-host needs --health-port.");
}

function toWorkerOptions(flags: Flags): WorkerOptions {
  return {
    ...Object.fromEntries(WORKER_OPTIONS.map((name) => [name, flags[name]])),
    tracker: undefined,
    backoff: { baseSeconds: flags.backoffBaseSeconds, capSeconds: flags.backoffCapSeconds },
    stopAfter: {
      jobs: flags.stopAfterJobs,
      seconds: flags.stopAfterSeconds,
      idleSeconds: flags.stopAfterIdleSeconds,
      empty: flags.stopAfterEmpty,
      memoryMb: flags.stopAfterMemoryMb,
    },
  };
}

function registerStopTriggers(worker: Worker, log: WorkLog, { graceSeconds }: Flags): void {
  worker.stopOnSignals({ graceSeconds });
  outputClosedSignal.addEventListener("abort", () => void worker.stop({ graceSeconds }));
  worker.on("stopping", ({ reason, running, summary }) => log.write("stopping", summary, { reason, running }));
  onStopSignals(
    () => {},
    () => log.write("aborting", "Aborting: unfinished jobs are released to the queue."),
  );
}
