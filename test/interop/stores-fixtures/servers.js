import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { userInfo } from "node:os";
import { waitUntil } from "../../handlers/support.js";

const ARGUMENTS = {
  "redis-server": (port) => ["--bind", "127.0.0.1", "--port", port, "--save", "", "--appendonly", "no"],
  // memcached requires --user when it runs as root.
  memcached: (port) => ["--listen=127.0.0.1", `--port=${port}`, "--udp-port=0", `--user=${userInfo().username}`],
};

/** Starts an empty server on loopback, on `requestedPort` or else a free port. */
export async function startServer(program, requestedPort) {
  const port = requestedPort ?? (await findFreePort());
  const server = spawn(program, ARGUMENTS[program](String(port)), { stdio: ["ignore", "ignore", "inherit"] });
  await once(server, "spawn").catch((cause) => {
    throw new Error(`These tests need ${program}: apt-get install redis-server memcached`, { cause });
  });
  const exited = once(server, "exit");
  await waitUntil(async () => {
    const socket = connect(port, "127.0.0.1");
    await once(socket, "connect");
    socket.destroy();
  });
  return {
    port,
    async stop() {
      server.kill("SIGKILL");
      await exited;
    },
  };
}

async function findFreePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}
