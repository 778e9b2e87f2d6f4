import { randomBytes } from "node:crypto";
import { ServiceError, truncateValue } from "../service-error.js";

/** Encodes and decodes one queue's receipt handles. A handle contains the message's serial, so none is stored. */
export class ReceiptCodec {
  // Like SQS's, these handles contain "+", "/" and "=", to expose encoding bugs in clients.
  prefix = `AQEB${randomBytes(6).toString("hex")}+`;

  encode(serial: number, receiveCount: number): string {
    return `${this.prefix}${serial}/${receiveCount}=`;
  }

  decode(receipt: string): { serial: number; receiveCount: number } {
    const match = /^(\w+\+)(\d+)\/(\d+)=$/.exec(receipt);
    if (match?.[1] !== this.prefix) {
      const message = `The input receipt handle "${truncateValue(receipt)}" is not a valid receipt handle.`;
      throw new ServiceError("ReceiptHandleIsInvalid", message);
    }
    return { serial: Number(match[2]), receiveCount: Number(match[3]) };
  }
}
