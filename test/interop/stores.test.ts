import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { idempotent } from "../../dist/index.js";
import { startLocalSqs } from "../../dist/local/index.js";
import { createUniqueKey, defineStoreSuite } from "../handlers/store-suite.js";
import { createTempDirectory, createTestJob, startNode, waitUntil } from "../handlers/support.js";
import { connect } from "./stores-fixtures/connect.js";
import { startServer } from "./stores-fixtures/servers.js";

const WORKER = fileURLToPath(new URL("./stores-fixtures/worker.js", import.meta.url));
const PROGRAMS = { redis: "redis-server", ioredis: "redis-server", memcached: "memcached" };
const servers = {};

beforeAll(async () => {
  for (const program of new Set(Object.values(PROGRAMS))) servers[program] = await startServer(program);
});
afterAll(() => Promise.all(Object.values(servers).map((server) => server.stop())));

const getAddress = (kind) => (kind === "files" ? createTempDirectory() : servers[PROGRAMS[kind]].port);

async function openStore(kind, address = getAddress(kind)) {
  const connection = await connect[kind](address);
  onTestFinished(connection.close);
  return connection;
}

describe.each(Object.keys(PROGRAMS))("the store on %s", (kind) => {
  defineStoreSuite(async () => {
    const { store } = await openStore(kind);
    // The server's clock controls expiry, so wait for a record newer than all the others to expire.
    async function advancePastExpiry(seconds) {
      const key = createUniqueKey();
      await store.swap(key, "running-probe", "done", seconds);
      await waitUntil(async () => expect(await store.swap(key, "running-probe", undefined, 1)).toBeUndefined());
    }
    return { store, advancePastExpiry };
  });

  test("its keys and records have the documented format", async () => {
    const { store, client } = await openStore(kind);
    const name = "sqs-crew:ecfe6065dc827922b2c7d3aa13853dac09b3c5cb3af73b809ca4c521942bce9a";
    const readRecord = () => client.get(name).then((result) => result.value ?? result);
    const handler = vi.fn(readRecord);
    // Both Redis clients use one server.
    await client.del?.(name);
    await idempotent(handler, { store, key: () => ["charge", 17] })(createTestJob(""));
    expect(handler).toHaveResolvedWith(expect.stringMatching(/^running-[0-9a-f-]{36}$/));
    expect(await readRecord()).toBe("done");
  });

  test("a job waits while the server is down, and runs after it restarts", async () => {
    const warnings = vi.spyOn(console, "error").mockImplementation(() => {});
    const server = await startServer(PROGRAMS[kind]);
    onTestFinished(server.stop);
    const { store } = await openStore(kind, server.port);
    await server.stop();

    const handler = vi.fn();
    const jobPromise = idempotent(handler, { store, key: () => "a", claimSeconds: 3 })(createTestJob(""));
    await waitUntil(() => expect(warnings).toHaveBeenCalledWith(expect.stringContaining("store is failing")));
    expect(handler).not.toHaveBeenCalled();
    onTestFinished((await startServer(PROGRAMS[kind], server.port)).stop);
    await jobPromise;
    expect(handler).toHaveBeenCalledOnce();
  });
});

describe.each(["files", ...Object.keys(PROGRAMS)])("worker processes that share %s", (kind) => {
  async function createFleet() {
    const local = await startLocalSqs();
    onTestFinished(() => local.close());
    const workerConfig = {
      kind,
      address: getAddress(kind),
      endpoint: local.endpoint,
      log: join(createTempDirectory(), "log"),
    };
    writeFileSync(workerConfig.log, "");
    return {
      queue: await local.sqs.createQueue("jobs"),
      async startWorker(options) {
        const worker = startNode(WORKER, JSON.stringify({ ...workerConfig, ...options }));
        await waitUntil(() => expect(worker.stderr()).toContain("ready"));
        return worker.child;
      },
      readLog: () => readFileSync(workerConfig.log, "utf8").split("\n").slice(0, -1),
      waitForDeletes: (count) => waitUntil(() => expect(local.counts().deleted).toBe(count)),
    };
  }

  test("4 processes run 3 copies of each of 500 jobs exactly once", async () => {
    const { queue, startWorker, readLog, waitForDeletes } = await createFleet();
    await Promise.all(Array.from({ length: 4 }, () => startWorker({ jobMs: 10, claimSeconds: 30 })));
    const jobs = Array.from({ length: 500 }, (_, index) => index);
    // Adjacent, so that the copies of one job race.
    await queue.sendAll(jobs.flatMap((job) => [job, job, job]));
    await waitForDeletes(1500);

    const startEntries = readLog().flatMap((line) => (line.startsWith("started") ? [line.split(" ").map(Number)] : []));
    expect(startEntries.map(([, job]) => job).sort((a, b) => a - b)).toEqual(jobs);
    expect(readLog()).toHaveLength(1000);
    expect(new Set(startEntries.map(([, , pid]) => pid)).size).toBe(4);
  });

  test("a job whose owner is killed is finished by another", async () => {
    const { queue, startWorker, readLog, waitForDeletes } = await createFleet();
    const owner = await startWorker({ jobMs: 600_000, claimSeconds: 3 });
    await queue.send(17);
    await waitUntil(() => expect(readLog()).toHaveLength(1));
    const successor = await startWorker({ jobMs: 0, claimSeconds: 3 });
    await queue.send(17);
    owner.kill("SIGKILL");
    await waitForDeletes(2);
    expect(readLog()).toEqual([
      `started 17 ${owner.pid}`,
      `started 17 ${successor.pid}`,
      `finished 17 ${successor.pid}`,
    ]);
  });
});
