import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import aws4 from "aws4";
import { request } from "undici";
import { expect } from "vitest";
import { waitUntil } from "../handlers/support.js";

const SERIALIZE_REQUESTS_ENV = {
  PYTHONPATH: fileURLToPath(new URL("moto-fixtures", import.meta.url)),
  PYTHONDONTWRITEBYTECODE: "1",
};

/** Starts moto on loopback, and creates the only credentials that it accepts if `verifiesSignatures` is true. */
export async function startMoto(actions = ["sqs:*"], { verifiesSignatures = true } = {}) {
  // Verification starts after 3 requests, which create a user, a policy and an access key.
  const env = {
    ...process.env,
    ...SERIALIZE_REQUESTS_ENV,
    INITIAL_NO_AUTH_ACTION_COUNT: verifiesSignatures ? "3" : "inf",
  };
  const moto = spawn("moto_server", ["-H", "127.0.0.1", "-p", "0"], { env, stdio: ["ignore", "ignore", "pipe"] });
  await once(moto, "spawn").catch((cause) => {
    throw new Error("These tests need moto_server on the PATH, from the Python package moto[server]", { cause });
  });
  const exited = once(moto, "exit");
  const stop = async () => {
    moto.kill("SIGKILL");
    await exited;
  };
  let log = "";
  moto.stderr.on("data", (chunk) => {
    log += chunk;
  });
  try {
    const [endpoint] = await waitUntil(() => log.match(/http:\/\/127.0.0.1:\d+(?=\D)/) ?? expect.unreachable(log));
    return { endpoint, credentials: await createCredentials(endpoint, actions), stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

async function createCredentials(endpoint, actions) {
  async function callIam(Action, parameters) {
    const body = String(new URLSearchParams({ Action, Version: "2010-05-08", UserName: "crew", ...parameters }));
    // The signature is not yet verified, but moto reads the service name from it.
    const unsigned = { service: "iam", region: "us-east-1", host: new URL(endpoint).host, method: "POST", body };
    const response = await request(endpoint, aws4.sign(unsigned, { accessKeyId: "none", secretAccessKey: "none" }));
    const text = await response.body.text();
    expect(response.statusCode, text).toBe(200);
    return text;
  }
  const policy = { Version: "2012-10-17", Statement: [{ Effect: "Allow", Action: actions, Resource: "*" }] };
  await callIam("CreateUser");
  await callIam("PutUserPolicy", { PolicyName: "sqs", PolicyDocument: JSON.stringify(policy) });
  const xml = await callIam("CreateAccessKey");
  const readField = (name) => xml.match(`<${name}>(.+?)</`)[1];
  return { accessKeyId: readField("AccessKeyId"), secretAccessKey: readField("SecretAccessKey") };
}
