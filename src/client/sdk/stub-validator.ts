import { createRequestError, type RequestContext } from "../request-error.js";
import type { SdkOutput } from "./convert.js";

/** The other actions have no result, or one with defaults for all fields, as `GetQueueAttributes` has. */
const ACTION_WITH_RESULT = /Batch$|^(List|Receive|Create|GetQueueUrl)/;

/** Checks the output of a mocked `send`, which is undefined for a command that has no stub. */
export class StubValidator {
  #hasReceiveStub = false;

  validate(context: RequestContext, output: SdkOutput | undefined): void {
    const { action } = context;
    if (action === "ReceiveMessage") {
      this.#hasReceiveStub ||= output !== undefined;
      // The polls after a `resolvesOnce` find an empty queue.
      if (this.#hasReceiveStub) return;
    }
    const isBatch = action.endsWith("Batch");
    const isValid = isBatch ? output?.Successful || output?.Failed : output || !ACTION_WITH_RESULT.test(action);
    if (isValid) return;
    const sentences = [
      output
        ? `The stub for ${action}Command lists no entry`
        : `The mock of sdkClient has no stub for ${action}Command`,
    ];
    if (isBatch) sentences.push("It is used even for one message, and must list each entry's Id under Successful");
    throw createRequestError(context, sentences.join(". "), { code: "MissingStub" });
  }
}
