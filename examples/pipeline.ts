// Takes a CSV of uploads (id, customer, file) through probing, three renditions and HLS packaging, and writes reports.
// It needs ffmpeg, and the server of `npx sqs-crew local`. Run it with:
//   node examples/pipeline.ts uploads.csv OUTPUT_DIRECTORY [--cancel CUSTOMER] [--retry]
import { execFile } from "node:child_process";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { parseArgs, promisify } from "node:util";
import { parse } from "csv-parse/sync";
import { type Job, PermanentError, startWorker } from "sqs-crew";
import { openTracker } from "sqs-crew/tracker";
import { sqs } from "./videos.ts";

type Upload = { id: string; customer: string; file: string };
type Rendition = { step: "encode"; upload: Upload; height: number };
type Task = Upload | Rendition | { step: "join"; upload: Upload } | (Upload & { step: "package" });

const HEIGHTS = [720, 480, 360];
const BITS_PER_LINE = 3000;

const { values: flags, positionals } = parseArgs({
  options: { cancel: { type: "string" }, retry: { type: "boolean" } },
  allowPositionals: true,
});
const [csvPath = "uploads.csv", outputDirectory = "output"] = positionals;
await mkdir(outputDirectory, { recursive: true });

const queue = await sqs.createQueue<Task>("pipeline", { deadLetter: true });
await using tracker = await openTracker(`sqlite:${join(outputDirectory, "jobs.db")}`);
const uploads = tracker.getJobSet("uploads");
const packages = tracker.getJobSet("packages");
const getRenditions = ({ id }: Upload) => tracker.getJobSet<Rendition, string>(`renditions/${id}`);
const getDirectory = ({ id }: Upload): string => join(outputDirectory, `video-${encodeURIComponent(id)}`);
const runProgram = promisify(execFile);

function handleTask({ body: task, signal }: Job<Task>): Promise<unknown> {
  if (!("step" in task)) return probe(task, signal);
  if (task.step === "encode") return encode(task, signal);
  if (task.step === "package") return writePlaylist(task);
  // The onComplete message is untracked, and can arrive twice. As a keyed job, the packaging runs once and is reported.
  return packages.sendAll(queue, [{ ...task.upload, step: "package" }], { key: () => task.upload.id });
}

async function probe(upload: Upload, signal: AbortSignal): Promise<{ seconds: number }> {
  const args = ["-v", "error", "-show_entries", "format=duration", "-of", "csv=p=0", `file:${upload.file}`];
  const { stdout } = await runProgram("ffprobe", args, { signal }).catch((error) => {
    throw error.code === 1 ? new PermanentError(`${upload.file} is not a video`) : error;
  });
  // If this job runs again, the send enqueues only the renditions that have neither finished nor been sent.
  const renditions = HEIGHTS.map((height): Rendition => ({ step: "encode", upload, height }));
  await getRenditions(upload).sendAll(queue, renditions, { onComplete: { queue, body: { step: "join", upload } } });
  return { seconds: Number(stdout) };
}

async function encode({ upload, height }: Rendition, signal: AbortSignal): Promise<string> {
  const playlist = `${height}p.m3u8`;
  await mkdir(getDirectory(upload), { recursive: true });
  const video = ["-vf", `scale=-2:${height}`, "-c:v", "libx264", "-b:v", String(height * BITS_PER_LINE)];
  const output = ["-hls_playlist_type", "vod", `file:${join(getDirectory(upload), playlist)}`];
  await runProgram("ffmpeg", ["-v", "error", "-y", "-i", `file:${upload.file}`, ...video, ...output], { signal });
  return playlist;
}

async function writePlaylist(upload: Upload): Promise<string> {
  const lines = ["#EXTM3U"];
  for await (const { status, body, result, error } of getRenditions(upload).listJobs()) {
    if (!body || !result) throw new PermanentError(`The ${body?.height}p rendition is ${status}: ${error}`);
    lines.push(`#EXT-X-STREAM-INF:BANDWIDTH=${body.height * BITS_PER_LINE}`, result);
  }
  const path = join(getDirectory(upload), "index.m3u8");
  await writeFile(path, `${lines.join("\n")}\n`);
  return path;
}

const rows: Upload[] = parse(await readFile(csvPath), { columns: true, bom: true, skip_empty_lines: true });
const key = (task: Task): string => (task as Upload).id;
const { sent } = flags.retry ? await uploads.retry() : await uploads.sendAll(queue, rows, { key });
await uploads.cancel(rows.filter(({ customer }) => customer === flags.cancel).map(({ id }) => id));
console.log(`Uploads sent: ${sent}`);

// Creates the set, so that it has a report even if no upload reaches it.
await packages.sendAll(queue, [], { key });
const worker = startWorker(queue, handleTask, { tracker, concurrency: 2 });
await uploads.waitUntilComplete();
// The later steps are in other sets. SQS's counts lag, so leave out `quietSeconds` on AWS.
await queue.drained({ quietSeconds: 2 });
await worker.stop();

for (const jobSet of [uploads, packages]) {
  await writeFile(join(outputDirectory, `${jobSet.name}.csv`), jobSet.createReport());
  const { succeeded, failed, cancelled } = await jobSet.waitUntilComplete();
  console.log(`${jobSet.name}: ${succeeded} succeeded, ${failed} failed, ${cancelled} cancelled`);
}
