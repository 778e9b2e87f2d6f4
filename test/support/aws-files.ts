import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";

/** Writes a file that exists for one test, and sets an environment variable to its path. */
export function stubEnvFile(variable, content) {
  const directory = mkdtempSync(join(tmpdir(), "sqs-crew-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  writeFileSync(join(directory, "file"), content);
  vi.stubEnv(variable, join(directory, "file"));
}

export function stubEnvs(variables) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
}
