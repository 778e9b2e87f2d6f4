import { readFileSync } from "node:fs";
import { describe, expect } from "vitest";
import { PERMISSIONS } from "../../src/cli/iam/permissions.js";
import { test } from "./support.js";

const QUICK_WAIT = "--quiet-seconds 0 --interval-seconds 0.1";
// One job fails, one saves a checkpoint and then fails, one is invalid, and one succeeds.
const JOB_SCRIPT = "case $(cat) in fail) exit 1;; save) echo checkpoint=1 >&3; exit 1;; invalid) exit 65;; esac";

const listActions = ({ Statement }) =>
  Statement.flatMap(({ Action, Resource }) => Action.map((action) => `${action} ${Resource.split(":").at(-1)}`)).sort();

/** Messages with different receive counts, so that a scan both releases and requeues. */
async function seedQueues(sqs) {
  for (const name of ["videos", "orders.fifo"]) {
    const queue = await sqs.createQueue(name, { format: "text", deadLetter: true, maxReceives: 4 });
    await queue.send("fail", { groupId: "a" });
    if (!queue.isFifo) await queue.receive({ visibilitySeconds: 0 });
    for (const body of ["save", "invalid", "ok"]) await queue.send(body, { groupId: body });
  }
  await Promise.all([sqs.createQueue("failed"), sqs.createQueue("empty", { deadLetter: true })]);
  const attributes = { "sqs-crew.source": await sqs.queue("videos").url() };
  await sqs.queue("videos-dead").sendAll([1, 2], { each: () => ({ attributes }) });
  await Promise.all([sqs.queue("failed").send(1, { attributes }), sqs.queue("empty-dead").send(1)]);
}

