// Tests the dispatchers of the undici package in the first argument. With --expect-rejection, `new Sqs` must throw.
const assert = require("node:assert/strict");
const { Sqs } = require("sqs-crew");
const { startLocalSqs } = require("sqs-crew/local");
const { Agent, Pool, ProxyAgent } = require(process.argv[2]);

function checkRejection() {
  const dispatchers = [new Agent(), new Pool("http://127.0.0.1:1"), new ProxyAgent("http://127.0.0.1:1")];
  if (Agent.prototype.compose) dispatchers.push(new Agent().compose((dispatch) => dispatch));
  const message = "dispatcher must be from undici 7 or 8, got one from undici 6 or earlier";
  for (const dispatcher of dispatchers) assert.throws(() => new Sqs({ dispatcher }), { name: "TypeError", message });
  console.log("ok");
}

async function checkRequests() {
  const local = await startLocalSqs();
  const dispatcher = new Agent();
  const sqs = new Sqs({ endpoint: local.endpoint, dispatcher, retry: { maxAttempts: 1 } });
  const queue = await sqs.createQueue("jobs", { format: "text" });

  // Enough concurrent data that some responses are paused and resumed.
  const body = "x".repeat(1_000_000);
  await queue.sendAll(Array(40).fill(body));
  const responses = await Promise.all([1, 2, 3, 4].map(() => queue.receive({ max: 10 })));
  assert.equal(responses.flat().filter((message) => message.body === body).length, 40);

  // A long poll can be aborted.
  await assert.rejects(queue.receive({ signal: AbortSignal.timeout(100) }));

  await assert.rejects(sqs.queue("missing").send(1), { code: "QueueDoesNotExist", requestId: /^[\da-f-]{36}$/ });
  await local.close();
  await assert.rejects(queue.send("late"), { name: "SqsError", retryable: true });
  await dispatcher.destroy();
  await assert.rejects(queue.send("later"), { code: "UND_ERR_DESTROYED" });
  console.log("ok");
}

if (process.argv[3] === "--expect-rejection") checkRejection();
else void checkRequests();
