import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { QueueClient } from "../client/queue-client.js";
import { createOptionError, validateEnum } from "../util/options.js";
import type { BodyFormat } from "./body.js";
import { Decoder } from "./decode.js";
import { Encoder, type SendHooks } from "./encode.js";
import { ENVELOPE_KINDS, type EnvelopeKind } from "./envelope.js";
import type { LargeBodies } from "./large-bodies.js";
import { type CodecOptions, Schema } from "./schema.js";

/** How a queue's bodies are encoded and decoded. */
export interface BodyOptions<Out, In = Out> {
  /** Default "json". With "text", bodies are strings and are sent unchanged. */
  format?: BodyFormat;
  /** Any Standard Schema. It validates each body on send, and validates and converts it on receive. */
  schema?: StandardSchemaV1<In, Out>;
  /** The AWS service whose events the queue receives. The body is the event's payload, and `send` is not supported. */
  envelope?: EnvelopeKind | undefined;
  /** Stores oversized bodies in S3: see `s3Bodies`. With false, an S3 pointer is decoded as an ordinary body. */
  largeBodies?: LargeBodies | false | undefined;
}

/** The validated body options of one queue, with the encoder and decoder that apply them. */
export class MessageCodec<Out = unknown, In = Out> {
  readonly format: BodyFormat;
  readonly envelope: EnvelopeKind | undefined;
  readonly largeBodies: LargeBodies | undefined;
  readonly encoder: Encoder<In>;
  readonly decoder: Decoder<Out>;

  constructor(queueClient: QueueClient, options: BodyOptions<Out, In> & SendHooks<In>) {
    const { format = "json", schema, envelope, largeBodies } = options;
    const { clock, checksums } = queueClient.client;
    this.format = validateEnum("format", format, ["json", "text"]);
    this.envelope = envelope === undefined ? undefined : validateEnum("envelope", envelope, ENVELOPE_KINDS);
    if (largeBodies && typeof largeBodies.download !== "function") {
      const rule = 'must be made by s3Bodies, from "sqs-crew/s3"';
      throw createOptionError({ option: "largeBodies", rule }, TypeError);
    }
    this.largeBodies = largeBodies || undefined;
    // Each direction has its own `Schema`, so validations that hang in one do not block the other.
    const createOptions = (): CodecOptions<Out> => {
      return { format, envelope, largeBodies, schema: schema && new Schema(schema, clock) };
    };
    const getQueueUrl = (): string | undefined => queueClient.knownUrl;
    this.encoder = new Encoder(queueClient, createOptions(), options);
    this.decoder = new Decoder(queueClient.name, createOptions(), checksums, getQueueUrl);
  }
}
