const assert = require("node:assert/strict");

async function main() {
  for (const [path, target] of Object.entries(require("sqs-crew/package.json").exports)) {
    const name = `sqs-crew${path.slice(1)}`;
    if (target.require) assert.deepEqual(Object.keys(require(name)).sort(), Object.keys(await import(name)));
  }

  // The queue and worker come from the CommonJS build. The thrown error and `instanceof` classes come from the ESM build.
  const commonJs = require("sqs-crew");
  const esm = await import("sqs-crew");
  assert.notEqual(commonJs.SqsError, esm.SqsError);
  const local = await require("sqs-crew/local").startLocalSqs();
  assert(local.sqs instanceof commonJs.Sqs);
  await assert.rejects(local.sqs.queue("missing").send(1), (error) => error instanceof esm.SqsError);

  const queue = await local.sqs.createQueue("jobs", { deadLetter: "dead" });
  await assert.rejects(queue.sendAll([Number.NaN]), (error) => error instanceof esm.SendAllError);
  await queue.send(1);
  const failPermanently = () => Promise.reject(new esm.PermanentError("Injected permanent failure"));
  await commonJs.startWorker(queue, failPermanently, { stopAfter: { jobs: 1 } }).on("failed", () => {}).done;
  assert.equal(local.depth("dead").visible, 1);
  await local.close();
  console.log("ok");
}

void main();
