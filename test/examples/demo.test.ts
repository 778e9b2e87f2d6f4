import { readFileSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { describe, expect, test } from "vitest";
import { runExample, startExample } from "./run.js";

const parseCount = (label, text) => Number(text.match(`([\\d,]+)  ${label}`)[1].replace(",", ""));

function readReport({ onTestFinished }, output) {
  const [, path] = output.match(/The report is in (.*), and begins/);
  onTestFinished(() => rmSync(dirname(path), { recursive: true }));
  return readFileSync(path, "utf8");
}

describe.concurrent("the demo", () => {
  test("finishes every job, despite failures and a SIGKILL", async (context) => {
    const text = (await runExample(context, "demo/main", { args: ["200"] })).join("\n");
    expect(text).toMatch(/killed process \d+ with SIGKILL.*Every job ran/s);
    expect(parseCount("jobs finished", text)).toBe(200);
    expect(parseCount("messages deleted", text)).toBe(200);
    expect(parseCount("jobs that needed another attempt", text)).toBeGreaterThan(0);
    expect(text).toMatch(/\nid,file,key,status,.*\n1,clip-1.mov,1,succeeded,.*,clip-1.mp4,\n/);
    expect(readReport(context, text).trim().split("\n")).toHaveLength(201);
  });

  test("fails if any job did not run", async (context) => {
    const demo = startExample(context, "demo/main", { args: ["3000"] });
    await demo.waitForOutput(/^Sent 3,000/);
    const { code, stdout } = await demo.signal("SIGINT");
    expect(code).toBe(1);
    expect(stdout).toContain("The run is incomplete");
    expect(parseCount("jobs never finished", stdout)).toBeGreaterThan(0);
    expect(readReport(context, stdout)).toContain(",pending,");
  });
});
