import { describe } from "vitest";
import { startStubServer } from "../support/test-environment.js";
import { test } from "./support.js";

describe.concurrent("error messages name flags, not library options", () => {
  const NO_REGION = { AWS_REGION: "", AWS_DEFAULT_REGION: "" };
  for (const [args, expectedText, options] of [
    ["list", "Add --region,", { env: NO_REGION }],
    ["list --endpoint-url localhost:9324", "--endpoint-url (or AWS_ENDPOINT_URL) must be a URL"],
    ["work jobs.fifo --dead-letter jobs.fifo -- true", "--dead-letter must be another queue"],
    ["work jobs.fifo --max-receives 3 -- true", "--max-receives needs --dead-letter"],
    [
      "work jobs.fifo --backoff-cap-seconds -1 -- true",
      "--backoff-cap-seconds must be a number from 0 to 43200, got -1",
    ],
    ["send jobs.fifo", "--group-field or --group-id", { input: '{"id":1}\n' }],
    ["send jobs.fifo --group-field id", "the group ID must be", { input: '{"id":"a b"}\n' }],
    ["send jobs.fifo --group-id a --dedup-field id", "the deduplication ID must be", { input: '{"id":"a b"}\n' }],
  ]) {
    test(args, async ({ open, expect }) => {
      const { run, sqs } = await open();
      await sqs.createQueue("jobs.fifo");
      const { code, stderr } = await run(args, options);
      expect(stderr).toContain(expectedText);
      expect(code).toBeGreaterThan(0);
    });
  }
});

test("the error for a Query-only server suggests --protocol query", async ({ open, expect }) => {
  const { endpoint } = await startStubServer(() => ({ status: 404, body: "<UnknownOperationException/>" }));
  const { stderr } = await (await open()).run(`list --endpoint-url ${endpoint}`);
  expect(stderr).toContain("add --protocol query");
});

test("redrive reports the messages that it could not receive", async ({ open, expect }) => {
  const { run, sqs } = await open();
  await sqs.createQueue("jobs");
  await (await sqs.createQueue("dead")).send("later", { delaySeconds: 900 });
  const result = await run("redrive dead --to jobs");
  expect(result).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/still counts 1 message: in flight, delayed.*Redrive again/),
  });
});

test.for([
  ['throw new Error("a user needs a groupId")', "a user needs a groupId. Next"],
  [
    'throw new RangeError("concurrency must be odd; set the region option, please")',
    "concurrency must be odd; set the region option, please. Next",
  ],
  ['throw new SqsError("Theirs.", { code: "Mine", hint: "readAsText" })', 'set format: "text". Next'],
])("work logs a handler's error verbatim: %s", async ([statement, expectedText], { open, expect }) => {
  const { run, sqs, write } = await open();
  await (await sqs.createQueue("jobs")).send(1);
  const library = new URL("../../dist/index.js", import.meta.url);
  await write("job.mjs", `import { SqsError } from "${library}"; export default () => { ${statement} };`);
  expect((await run("work jobs --handler job.mjs --stop-after-jobs 1")).stderr).toContain(expectedText);
});

test("work rejects a second queue that would be run as a program", async ({ open, expect }) => {
  const { run, sqs, bodies } = await open();
  await (await sqs.createQueue("paid")).send(1);
  const { code, stderr } = await run("work paid test --stop-after-jobs 1 -- ./encode.sh");
  expect(code).toBe(2);
  expect(stderr).toContain("with commas");
  expect(bodies("received")).toEqual([]);
});
