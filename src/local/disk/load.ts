import { hash } from "node:crypto";
import { createReadStream, existsSync } from "node:fs";
import { LineSplitter } from "../../util/line-splitter.js";
import { getErrorMessage } from "../../util/text.js";
import type { Account } from "../store/account.js";
import { type Attribute, NO_ATTRIBUTES } from "../store/message.js";
import type { LocalQueue } from "../store/queue.js";
import { parseSequenceNumber } from "../store/sequence.js";
import { parseObject, Settings } from "../store/settings.js";
import { DataDirError } from "./data-dir-error.js";
import {
  getEpochOffsetMs,
  HEADER,
  type JournalRecord,
  type MessageRecord,
  type MessageState,
  type QueueRecord,
} from "./format.js";

/**
 * Loads the journal at `path`, if it exists, into an empty `account`. Does not modify the file. Each record is applied
 * as it is read, so that loading needs no more memory than the server that wrote it.
 */
export async function loadJournal(path: string, account: Account): Promise<void> {
  if (!existsSync(path)) return;
  const offsetMs = getEpochOffsetMs(account.clock);
  let lineNumber = 0;
  const splitter = new LineSplitter();
  // `splitter.remainder` is ignored: an unterminated last line is an interrupted write, which was never acknowledged.
  for await (const chunk of createReadStream(path, "utf8")) {
    for (const line of splitter.push(chunk)) {
      if (++lineNumber === 1) validateHeader(path, line);
      else {
        try {
          applyLine(account, line, offsetMs);
        } catch (cause) {
          const message = `${path} is corrupt at line ${lineNumber}: ${getErrorMessage(cause)}. Fix or remove those records, or move the file to start with no queues.`;
          throw new DataDirError("Damaged", path, message, { cause });
        }
      }
    }
  }
  // An empty file is invalid: a journal is renamed to `path` only after its header has been written.
  if (lineNumber === 0) validateHeader(path, "");
  for (const queue of account.listQueues()) queue.processDueEvents();
}

function validateHeader(path: string, line: string): void {
  const { format, version } = parseObject(line) ?? {};
  if (format === HEADER.format && version === HEADER.version) return;
  const problem =
    format === HEADER.format
      ? `has format version ${version}, but this release supports version ${HEADER.version}. Upgrade sqs-crew`
      : "is not an sqs-crew journal. Move the file, or use another data directory";
  throw new DataDirError("UnknownFormat", path, `${path} ${problem}.`);
}

function applyLine(account: Account, line: string, offsetMs: number): void {
  const records = parseObject(line);
  if (!Array.isArray(records)) throw new Error("the line is not a JSON array");
  for (const record of records) applyRecord(account, record, offsetMs);
}

function applyRecord(account: Account, record: JournalRecord, offsetMs: number): void {
  if (record.type === "queue") {
    restoreQueue(account, record);
    return;
  }
  const queue = account.findQueue(record.queue);
  if (!queue) throw new Error(`no earlier record creates queue ${record.queue}`);
  const { messages, recentSends } = queue;
  switch (record.type) {
    case "message":
      restoreMessage(queue, record, offsetMs);
      break;
    case "state":
      restoreState(queue, record, offsetMs);
      break;
    case "removed": {
      const message = messages.find(record.serial);
      if (message) messages.remove(message);
      break;
    }
    case "deduplication": {
      const { key, id, sequenceNumber, until } = record;
      if (!recentSends.get(key)) recentSends.add(key, { id, sequenceNumber }, until - offsetMs);
      break;
    }
    case "cleared":
      for (const message of messages.values()) messages.remove(message);
      recentSends.clear();
      break;
    case "deleted":
      account.removeQueue(queue);
      break;
    default:
      throw new Error(`unknown record type ${(record as JournalRecord).type}`);
  }
}

function restoreQueue(account: Account, record: QueueRecord): void {
  const attributes = new Map(Object.entries(record.attributes as Record<string, string>));
  const settings = Settings.createDefault(attributes.has("FifoQueue")).with(attributes);
  const queue = account.findQueue(record.queue) ?? account.addQueue(record.queue, settings);
  queue.settings = settings;
  queue.tags = new Map(Object.entries(record.tags));
  queue.createdEpochMs = record.createdAt;
  queue.modifiedEpochMs = record.modifiedAt;
  queue.receipts.prefix = record.receiptPrefix;
  queue.messages.lastSerial = record.lastSerial;
  queue.lastSequence = record.lastSequence;
  queue.moveTasks = record.moveTasks;
}

function restoreMessage(queue: LocalQueue, record: MessageRecord, offsetMs: number): void {
  const content = {
    id: record.id,
    body: record.body,
    bodyMd5: hash("md5", record.body),
    attributes: record.attributes.length === 0 ? NO_ATTRIBUTES : record.attributes.map(toAttribute),
    traceHeader: record.traceHeader,
    groupId: record.groupId,
    deduplicationId: record.deduplicationId,
    sentEpochMs: record.sentAt,
    sequenceNumber: record.sequenceNumber,
    deadLetterSource: record.deadLetterSource,
  };
  if (queue.messages.find(record.serial)) return;
  queue.messages.add(content, record.retainedFrom - offsetMs, record.serial).isDuplicate = record.isDuplicate ?? false;
  queue.messages.lastSerial = Math.max(queue.messages.lastSerial, record.serial);
  queue.lastSequence = Math.max(queue.lastSequence, parseSequenceNumber(record.sequenceNumber));
  restoreState(queue, record, offsetMs);
}

function restoreState(queue: LocalQueue, record: MessageState, offsetMs: number): void {
  const message = queue.messages.find(record.serial);
  if (!message) return;
  message.receiveCount = record.receiveCount;
  message.firstReceivedEpochMs = record.firstReceivedAt;
  message.receivedAtMs = record.receivedAt === undefined ? undefined : record.receivedAt - offsetMs;
  if (record.state !== "visible")
    queue.messages.makeInvisible(message, record.state, (record.hiddenUntil ?? 0) - offsetMs);
}

function toAttribute({ name, dataType, ...encoded }: MessageRecord["attributes"][number]): Attribute {
  return { name, dataType, value: "text" in encoded ? encoded.text : Buffer.from(encoded.base64, "base64") };
}
