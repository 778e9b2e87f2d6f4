import { expect, test } from "vitest";
import { createTrackedEnvironment, createVideos, getId, injectOutage } from "../tracker/support.js";
import { sendRequest, startTestUi } from "./support.js";

async function setUpJobSet(options = {}) {
  const environment = await createTrackedEnvironment();
  const { sqs, tracker, jobSet, queue } = environment;
  await jobSet.sendAll(queue, createVideos(3), { key: getId });
  return { ...environment, ...(await startTestUi(sqs, { tracker, ...options })) };
}

test.for(["cancelJobs", "retryJobs"])("read-only mode rejects %s", async (method) => {
  const { postJson } = await setUpJobSet({ readOnly: true });
  expect(await postJson(method, { name: "launch" })).toMatchObject({ status: 403 });
});

test.for([[[]], [null], ["v1"]])("rejects the keys %j, which could select the whole set", async ([keys]) => {
  const { postJson, jobSet } = await setUpJobSet();
  expect(await postJson("cancelJobs", { name: "launch", keys })).toMatchObject({ status: 400 });
  expect((await jobSet.getCounts()).pending).toBe(3);
});

test.for([
  ["name=other", "has no job set"],
  ["name=launch&status=done", "status must be"],
  ["", "name must be"],
])("the report for ?%s is an error response", async ([query, expectedError]) => {
  const { url } = await setUpJobSet();
  expect(await sendRequest(`${url}report?${query}`)).toMatchObject({
    status: 400,
    body: expect.stringContaining(expectedError),
  });
});

test("the report needs the token", async () => {
  const { origin } = await setUpJobSet();
  expect((await sendRequest(`${origin}/report?name=launch`)).status).toBe(403);
});

test("reports an outage of the store", async () => {
  const { postJson } = await setUpJobSet();
  injectOutage();
  expect(await postJson("getJobSet", { name: "launch" })).toMatchObject({
    status: 502,
    body: expect.stringContaining("disk I/O error"),
  });
});
