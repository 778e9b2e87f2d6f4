// Runs before every test file. Child processes inherit the environment, so they stay on loopback too.
import { Socket } from "node:net";
import { devNull } from "node:os";

for (const name of Object.keys(process.env)) {
  if (/^AWS_|_proxy$/i.test(name)) delete process.env[name];
}
Object.assign(process.env, {
  AWS_ACCESS_KEY_ID: "AKIATESTTESTTESTTEST",
  AWS_SECRET_ACCESS_KEY: "test-secret-key",
  AWS_REGION: "us-east-1",
  AWS_ENDPOINT_URL: "http://127.0.0.1:1",
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_EC2_METADATA_SERVICE_ENDPOINT: "http://127.0.0.1:1",
  AWS_CONFIG_FILE: devNull,
  AWS_SHARED_CREDENTIALS_FILE: devNull,
});

// Enforced on `Socket.connect`, which every HTTP client calls.
// This file runs again for each test file of a worker.
globalThis.originalConnect ??= Socket.prototype.connect;
const { originalConnect } = globalThis;
Socket.prototype.connect = function (...args) {
  const [first, second] = args.flat();
  const host = typeof first === "object" ? first.host : second;
  if (typeof host === "string" && !/^(127(\.\d+){3}|localhost|::1)$/.test(host)) {
    throw new Error(`Tests may connect only to loopback, got host ${host}`);
  }
  return originalConnect.apply(this, args);
};
