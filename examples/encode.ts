// A handler that encodes a video with ffmpeg and reports its progress: clip.mov becomes clip.mov.360p.mp4.
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { rename, rm } from "node:fs/promises";
import { basename, resolve } from "node:path";
import { promisify } from "node:util";
import { FatalError, type Job, PermanentError } from "sqs-crew";
import type { VideoJob } from "./videos.ts";

const execFileAsync = promisify(execFile);

export default async function encode({ body, signal, progress }: Job<VideoJob>): Promise<void> {
  // An absolute path, so that ffmpeg cannot parse `body.input` as an option or a URL.
  const input = resolve(body.input);
  const output = `${input}.${body.height}p.mp4`;
  // A job may run twice or be aborted, so each attempt writes a unique temporary file and then renames it.
  const tempFile = `${output}.${randomUUID()}.part`;
  const outputArgs = ["-vf", `scale=-2:${Number(body.height)}`, "-c:v", "libx264", "-c:a", "aac", "-f", "mp4"];
  // An ffmpeg that hangs may ignore SIGTERM.
  const options = { signal, killSignal: "SIGKILL", maxBuffer: 2 ** 26 } as const;
  try {
    const probe = await execFileAsync("ffprobe", ["-v", "error", "-show_format", "-of", "json", input], options);
    const durationSeconds = Number(JSON.parse(probe.stdout).format.duration);
    const encoding = execFileAsync(
      "ffmpeg",
      ["-nostdin", "-v", "error", "-progress", "-", "-i", input, ...outputArgs, tempFile],
      options,
    );
    encoding.child.stdout?.on("data", (report: string) => {
      const encodedMicroseconds = Number(/out_time_us=(\d+)/.exec(report)?.[1]);
      progress(encodedMicroseconds / 1e6 / durationSeconds, basename(input));
    });
    await encoding;
    await rename(tempFile, output);
  } catch (cause) {
    const { code, syscall, stderr } = cause as NodeJS.ErrnoException & { stderr?: string };
    if (code === "ENOENT" && syscall?.startsWith("spawn")) throw new FatalError("ffmpeg is not installed", { cause });
    if (stderr?.includes("Invalid data found")) throw new PermanentError(`${input} is not a video`, { cause });
    throw cause;
  } finally {
    await rm(tempFile, { force: true });
  }
}
