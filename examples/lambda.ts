// A Lambda function for a queue of videos. Bundle this file, and name `handler` as the function's handler.
import { lambdaHandler, PermanentError } from "sqs-crew/lambda";
import { z } from "zod";

export const handler = lambdaHandler(
  async ({ body }) => {
    if (!body.input.endsWith(".mov")) throw new PermanentError(`${body.input} is not a video`);
    console.log(`Encoded ${body.input}.`);
  },
  { schema: z.object({ input: z.string() }), concurrency: 4 },
);
