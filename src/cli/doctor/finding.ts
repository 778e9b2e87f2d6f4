import { printResult } from "../terminal/output.js";

export interface Finding {
  /** "unchecked" is something that `doctor` cannot test without side effects. */
  level: "ok" | "warning" | "error" | "unchecked";
  check: string;
  message: string;
  fix?: string;
}

/** Prints `finding`, and makes an error set the exit code. */
export function reportFinding(flags: { json?: boolean }, finding: Finding): void {
  const { level, check, message, fix } = finding;
  const lines = [`${level.padEnd(9)}  ${check}: ${message}`, ...(fix ? [`${"".padEnd(9)}  Fix: ${fix}`] : [])];
  printResult(flags, finding, ...lines);
  if (level === "error") process.exitCode = 1;
}