describe.concurrent("iam-policy", () => {
  test.for([
    "send videos jobs.txt",
    "send orders.fifo jobs.txt --group-id a",
    "work videos --dead-letter --stop-after-jobs 4 --backoff-base-seconds 100 --visibility-seconds 1",
    "work videos --dead-letter failed --stop-after-jobs 4 --backoff-base-seconds 100 --visibility-seconds 1",
    "work orders.fifo --stop-after-jobs 4 --backoff-base-seconds 100",
    `wait empty --dead-letter failed --max-dead 1 ${QUICK_WAIT}`,
    `wait empty --no-dead-letter ${QUICK_WAIT}`,
    "stats videos",
    "peek videos",
    "peek videos-dead --summary",
    "flush videos --yes --match ok",
    "flush videos-dead --dry-run",
    "redrive videos-dead --match 1",
    "redrive videos-dead --match 1 --to failed",
    "create-queue created --dead-letter",
    "update-queue videos --delay-seconds 0",
    "update-queue videos --tag team=media",
    "update-queue videos --max-receives 5",
    "update-queue videos --dead-letter",
    "update-queue videos --no-dead-letter",
    "update-queue failed --dead-letter",
    "delete-queue failed --yes",
    "list",
  ])("the policy for %s has exactly the actions that the command uses", async (line, { open, expect }) => {
    let allowedActions = null;
    const usedActions = new Set();
    const allow = (action, queueName = "*") => {
      const pair = `sqs:${action} ${queueName}`;
      return !allowedActions || (usedActions.add(pair) && allowedActions.includes(pair));
    };
    const { sqs, run, write } = await open({ allow });
    await Promise.all([seedQueues(sqs), write("jobs.txt", "a\n")]);
    // A slow job needs a heartbeat.
    const args = [
      ...line.split(" "),
      ...(line.startsWith("work") ? ["--", "sh", "-c", `sleep 0.5; ${JOB_SCRIPT}`] : []),
    ];
    allowedActions = listActions(JSON.parse((await run(["iam-policy", ...args])).stdout));
    const { code, stderr } = await run(args);
    expect(code, stderr).toBe(0);
    expect([...usedActions].sort()).toEqual(allowedActions);
  });

  test.for([
    ["create-queue new --tag team=media", ["sqs:CreateQueue new", "sqs:TagQueue new"]],
    ["send videos --large-bodies bodies", expect.arrayContaining(["sqs:GetQueueAttributes videos"])],
  ])("the policy for %s has the action that its flag needs", async ([line, actions], { open, expect }) => {
    const { sqs, run } = await open();
    await sqs.createQueue("videos");
    expect(listActions(JSON.parse((await run(`iam-policy ${line}`)).stdout))).toEqual(actions);
  });

  test("it adds KMS, S3, DynamoDB and Auto Scaling, and omits GetQueueUrl for a URL", async ({ open, expect }) => {
    const { sqs, run } = await open();
    await sqs.createQueue("failed", { attributes: { KmsMasterKeyId: "alias/failed" } });
    const queue = await sqs.createQueue("videos.fifo", { attributes: { KmsMasterKeyId: "1234" } });
    const flags =
      "--dead-letter failed --large-bodies bodies --large-bodies-delete-after-success --dynamodb-table keys";
    const ec2Flags = "--ec2 --no-lifecycle-hook --auto-scaling-group encoders";
    const { Statement } = JSON.parse((await run(`iam-policy work ${await queue.url()} ${flags} ${ec2Flags}`)).stdout);
    const formatArn = (service, name) => `arn:aws:${service}:us-east-1:000000000000:${name}`;
    expect(Object.fromEntries(Statement.map(({ Resource, Action }) => [Resource, Action.join()]))).toEqual({
      [formatArn("sqs", "videos.fifo")]:
        "sqs:ChangeMessageVisibility,sqs:DeleteMessage,sqs:GetQueueAttributes,sqs:ReceiveMessage",
      [formatArn("kms", "key/1234")]: "kms:Decrypt",
      [formatArn("sqs", "failed")]: "sqs:GetQueueAttributes,sqs:SendMessage",
      [formatArn("kms", "key/*")]: "kms:Decrypt,kms:GenerateDataKey",
      "arn:aws:s3:::bodies/*": "s3:DeleteObject,s3:GetObject",
      "arn:aws:s3:::bodies": "s3:ListBucket",
      "*": "autoscaling:DescribeAutoScalingInstances",
      [formatArn("autoscaling", "autoScalingGroup:*:autoScalingGroupName/encoders")]:
        "autoscaling:SetInstanceProtection",
      [formatArn("dynamodb", "table/keys")]: "dynamodb:DeleteItem,dynamodb:UpdateItem",
    });
    expect(Statement.flatMap(({ Condition }) => Condition ?? [])).toEqual([
      { "ForAnyValue:StringEquals": { "kms:ResourceAliases": "alias/failed" } },
    ]);
  });

  test.for([
    ["send", "kms:GenerateDataKey"],
    ["work", "kms:Decrypt"],
  ])("for %s, --bucket-kms-key adds %s", async ([command, action], { open, expect }) => {
    const { sqs, run } = await open();
    await sqs.createQueue("videos");
    const { stdout } = await run(`iam-policy ${command} videos --large-bodies bodies --bucket-kms-key 1234`);
    const Resource = "arn:aws:kms:us-east-1:000000000000:key/1234";
    expect(JSON.parse(stdout).Statement).toContainEqual({ Effect: "Allow", Action: [action], Resource });
  });

  test.for([
    ["iam-policy work videos --bucket-kms-key 1234", "needs --large-bodies"],
    ["iam-policy work videos --dead-leter", "no option --dead-leter"],
    ["iam-policy work", "Name the queue"],
    ["iam-policy local", "Allowed choices"],
  ])("%s is a usage error", async ([line, expectedMessage], { open, expect }) => {
    expect(await (await open()).run(line)).toMatchObject({ code: 2, stderr: expect.stringContaining(expectedMessage) });
  });

  test("the template's role has the policy of its worker", async ({ open, expect }) => {
    const { sqs, run } = await open();
    const url = await (await sqs.createQueue("videos", { deadLetter: true })).url();
    const { Statement } = JSON.parse(
      (await run(`iam-policy work ${url} --dead-letter --ec2 --dynamodb-table keys --tracker dynamodb:jobs`)).stdout,
    );
    const templateActions = readFileSync("examples/fleet.yaml", "utf8").match(/(?<=^ +- )[a-z]+:[A-Z]\w+$/gm);
    expect(templateActions).toEqual(Statement.flatMap(({ Action }) => Action));
  });

  test("the docs show the table of permissions", ({ expect }) => {
    const rows = Object.values(PERMISSIONS).map(
      ({ purpose, actions, resource }) =>
        `| ${purpose} | ${actions.map((action) => `\`${action}\``).join(", ")} | ${resource} |\n`,
    );
    expect(readFileSync("docs/permissions.md", "utf8")).toContain(`|---|---|---|\n${rows.join("")}\n`);
  });
});
