// npm forwards a signal only to the shell that runs the script. That shell exits, and the script keeps running.
import { readFileSync } from "node:fs";

interface ParentLink {
  readonly pid: number;
  readonly parentPid: number;
}

/** Recorded at startup, because an orphaned process cannot look up its original parent. */
const parentLinks = isAttachedToNpm(process.env.npm_lifecycle_script) ? findParentLinks() : [];

export const wasStartedByNpm: boolean = parentLinks.length > 0;

/** Whether npm, or an intermediate process such as a shell or tsx, has exited. */
export function hasNpmExited(): boolean {
  return parentLinks.some(({ pid, parentPid }) => (getParentPid(pid) ?? parentPid) !== parentPid);
}

function findParentLinks(): ParentLink[] {
  if (process.platform !== "linux") return [{ pid: process.pid, parentPid: process.ppid }];
  const chain: ParentLink[] = [];
  for (let pid = process.pid; isAttachedToNpm(readNpmScript(pid));) {
    const status = readProcessStatus(pid);
    // A daemon inherits npm's variables too, but it leaves the process group.
    if (!status || readProcessStatus(status.parentPid)?.groupId !== status.groupId) break;
    chain.push({ pid, parentPid: status.parentPid });
    pid = status.parentPid;
  }
  return chain;
}

function isAttachedToNpm(script: string | undefined): boolean {
  return script !== undefined && !/\bnohup\b/.test(script);
}

function readNpmScript(pid: number): string | undefined {
  return /(?:^|\0)npm_lifecycle_script=([^\0]*)/.exec(readProcFile(pid, "environ"))?.[1];
}

function getParentPid(pid: number): number | undefined {
  return pid === process.pid ? process.ppid : readProcessStatus(pid)?.parentPid;
}

function readProcessStatus(pid: number): { parentPid: number; groupId: number } | undefined {
  const [, parentPid, groupId] = /^.*\) \S (\d+) (\d+)/s.exec(readProcFile(pid, "stat")) ?? [];
  return parentPid ? { parentPid: Number(parentPid), groupId: Number(groupId) } : undefined;
}

/** Returns "" if the process has exited or belongs to another user. */
function readProcFile(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}
