import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, readdir, rm, symlink } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DataDirError } from "./data-dir-error.js";

const LOCK_NAME = /^lock-[\da-f]{12}$/;
/** A socket path is limited to 103 bytes on macOS, and Node silently truncates a longer one. */
const MAX_DIRECTORY_BYTES = 85;

/**
 * Locks `directory`, and resolves to the unlock function. Each server listens on a uniquely named socket there, then
 * probes the others. Unlike a pid, a socket is valid across containers; unlike a lease, it stays open while its process
 * is paused and closes when it is killed. If two servers start concurrently, both may fail, but both cannot succeed.
 */
export async function lockDirectory(directory: string): Promise<() => Promise<void>> {
  const lockName = `lock-${randomBytes(6).toString("hex")}`;
  const socket = createServer((connection) => connection.destroy()).unref();
  const unlock = async (): Promise<void> => {
    socket.close();
    await rm(join(directory, lockName), { force: true });
  };
  try {
    await runWithShortPath(directory, async (path) => {
      // `writableAll`, because the next server may run as a different user.
      await once(socket.listen({ path: join(path, lockName), writableAll: true }), "listening");
      for (const name of await readdir(directory)) {
        if (name === lockName || !LOCK_NAME.test(name)) continue;
        if (await isListening(join(path, name))) {
          throw new DataDirError("InUse", directory, `Another server is using the data directory ${directory}.`);
        }
        await rm(join(directory, name), { force: true });
      }
    });
  } catch (error) {
    await unlock();
    throw error;
  }
  return unlock;
}

async function isListening(path: string): Promise<boolean> {
  const probe = connect(path);
  try {
    await once(probe, "connect");
    return true;
  } catch (error) {
    return !["ECONNREFUSED", "ENOENT"].includes((error as NodeJS.ErrnoException).code ?? "");
  } finally {
    probe.destroy();
  }
}

async function runWithShortPath(directory: string, callback: (path: string) => Promise<void>): Promise<void> {
  if (Buffer.byteLength(directory) <= MAX_DIRECTORY_BYTES) return callback(directory);
  const tempDirectory = await mkdtemp(join(tmpdir(), "sqs-crew-"));
  try {
    await symlink(directory, join(tempDirectory, "d"));
    await callback(join(tempDirectory, "d"));
  } finally {
    await rm(tempDirectory, { recursive: true });
  }
}
