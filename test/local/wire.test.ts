import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import aws4 from "aws4";
import { expect, test } from "vitest";
import { addEntryIds, createRedrivePolicy, credentials, formatArn, getOutcome, startTestServer } from "./setup.js";

const createJsonHeaders = (action) => ({
  "content-type": "application/x-amz-json-1.0",
  "x-amz-target": `AmazonSQS.${action}`,
});

/** Starts a server without signature verification, with one queue and helpers for raw HTTP requests. */
async function startUnsignedServer() {
  const fixture = await startTestServer({ credentials: undefined });
  const queue = await fixture.createQueue();
  const postRequest = async (init, url = queue.QueueUrl) => {
    const response = await fetch(url, { method: "POST", ...init });
    return { status: response.status, headers: Object.fromEntries(response.headers), body: await response.text() };
  };
  const postJson = (action, input = {}) =>
    postRequest({ headers: createJsonHeaders(action), body: JSON.stringify(input) });
  const postQuery = (Action, parameters = {}, url = undefined) =>
    postRequest({ body: new URLSearchParams({ Action, ...parameters }) }, url);
  return { ...fixture, queue, postRequest, postJson, postQuery };
}

test("JSON responses omit empty members, and take their Date header from the clock", async () => {
  const { postJson, clock } = await startUnsignedServer();
  clock.advanceSeconds(3600);

  expect(await postJson("ReceiveMessage")).toMatchObject({
    body: "{}",
    headers: { date: new Date(clock.epochMs()).toUTCString(), "x-amzn-requestid": expect.any(String) },
  });
  const { body } = await postJson("SendMessageBatch", { Entries: addEntryIds([{ MessageBody: "x" }]) });
  expect(Object.keys(JSON.parse(body))).toEqual(["Successful"]);
  expect(await postJson("PurgeQueue")).toMatchObject({ status: 200, body: "" });
});

test("a JSON error includes both its JSON type and its Query code", async () => {
  const { postJson } = await startUnsignedServer();

  const { headers, body } = await postJson("GetQueueUrl", { QueueName: "missing" });

  expect(headers["x-amzn-query-error"]).toBe("AWS.SimpleQueueService.NonExistentQueue;Sender");
  expect(JSON.parse(body).__type).toBe("com.amazonaws.sqs#QueueDoesNotExist");
});

test("malformed requests are rejected", async () => {
  const { postJson, postQuery, postRequest } = await startUnsignedServer();
  const getErrorHeader = async (response) => (await response).headers["x-amzn-query-error"];

  expect(await getErrorHeader(postJson("ReceiveMessage", { WaitTimeSeconds: "1" }))).toBe("MalformedInput;Sender");
  expect(await getErrorHeader(postJson("SendMessageBatch", { Entries: [null] }))).toBe("MalformedInput;Sender");
  expect(await getErrorHeader(postRequest({ headers: createJsonHeaders("ListQueues"), body: "{" }))).toBe(
    "MalformedInput;Sender",
  );
  expect(await getErrorHeader(postJson("constructor"))).toBe("InvalidAction;Sender");
  expect((await postQuery("SendMessage", { a: "1", "a.b": "2" })).body).toContain("<Code>MalformedInput</Code>");
  expect(await postRequest({ headers: { "content-type": "application/x-amz-json-1.1" }, body: "{}" })).toMatchObject({
    status: 404,
    body: "<UnknownOperationException/>",
  });
});

test("a Query batch is parsed in index order, and the response is escaped XML", async () => {
  const { postQuery } = await startUnsignedServer();
  const entryPrefix = "SendMessageBatchRequestEntry";

  const sendResponse = await postQuery("SendMessageBatch", {
    [`${entryPrefix}.2.Id`]: "bad",
    [`${entryPrefix}.2.MessageBody`]: "x",
    [`${entryPrefix}.2.DelaySeconds`]: "901",
    [`${entryPrefix}.1.Id`]: "good",
    [`${entryPrefix}.1.MessageBody`]: '<a & "é">\r\n',
    [`${entryPrefix}.1.MessageAttribute.1.Name`]: "__proto__",
    [`${entryPrefix}.1.MessageAttribute.1.Value.DataType`]: "Binary",
    [`${entryPrefix}.1.MessageAttribute.1.Value.BinaryValue`]: "+/8=",
  });
  const { body } = await postQuery("ReceiveMessage", {
    "AttributeName.1": "ApproximateReceiveCount",
    "MessageAttributeName.1": "All",
  });

  expect(sendResponse.body).toContain("<SendMessageBatchResult><SendMessageBatchResultEntry><Id>good</Id><MessageId>");
  expect(sendResponse.body).toContain(
    "<BatchResultErrorEntry><Id>bad</Id><SenderFault>true</SenderFault><Code>InvalidParameterValue<",
  );
  expect(body).toContain("<Body>&lt;a &amp; &quot;é&quot;&gt;&#xD;\n</Body>");
  expect(body).toContain("<Attribute><Name>ApproximateReceiveCount</Name><Value>1</Value></Attribute>");
  expect(body).toContain(
    "<MessageAttribute><Name>__proto__</Name><Value><DataType>Binary</DataType><BinaryValue>+/8=</BinaryValue></Value></MessageAttribute>",
  );
});

