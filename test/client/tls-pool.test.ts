import { AsyncLocalStorage } from "node:async_hooks";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { createServer } from "node:https";
import { expect, onTestFinished, test } from "vitest";
import { sendRequest } from "../../src/client/http/request.js";
import { TlsPool } from "../../src/client/http/tls-pool.js";
import { systemClock } from "../../src/util/clock.js";
import { createCertificate } from "../support/certificate.js";

const pem = createCertificate();

/** The server responds at once, except to the path /hang. The other options are the pool's. */
async function createPool({ eagerCount = 0, maxWaitMs = Infinity, connect = { ca: pem } } = {}) {
  const [paths, sockets] = [[], []];
  const server = createServer({ key: pem, cert: pem }, ({ url }, response) => {
    paths.push(url);
    if (url !== "/hang") response.end();
  });
  server.on("secureConnection", (socket) => sockets.push(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const pool = new TlsPool(
    `https://127.0.0.1:${server.address().port}`,
    { connect, allowH2: false },
    { eagerCount, maxWaitMs },
  );
  onTestFinished(async () => {
    await pool.destroy();
    server.close().closeAllConnections();
  });
  const send = (path, fields) =>
    sendRequest(pool, { method: "POST", path, ...fields }, { clock: systemClock, timeoutMs: 30_000 }).then(
      ({ status }) => status,
      ({ code }) => code,
    );
  const poll = (path) => send(path, { blocking: true });
  const waitForRequestCount = async (count) => {
    while (paths.length < count) await once(server, "request");
  };
  return { pool, paths, sockets, send, poll, waitForRequestCount };
}

/** A pending immediate keeps the event loop from ever being idle. */
function keepEventLoopBusy() {
  let immediate = setImmediate(spin);
  function spin() {
    immediate = setImmediate(spin);
  }
  onTestFinished(() => clearImmediate(immediate));
}

const repeat = (count, action) => Promise.all(Array.from({ length: count }, (_, index) => action(index)));

test("a busy event loop shares one connection among concurrent requests", async () => {
  const { send, sockets } = await createPool();
  keepEventLoopBusy();
  await repeat(20, () => send("/"));
  expect(sockets).toHaveLength(1);
});

test("a busy event loop opens eagerCount connections and no more, with one full handshake", async () => {
  const { pool, poll, sockets, waitForRequestCount } = await createPool({ eagerCount: 12 });
  keepEventLoopBusy();
  void repeat(20, () => poll("/hang"));
  await waitForRequestCount(12);
  expect(pool.waitingPollCount).toBe(8);
  expect(sockets.filter((socket) => !socket.isSessionReused())).toHaveLength(1);
});

test("an idle event loop opens a connection for each waiting request", async () => {
  const { poll, sockets, waitForRequestCount } = await createPool();
  void repeat(10, () => poll("/hang"));
  await waitForRequestCount(10);
  expect(sockets).toHaveLength(10);
});

test("a request does not wait for a poll, however busy the event loop is", async () => {
  const { send, poll } = await createPool();
  keepEventLoopBusy();
  void repeat(10, () => poll("/hang"));
  expect(await send("/")).toBe(200);
});

test("a request behind one that hangs gets a connection after maxWaitMs", async () => {
  const { send } = await createPool({ maxWaitMs: 20 });
  keepEventLoopBusy();
  void send("/hang");
  expect(await send("/")).toBe(200);
});

test("a free connection serves the other requests before the polls", async () => {
  const { send, poll, paths } = await createPool();
  keepEventLoopBusy();
  await Promise.all([poll("/hang") && send("/first"), poll("/poll"), send("/second")]);
  expect(paths.filter((path) => path !== "/hang")).toEqual(["/first", "/second", "/poll"]);
});

test("waitingPollCount counts the polls without a connection", async () => {
  const { pool, poll, send } = await createPool();
  void repeat(3, () => [poll("/hang"), send("/")]);
  expect(pool.waitingPollCount).toBe(2);
});

test("a later connection resumes the TLS session", async () => {
  const { send, poll, sockets, waitForRequestCount } = await createPool();
  await send("/");
  void repeat(2, () => poll("/hang"));
  await waitForRequestCount(3);
  expect(sockets.map((socket) => socket.isSessionReused())).toEqual([false, true]);
});

test("a waiting request keeps its async context", async () => {
  const { send } = await createPool();
  const [storage, stores] = [new AsyncLocalStorage(), []];
  const recordStore = () => stores.push(storage.getStore());
  subscribe("undici:request:create", recordStore);
  onTestFinished(() => unsubscribe("undici:request:create", recordStore));
  await repeat(3, (index) => storage.run(index, send, "/"));
  expect(stores).toEqual([0, 1, 2]);
});

test("an invalid request frees its connection", async () => {
  const { send } = await createPool();
  keepEventLoopBusy();
  const statuses = await Promise.all([send("/"), send("/", { headers: { name: "\n" } }), send("/")]);
  expect(statuses).toEqual([200, "UND_ERR_INVALID_ARG", 200]);
});

test("every waiting request gets the error of an untrusted certificate", async () => {
  const { send } = await createPool({ connect: {} });
  expect(await repeat(3, () => send("/"))).toEqual(Array(3).fill("DEPTH_ZERO_SELF_SIGNED_CERT"));
});

test("destroy rejects the open, the waiting and all later requests", async () => {
  const { pool, poll, send } = await createPool();
  const statuses = repeat(3, () => poll("/hang"));
  await pool.destroy();
  expect([...(await statuses), await send("/")]).toEqual(Array(4).fill("UND_ERR_DESTROYED"));
});
