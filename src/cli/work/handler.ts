import { existsSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { createCommand } from "../../handlers/command/index.js";
import { isolated } from "../../handlers/isolated/index.js";
import { loadHandler } from "../../handlers/isolated/load-handler.js";
import type { Handler } from "../../job/job.js";
import { CommandError, UsageError } from "../errors.js";
import { wrapWithOutputFlush } from "./module-output.js";

export interface HandlerFlags {
  handler?: string;
  isolate?: boolean;
  killAfterSeconds?: number;
  recycleAboveMb?: number;
}

/** Creates the handler from the command in `argv` or from the module in `flags.handler`. */
export async function createHandler(argv: readonly string[], flags: HandlerFlags): Promise<Handler> {
  const { handler: path, isolate, killAfterSeconds, recycleAboveMb } = flags;
  if ((path === undefined) === (argv.length === 0)) {
    throw new UsageError("Specify either a command after -- or --handler FILE, but not both.");
  }
  if (isolate && path === undefined) throw new UsageError("--isolate needs --handler: a command is already isolated.");
  if (recycleAboveMb !== undefined && !isolate) throw new UsageError("--recycle-above-mb needs --isolate.");
  if (path === undefined) return createCommand(argv, { killAfterSeconds }, true);

  if (!existsSync(path)) throw new CommandError(`Cannot load ${path}: no such file.`);
  if (isolate) return isolated(path, { killAfterSeconds, recycleAboveMb });
  if (killAfterSeconds !== undefined) throw new UsageError("--kill-after-seconds needs a command or --isolate.");
  return wrapWithOutputFlush(await loadHandler(pathToFileURL(path).href, path));
}
