import { EventEmitter, once } from "node:events";
import { expect } from "vitest";
import { startMetadataStub } from "../support/metadata.js";
import { startStubServer } from "../support/test-environment.js";
import { openWithJobs, test } from "./support.js";

const STATE_PATH = "autoscaling/target-lifecycle-state";
const GATED_JOB = ["--", "sh", "-c", "until [ -e gate ]; do sleep 0.02; done"];

/** A stub of Auto Scaling for one instance, whose group has the termination hooks `hookNames`. */
async function startAutoScalingStub(hookNames) {
  const requests = new EventEmitter();
  const formatHook = (name) =>
    `<member><LifecycleHookName>${name}</LifecycleHookName><LifecycleTransition>autoscaling:EC2_INSTANCE_TERMINATING</LifecycleTransition><HeartbeatTimeout>1</HeartbeatTimeout><GlobalTimeout>7200</GlobalTimeout></member>`;
  const results = {
    DescribeAutoScalingInstances:
      "<AutoScalingInstances><member><AutoScalingGroupName>encoders</AutoScalingGroupName></member></AutoScalingInstances>",
    DescribeLifecycleHooks: `<LifecycleHooks>${hookNames.map(formatHook).join("")}</LifecycleHooks>`,
  };
  const { endpoint, receivedRequests } = await startStubServer(({ action }) => {
    requests.emit(action);
    return {
      body: `<${action}Response><${action}Result>${results[action] ?? ""}</${action}Result></${action}Response>`,
    };
  });
  const getInputs = (name) =>
    receivedRequests
      .filter(({ action }) => action === name)
      .map(({ body }) => Object.fromEntries(new URLSearchParams(body)));
  return { env: { AWS_ENDPOINT_URL_AUTO_SCALING: endpoint }, requests, receivedRequests, getInputs };
}

async function startEc2Worker(open, flags, hookNames) {
  const fixture = await openWithJobs(open, ["job"]);
  const metadata = await startMetadataStub({
    "instance-id": "i-1",
    "placement/region": "eu-west-1",
    [STATE_PATH]: "InService",
  });
  const autoScaling = await startAutoScalingStub(hookNames);
  const worker = fixture.start(["work", "videos", "--ec2", ...flags, ...GATED_JOB], { env: autoScaling.env });
  await worker.waitForOutput("stderr", /started/);
  return { ...fixture, metadata, autoScaling, worker };
}

test("--ec2 protects a busy instance, extends the hook for the grace period, and completes it last", async ({
  open,
}) => {
  const { metadata, autoScaling, worker, write, run } = await startEc2Worker(
    open,
    ["--grace-seconds", "3600"],
    ["finish-jobs"],
  );
  while (!autoScaling.getInputs("SetInstanceProtection").some((input) => input.ProtectedFromScaleIn === "true"))
    await once(autoScaling.requests, "SetInstanceProtection");
  metadata.items[STATE_PATH] = "Terminated";
  await worker.waitForOutput(
    "stderr",
    /Stopping on the Auto Scaling state Terminated: .*1 running job.* aborted in 3600 s/,
  );
  await once(autoScaling.requests, "RecordLifecycleActionHeartbeat");
  expect(autoScaling.getInputs("CompleteLifecycleAction")).toEqual([]);
  await write("gate", "");
  expect(await worker.ended).toMatchObject({ code: 0, stderr: expect.stringContaining("1 succeeded") });
  expect(autoScaling.getInputs("CompleteLifecycleAction")).toMatchObject([
    {
      AutoScalingGroupName: "encoders",
      InstanceId: "i-1",
      LifecycleHookName: "finish-jobs",
      LifecycleActionResult: "CONTINUE",
    },
  ]);

  const { Statement } = JSON.parse((await run("iam-policy work videos --ec2")).stdout);
  const allowedActions = Statement.flatMap(({ Action }) => Action).filter((action) =>
    action.startsWith("autoscaling:"),
  );
  expect(new Set(autoScaling.receivedRequests.map(({ action }) => `autoscaling:${action}`))).toEqual(
    new Set(allowedActions),
  );
});

test("--ec2 completes none of several hooks, and logs the notice and each aborted job", async ({ open }) => {
  const { metadata, autoScaling, worker } = await startEc2Worker(open, ["--grace-seconds", "0"], ["logs", "jobs"]);
  metadata.items[STATE_PATH] = "Terminated";
  const { stderr } = await worker.ended;
  expect(stderr).toContain("--lifecycle-hook must name one of the termination hooks of encoders: logs, jobs");
  expect(stderr).toMatch(/Stopping on the Auto Scaling state Terminated.*\n.*job .* was interrupted/);
  expect(autoScaling.getInputs("CompleteLifecycleAction")).toEqual([]);
});

test("after a signal, --ec2 removes the protection and completes no hook", async ({ open }) => {
  const { autoScaling, worker, write } = await startEc2Worker(open, [], ["finish-jobs"]);
  worker.child.kill("SIGTERM");
  await write("gate", "");
  expect((await worker.ended).code).toBe(0);
  expect(autoScaling.getInputs("SetInstanceProtection").at(-1).ProtectedFromScaleIn).toBe("false");
  expect(autoScaling.getInputs("CompleteLifecycleAction")).toEqual([]);
});
