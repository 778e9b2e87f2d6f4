import nock from "nock";
import { afterEach } from "vitest";

/** Nothing listens here, so a request that nock does not intercept fails on loopback. */
export const NOCK_ENDPOINT = "http://127.0.0.1:1";

afterEach(() => {
  nock.cleanAll();
  nock.enableNetConnect();
});

/** Stubs the next request for `action` in the JSON protocol. */
export const stubAction = (action) => nock(NOCK_ENDPOINT).post("/").matchHeader("x-amz-target", `AmazonSQS.${action}`);
