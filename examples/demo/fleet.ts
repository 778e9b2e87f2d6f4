import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { Sqs } from "sqs-crew";

export const credentials = { accessKeyId: "local", secretAccessKey: "local" };

/** Worker processes that run one script, and send reports to the parent with `sendReport`. */
export class Fleet<Report> {
  readonly #exitPromises = new Map<ChildProcess, Promise<unknown>>();
  readonly #script: string;
  readonly #args: string[];
  readonly #onReport: (report: Report, sender: ChildProcess) => void;

  /** The first of `args` is the SQS endpoint. */
  constructor(script: URL, args: string[], onReport: (report: Report, sender: ChildProcess) => void) {
    this.#script = fileURLToPath(script);
    this.#args = args;
    this.#onReport = onReport;
  }

  get size(): number {
    return this.#exitPromises.size;
  }

  add(...nodeFlags: string[]): ChildProcess {
    const child = spawn(process.execPath, [...nodeFlags, this.#script, ...this.#args], {
      stdio: ["ignore", "pipe", "inherit"],
    });
    createInterface(child.stdout).on("line", (line) => this.#onReport(JSON.parse(line), child));
    this.#exitPromises.set(
      child,
      once(child, "close").then(() => this.#exitPromises.delete(child)),
    );
    return child;
  }

  /** Resolves when every process has exited and its last report has been read. */
  async stop(): Promise<void> {
    for (const child of this.#exitPromises.keys()) child.kill("SIGTERM");
    await Promise.all(this.#exitPromises.values());
  }
}

/** In a worker process, creates a client for the endpoint in `process.argv[2]`. */
export function connect(options: { timeoutMs?: number } = {}): Sqs {
  const endpoint = process.argv[2];
  if (!endpoint) throw new Error("The endpoint argument is missing. Start this script through main.ts");
  return new Sqs({ endpoint, region: "us-east-1", credentials, ...options });
}

/** In a worker process, writes `payload` to the parent. Once this resolves, a SIGKILL cannot lose the report. */
export function sendReport<Report>(payload: Report): Promise<void> {
  // Coalesce the reports of one event loop tick into one write.
  if (!process.stdout.writableCorked) {
    process.stdout.cork();
    setImmediate(() => process.stdout.uncork());
  }
  return new Promise((resolve, reject) => {
    process.stdout.write(`${JSON.stringify(payload)}\n`, (error) => (error ? reject(error) : resolve()));
  });
}