test("Query responses have SQS's XML envelopes", async () => {
  const { postQuery, queue, server } = await startUnsignedServer();
  const namespace = 'xmlns="http://queue.amazonaws.com/doc/2012-11-05/"';

  const setResponse = await postQuery("SetQueueAttributes", {
    "Attribute.1.Name": "DelaySeconds",
    "Attribute.1.Value": "7",
  });
  const errorResponse = await postQuery("GetQueueUrl", { QueueName: "missing" });

  expect(setResponse.body).toBe(
    `<?xml version="1.0"?><SetQueueAttributesResponse ${namespace}><ResponseMetadata><RequestId>${setResponse.headers["x-amzn-requestid"]}</RequestId></ResponseMetadata></SetQueueAttributesResponse>`,
  );
  expect(await queue.getAttributes("DelaySeconds")).toEqual({ DelaySeconds: "7" });
  expect((await postQuery("ReceiveMessage")).body).toContain("<ReceiveMessageResult/>");
  expect((await postQuery("ListQueues", {}, server.endpoint)).body).toContain(
    `<ListQueuesResult><QueueUrl>${queue.QueueUrl}</QueueUrl></`,
  );
  expect(errorResponse).toMatchObject({ status: 400, headers: { "content-type": "text/xml" } });
  expect(errorResponse.body).toContain(
    `<ErrorResponse ${namespace}><Error><Type>Sender</Type><Code>AWS.SimpleQueueService.Non`,
  );
});

test("a Query list parameter with an empty value is parsed as an empty list", async () => {
  const { postQuery, queue } = await startUnsignedServer();
  await queue.send("x");

  expect((await postQuery("ReceiveMessage", { MessageAttributeNames: "", AttributeNames: "" })).body).toContain(
    "<Body>x<",
  );
  expect((await postQuery("SendMessageBatch", { Entries: "" })).body).toContain("EmptyBatchRequest");
});

test("tags, permissions and move tasks accept their Query parameter names", async () => {
  const { postQuery, server, createQueue, sdk } = await startUnsignedServer();
  await createQueue("source", createRedrivePolicy("jobs", 1));

  await postQuery("CreateQueue", { QueueName: "new", "Tag.1.Key": "k", "Tag.1.Value": "v" }, server.endpoint);
  await postQuery("TagQueue", { "Tag.1.Key": "a", "Tag.1.Value": "1", "Tag.2.Key": "b", "Tag.2.Value": "2" });
  await postQuery("UntagQueue", { "TagKey.1": "a" });
  await postQuery("AddPermission", { Label: "l", "AWSAccountId.1": "111111111111", "ActionName.1": "SendMessage" });
  await postQuery("StartMessageMoveTask", { SourceArn: formatArn("jobs"), MaxNumberOfMessagesPerSecond: "5" });

  expect((await sdk.listQueueTags({ QueueUrl: "new" })).Tags).toEqual({ k: "v" });
  expect((await postQuery("ListQueueTags")).body).toContain("Result><Tag><Key>b</Key><Value>2</Value></Tag></List");
  expect((await postQuery("GetQueueAttributes", { "AttributeName.1": "Policy" })).body).toContain("SQS:SendMessage");
  expect((await postQuery("ListMessageMoveTasks", { SourceArn: formatArn("jobs") })).body).toMatch(
    /<ListMessageMoveTasksResultEntry><Status>COMPLETED<.*<MaxNumberOfMessagesPerSecond>5</,
  );
});

test("requests to a queue URL return the same errors as on SQS", async () => {
  const { postQuery, queue } = await startUnsignedServer();

  expect((await postQuery("ListQueues")).body).toContain(
    "<Message>The action ListQueues is not valid for this endpoint.",
  );
  expect((await postQuery("GetQueueUrl", { QueueName: "no" })).body).toContain("does not exist for this wsdl version.");
  expect((await fetch(queue.QueueUrl)).status).toBe(404);
});

test("a Query request with Accept: application/json gets a JSON response", async () => {
  const { queue } = await startUnsignedServer();
  const getJson = async (search) =>
    (await fetch(`${queue.QueueUrl}?${search}`, { headers: { accept: "application/json" } })).json();

  expect(
    (await getJson("Action=GetQueueAttributes&AttributeName.1=DelaySeconds")).GetQueueAttributesResponse,
  ).toMatchObject({
    GetQueueAttributesResult: { Attributes: [{ Name: "DelaySeconds", Value: "0" }] },
  });
  await queue.send("x");
  const { ReceiveMessageResult } = (await getJson("Action=ReceiveMessage")).ReceiveMessageResponse;
  expect(ReceiveMessageResult).toMatchObject({ messages: [{ Body: "x" }] });
  expect((await getJson("Action=ListQueues")).Error.Code).toBe("InvalidAction");
});

