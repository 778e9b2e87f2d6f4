/** Formats in which SQS tools wrap a message body. `markers` distinguish them from a job that has a `bodyField`. */
const WRAPPERS = [
  {
    name: "input for SQS's SendMessage or SendMessageBatch",
    bodyField: "MessageBody",
    markers: ["Id", "QueueUrl", "DelaySeconds", "MessageAttributes", "MessageGroupId"],
  },
  { name: "output of SQS's ReceiveMessage", bodyField: "Body", markers: ["ReceiptHandle", "MD5OfBody"] },
  { name: "an SQS event for Lambda", bodyField: "body", markers: ["receiptHandle", "md5OfBody"] },
  { name: "a message in a Shoryuken dump", bodyField: "body", markers: ["receipt_handle", "md5_of_body"] },
  { name: "output of sqs-crew peek", bodyField: "text", markers: ["receiveCount"] },
];

/** Detects a single wrapped message, or a list of them in a request, a response or an event. */
export function detectWrapper(value: unknown): (typeof WRAPPERS)[number] | undefined {
  type Fields = Record<string, unknown> | null | undefined;
  const outer = value as Fields;
  const list = outer?.Messages ?? outer?.Entries ?? outer?.Records ?? outer;
  const message = (Array.isArray(list) ? list[0] : outer) as Fields;
  return WRAPPERS.find(
    ({ bodyField, markers }) => message?.[bodyField] !== undefined && markers.some((field) => field in message),
  );
}
