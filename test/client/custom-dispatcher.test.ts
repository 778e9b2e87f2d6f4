// The package test in test/interop covers real dispatchers from each major version of undici.
import { Agent as HttpAgent } from "node:http";
import { Agent } from "undici";
import { expect, onTestFinished, test, vi } from "vitest";
import { Sqs } from "../../src/index.js";
import { startStubServer } from "../support/test-environment.js";

test("an agent from node:http is rejected, with the option name and the supported versions", () => {
  expect(() => new Sqs({ dispatcher: new HttpAgent() })).toThrow(
    /^dispatcher must be from undici 7 or 8, such as its Agent or ProxyAgent$/,
  );
});

test("the version check does not call an interceptor", () => {
  const intercept = vi.fn((_request, _handler) => true);
  new Sqs({ dispatcher: new Agent().compose(() => intercept) });
  expect(intercept).not.toHaveBeenCalled();
});

test("a plain object that wraps a dispatcher is accepted", async () => {
  const { endpoint } = await startStubServer(() => ({ body: { QueueUrls: ["jobs"] } }));
  const agent = new Agent();
  onTestFinished(() => agent.destroy());
  const dispatcher = { dispatch: (request, handler) => agent.dispatch(request, handler) };
  expect(await new Sqs({ endpoint, dispatcher }).listQueues()).toEqual(["jobs"]);
});
