import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";

test("valid programs compile against the built declarations, and invalid ones do not", () => {
  const { status, stdout, stderr } = spawnSync("npx tsc --project test/types", { shell: true, encoding: "utf8" });
  expect({ status, stdout }, stderr).toEqual({ status: 0, stdout: "" });
});
