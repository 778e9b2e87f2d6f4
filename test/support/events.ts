// The events of other AWS services, as text.

export const TOPIC = "arn:aws:sns:us-east-1:000000000000:news";
const TIME = "2030-01-31T09:00:00.000Z";

export const createSnsEvent = (Message, MessageAttributes) =>
  JSON.stringify(
    { Type: "Notification", MessageId: "n-1", TopicArn: TOPIC, Message, Timestamp: TIME, MessageAttributes },
    null,
    2,
  );

export const createS3Event = (...keys) =>
  JSON.stringify({
    Records: keys.map((key) => ({
      eventSource: "aws:s3",
      eventName: "ObjectCreated:Put",
      eventTime: TIME,
      awsRegion: "us-east-1",
      s3: { bucket: { name: "uploads" }, object: { key, size: 7, eTag: "e1", versionId: null, sequencer: "0A" } },
    })),
  });

export const S3_TEST_EVENT = JSON.stringify({
  Service: "Amazon S3",
  Event: "s3:TestEvent",
  Time: TIME,
  Bucket: "uploads",
});

export const createEventBridgeEvent = (detail) =>
  `{"version":"0","id":"e-1","detail-type":"Order placed","source":"shop","time":"${TIME}","resources":[],"detail":${detail}}`;

/** Converts a message from `queue.receive()` to the record that Lambda passes to a function. */
export const createLambdaRecord = ({ id, receipt, text, queue, receiveCount, sentAt, groupId, rawAttributes }) => ({
  messageId: id,
  receiptHandle: receipt,
  body: text,
  attributes: {
    ApproximateReceiveCount: `${receiveCount}`,
    SentTimestamp: `${sentAt.getTime()}`,
    MessageGroupId: groupId,
  },
  messageAttributes: Object.fromEntries(
    Object.entries(rawAttributes).map(([name, { DataType, StringValue, BinaryValue }]) => [
      name,
      { dataType: DataType, stringValue: StringValue, binaryValue: BinaryValue, stringListValues: [] },
    ]),
  ),
  eventSource: "aws:sqs",
  eventSourceARN: `arn:aws:sqs:us-east-1:000000000000:${queue}`,
});
