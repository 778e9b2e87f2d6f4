afterEach(() => jest.useRealTimers());

function loadPackage() {
  jest.resetModules();
  return { ...require("sqs-crew"), ...require("sqs-crew/local") };
}

test.each(["never", "before loading", "after loading", "after a request"])(
  "with timers faked %s",
  async (fakeTimerPhase) => {
    const fakeTimersIfPhase = (phase) => fakeTimerPhase === phase && jest.useFakeTimers();
    fakeTimersIfPhase("before loading");
    const { startLocalSqs, startWorker, command, PermanentError } = loadPackage();
    fakeTimersIfPhase("after loading");
    const local = await startLocalSqs();
    const queue = await local.sqs.createQueue("jobs", { deadLetter: "dead" });
    fakeTimersIfPhase("after a request");

    await queue.send("good", { attributes: { bytes: Buffer.from("x") } });
    await queue.sendAll(["bad", "again"]);
    const runTrueCommand = command(["true"]);
    const handler = (job) => {
      if (job.body === "bad") throw new PermanentError("Injected permanent failure");
      if (job.body === "again" && job.receiveCount === 1) throw new Error("Injected failure at receiveCount 1");
      return runTrueCommand(job);
    };
    const worker = startWorker(queue, handler, { backoff: () => 1, stopAfter: { jobs: 4 } }).on("failed", () => {});
    await worker.done;
    expect(worker.stats()).toMatchObject({ succeeded: 2, deadLettered: 1 });
    expect(await local.sqs.queue("dead").flush()).toMatchObject({ deleted: 1 });
    await local.close();
  },
);

test("errors are recognised across realms and module registries", async () => {
  const [firstCopy, secondCopy] = [loadPackage(), loadPackage()];
  expect(new firstCopy.RetryAfter(1)).toBeInstanceOf(secondCopy.RetryAfter);

  const local = await firstCopy.startLocalSqs();
  const queue = await local.sqs.createQueue("jobs", { deadLetter: "dead" });
  await expect(local.sqs.queue("missing").send(1)).rejects.toBeInstanceOf(secondCopy.SqsError);
  // Node's built-in errors are not instances of the Jest sandbox's `Error`.
  await queue.send(1);
  const readMissingFile = () => require("node:fs/promises").readFile("absent");
  await firstCopy
    .startWorker(queue, readMissingFile, { deadLetter: true, maxReceives: 1, stopAfter: { jobs: 1 } })
    .on("failed", () => {}).done;
  const [{ attributes }] = await local.sqs.queue("dead").peek();
  expect(JSON.stringify(attributes)).toMatch(/ENOENT: no such file or directory, open 'absent'"/);
  await local.close();
});
