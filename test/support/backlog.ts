// Fills a queue of the local server without requests. Sending a backlog can cost more than the test that consumes it.
import { hash, randomUUID } from "node:crypto";
import { Account } from "../../src/local/store/account.js";

/** The account of each server, by its ledger. */
const accounts = new WeakMap();

const { addQueue } = Account.prototype;
Account.prototype.addQueue = function (...args) {
  accounts.set(this.ledger.entries, this);
  return addQueue.apply(this, args);
};

/** Has the effect of sending each of the text `bodies` in order, in the group that `getGroupId(body)` returns. */
export function enqueueBacklog(local, queueName, bodies, getGroupId) {
  const queue = accounts.get(local.ledger).getQueue(queueName);
  queue.processDueEvents();
  let bodyMd5 = "";
  for (const [index, body] of bodies.entries()) {
    if (body !== bodies[index - 1]) bodyMd5 = hash("md5", body);
    const deduplicationId = queue.isFifo ? randomUUID() : undefined;
    const payload = { body, bodyMd5, attributes: [], groupId: getGroupId?.(body), deduplicationId };
    queue.send(payload, queue.settings.delaySeconds);
  }
  queue.processDueEvents();
}