test("a request's X-Ray header becomes the message's AWSTraceHeader", async () => {
  const { postRequest, queue } = await startUnsignedServer();

  await postRequest({
    headers: { ...createJsonHeaders("SendMessage"), "x-amzn-trace-id": "Root=1-a" },
    body: '{"MessageBody":"x"}',
  });

  expect((await queue.receive())[0].Attributes.AWSTraceHeader).toBe("Root=1-a");
});

test("requests from web pages are rejected", async () => {
  const { server } = await startUnsignedServer();
  const getStatus = async (headers) => {
    const [response] = await once(request(`${server.endpoint}/?Action=ListQueues`, { headers }).end(), "response");
    return response.resume().statusCode;
  };

  expect(await getStatus({ host: "localhost:9324" })).toBe(200);
  expect(await getStatus({ origin: "http://localhost:3000" })).toBe(403);
  expect(await getStatus({ "sec-fetch-site": "cross-site" })).toBe(403);
  expect(await getStatus({ host: "127.0.0.1.rebound.test" })).toBe(403);
});

test.each([
  ["declared", { "content-length": 2 ** 30 }, 1],
  ["streamed", {}, 9 * 2 ** 20],
])("an oversize request (%s) is rejected before its body ends", async (_, headers, byteCount) => {
  const { server } = await startUnsignedServer();
  const upload = request(server.endpoint, {
    method: "POST",
    headers: { ...createJsonHeaders("SendMessage"), ...headers },
  });
  upload.write(Buffer.alloc(byteCount));

  const [response] = await once(upload, "response");

  expect(response.statusCode).toBe(413);
  expect(await text(response)).toContain("RequestEntityTooLarge");
  upload.on("error", () => {}).destroy();
});

test("incorrect access keys and session tokens are rejected", async () => {
  const validCredentials = { ...credentials, sessionToken: "token" };
  const { createClient, server } = await startTestServer({ credentials: validCredentials });
  const getListOutcome = (overrides) =>
    getOutcome(createClient({ credentials: { ...validCredentials, ...overrides } }).listQueues());

  expect(await getListOutcome({})).toBe("accepted");
  expect(await getListOutcome({ secretAccessKey: "wrong" })).toBe("403 SignatureDoesNotMatch");
  expect(await getListOutcome({ accessKeyId: "AKIAOTHER" })).toBe("403 InvalidClientTokenId");
  expect(await getListOutcome({ sessionToken: undefined })).toBe("403 InvalidClientTokenId");
  expect(await (await fetch(`${server.endpoint}/?Action=ListQueues`)).text()).toContain("MissingAuthenticationToken");
});

test("a signature covers the path, the parameters and the body", async () => {
  const { server } = await startTestServer();
  const signedRequest = { path: "/a%20b?Version=2012-11-05&Extra.1=(x)&Extra=y%20z", body: "Action=ListQueues" };
  const { headers } = aws4.sign({ ...signedRequest, host: new URL(server.endpoint).host, service: "sqs" }, credentials);
  const getStatus = async ({ path, body }) =>
    (await fetch(server.endpoint + path, { method: "POST", headers, body })).status;

  expect(await getStatus(signedRequest)).toBe(200);
  expect(await getStatus({ ...signedRequest, path: signedRequest.path.replace("/a", "/c") })).toBe(403);
  expect(await getStatus({ ...signedRequest, path: `${signedRequest.path}z` })).toBe(403);
  expect(await getStatus({ ...signedRequest, body: "Action=PurgeQueue" })).toBe(403);
});

test("a signature is valid within 15 minutes of clock skew in either direction", async () => {
  const { createClient } = await startTestServer();
  const listWithClockSkew = (minutes) => createClient({ systemClockOffset: minutes * 60_000 }).listQueues();

  expect(await getOutcome(listWithClockSkew(-14))).toBe("accepted");
  await expect(listWithClockSkew(-16)).rejects.toThrow(/^Signature expired/);
  await expect(listWithClockSkew(16)).rejects.toThrow(/^Signature not yet current/);
});

test("allow is called with the IAM action and the queue name", async () => {
  const allowCalls = [];
  const { createQueue, sdk } = await startTestServer({
    allow: (...args) => allowCalls.push(args) && args[0] !== "SendMessage",
  });
  const queue = await createQueue();
  await sdk.listQueues();

  const deniedRequest = queue.sendBatch([{ MessageBody: "x" }]);

  expect(await getOutcome(deniedRequest)).toBe("403 AccessDenied");
  await expect(deniedRequest).rejects.toThrow("sqs:SendMessage on resource");
  expect(allowCalls).toEqual([
    ["CreateQueue", "jobs"],
    ["ListQueues", undefined],
    ["SendMessage", "jobs"],
  ]);
});
