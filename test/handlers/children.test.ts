import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createTempDirectory, getFixturePath, startHost, waitForExit, waitForPids, waitUntil } from "./support.js";

const WAIT_FOR_GATE = 'for i in $(seq 1200); do [ -e "$1" ] && break; sleep 0.05; done';

/** Jobs that write their process ids, then run until the gate file appears. */
const createHostOptions = {
  command: (pidFile, gate) => ({ argv: ["sh", "-c", `read body; echo $$ > "$0"; ${WAIT_FOR_GATE}`, pidFile, gate] }),
  isolated: (pidFile, gate) => ({
    module: getFixturePath("acts.js"),
    body: { action: "blockUntil", gate, pidFile, withChild: true },
  }),
};

describe.each(Object.keys(createHostOptions))("the children of %s", (kind) => {
  async function startHostWithRunningJob(more) {
    const directory = createTempDirectory();
    const [pidFile, gate] = [join(directory, "pids"), join(directory, "gate")];
    const host = startHost({ ...createHostOptions[kind](pidFile, gate), ...more });
    return { host, gate, pids: await waitForPids(pidFile) };
  }

  test("finish after Ctrl-C, and do not hold the program open afterwards", async () => {
    const { host, gate, pids } = await startHostWithRunningJob({ survivesCtrlC: true });
    process.kill(-host.child.pid, "SIGINT");
    await waitUntil(() => expect(host.stderr()).toContain("interrupted"));
    writeFileSync(gate, "");
    expect(await host.ended).toBe(0);
    expect(host.stderr()).toContain("succeeded");
    await waitForExit(pids);
  });

  test.each([
    ["process.exit", "SIGUSR2", 0],
    ["a signal that it does not handle", "SIGINT", "SIGINT"],
    ["SIGKILL", "SIGKILL", "SIGKILL"],
  ])("do not outlive a program that ends by %s", async (_case, signal, end) => {
    const { host, pids } = await startHostWithRunningJob();
    process.kill(-host.child.pid, signal);
    expect(await host.ended).toBe(end);
    await waitForExit(pids);
  });
});
