import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { inspect } from "node:util";
import { runInNewContext } from "node:vm";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { decodeAttribute, FORBIDDEN_CHARACTER } from "../../src/message/attributes.js";
import { parseBody, serializeBody } from "../../src/message/body.js";
import { createTestEnvironment, getBodies, waitForEvent } from "../support/test-environment.js";

const PROPERTY_OPTIONS = { seed: 12, numRuns: 500 };
const MIB = 1_048_576;
const getRejection = (promise) => promise.then(expect.unreachable, (error) => error);

class Account {
  #owner = "private";
  get owner() {
    return this.#owner;
  }
}

class Point {
  x = 1;
}

async function createJsonQueue(options) {
  const environment = await createTestEnvironment();
  const queue = await environment.sqs.createQueue("jobs", options);
  return { ...environment, queue, textQueue: environment.sqs.queue("jobs", { format: "text" }) };
}

describe("a value that JSON would empty or replace", () => {
  const UNSERIALIZABLE = [
    ["an instance of Set", new Set(["private"])],
    ["an instance of Map", new Map([["private", 1]])],
    ["an instance of Readable", Readable.from(["private"])],
    ["an instance of Map", Object.assign(new Map([["private", 1]]), { limit: 5 })],
    ["an instance of RegExp", /private/],
    ["an instance of Error", new Error("private")],
    ["an instance of TypeError", Object.assign(new TypeError("private"), { code: "E" })],
    ["an instance of Promise", Promise.resolve("private")],
    ["an instance of Account", new Account()],
    ["an instance of URLSearchParams", new URLSearchParams("private=1")],
    ["an instance of Buffer", Buffer.from("private")],
    ["an instance of Uint8Array", Uint8Array.of(1)],
    ["an instance of ArrayBuffer", new ArrayBuffer(1)],
    ["an instance of Set", { toJSON: () => new Set(["private"]) }],
    ["an instance of", ["private"].values()],
    ["an instance of", Object.create({ inherited: "private" })],
    ["NaN", Number.NaN],
    ["NaN", Object(Number.NaN)],
    ["Infinity", 1 / 0],
    ["-Infinity", -1 / 0],
    ["a bigint", 1n],
    ["an invalid date", new Date("private")],
    ["an invalid date", { toJSON: () => null, valueOf: () => Number.NaN }],
  ];
  const UNSERIALIZABLE_IN_ARRAYS = [
    ["undefined", undefined],
    ["a function", () => "private"],
    ["a symbol", Symbol("private")],
    ["undefined", { toJSON() {} }],
  ];

  test("fails individually, with its path and none of the body's values in the error", async () => {
    const { queue, getLedgerEntries } = await createJsonQueue();
    const cases = [
      ...UNSERIALIZABLE.map(([kind, value]) => [`body.a[1]["b c"] is ${kind}`, { a: ["private", { "b c": value }] }]),
      ...UNSERIALIZABLE_IN_ARRAYS.map(([kind, value]) => [`body.a[1] is ${kind}`, { a: ["private", value] }]),
      ["body is an instance of Set", new Set([1])],
      ["body[0] is undefined", new Array(1)],
      ["body.x is NaN", Object.assign(new Point(), { x: Number.NaN })],
    ];
    const { failed } = await getRejection(queue.sendAll([...cases.map(([, body]) => body), "good"]));
    const errors = failed.map(({ error }) => error);
    expect(errors).toMatchObject(
      cases.map(([expectedMessage]) => ({ code: "InvalidMessage", message: expect.stringContaining(expectedMessage) })),
    );
    expect(inspect(errors, { depth: 5 })).not.toContain("private");
    expect(getBodies(getLedgerEntries("sent"))).toEqual(['"good"']);
  });

  test("is detected at any depth among serializable values", async () => {
    const steps = fc.array(fc.tuple(fc.boolean(), fc.array(fc.jsonValue({ maxDepth: 2 }), { maxLength: 3 })));
    const property = fc.property(fc.constantFrom(...UNSERIALIZABLE), steps, ([kind, value], steps) => {
      let [body, path] = [value, ""];
      for (const [isArray, siblings] of steps) {
        body = isArray ? [...siblings, body, null] : { ...siblings, inner: body, last: {} };
        path = (isArray ? `[${siblings.length}]` : ".inner") + path;
      }
      expect(() => serializeBody(body, "json")).toThrow(`: body${path} is ${kind}`);
    });
    await fc.assert(property, PROPERTY_OPTIONS);
  });

  test("is rejected when beforeSend adds it", async () => {
    const { queue } = await createJsonQueue({ beforeSend: (draft) => Object.assign(draft.body, { ratio: 0 / 0 }) });
    await expect(queue.send({})).rejects.toThrow("body.ratio is NaN");
  });
});

describe("a serializable value", () => {
  test.each([
    [{ at: new Date(0), gone: undefined, method() {} }, '{"at":"1970-01-01T00:00:00.000Z"}'],
    [[null, {}, [], "null {}", Object.create(null), { gone: undefined }], '[null,{},[],"null {}",{},{}]'],
    [[new Point(), new URL("s3://a/b"), Object(1), Object("a")], '[{"x":1},"s3://a/b",1,"a"]'],
    [[{ toJSON: () => null }, Object.assign(new Set(), { toJSON: () => [1] })], "[null,[1]]"],
    [{ constructor: null, toJSON: 1 }, '{"constructor":null,"toJSON":1}'],
    [runInNewContext("({ a: {}, b: [] })"), '{"a":{},"b":[]}'],
  ])("is serialized as by JSON.stringify: %#", (body, text) => {
    expect(serializeBody(body, "json")).toBe(text);
  });

  test("is never rejected", async () => {
    const property = fc.property(fc.jsonValue(), (body) => serializeBody(body, "json") === JSON.stringify(body));
    await fc.assert(property, PROPERTY_OPTIONS);
  });

  test("may contain any character", async () => {
    const unit = fc.constantFrom("\uFFFE", "\uFFFF", "\uFFFD", "\uD800", "\uDC00", "\0", "\\", '"', "u");
    const property = fc.property(fc.string({ unit }), (text) => {
      const serialized = serializeBody({ [text]: text }, "json");
      expect(serialized).not.toMatch(FORBIDDEN_CHARACTER);
      expect(JSON.parse(serialized)).toEqual({ [text]: text });
    });
    await fc.assert(property, PROPERTY_OPTIONS);

    const { queue, textQueue } = await createJsonQueue();
    await queue.send("\uFFFE\\\uFFFF");
    expect(getBodies(await queue.receive())).toEqual(["\uFFFE\\\uFFFF"]);
    await expect(textQueue.send("a\uFFFF")).rejects.toThrow("contains U+FFFF at index 1");
  });
});

describe("inputs of an invalid type", () => {
  test.each([
    ["no hook", {}],
    ["a hook", { beforeSend() {} }],
  ])("with %s, attributes that are not a plain object are rejected", async (_, options) => {
    const { queue, getLedgerEntries } = await createJsonQueue(options);
    const pairs = [["tenant", "acme"]];
    for (const attributes of [new Map(pairs), new Headers(pairs), Promise.resolve({}), ["acme"], "acme"]) {
      await expect(queue.send(1, { attributes })).rejects.toMatchObject({
        code: "InvalidMessage",
        message: expect.stringContaining(
          `must be a plain object of names and values, got ${attributes.constructor.name}`,
        ),
      });
    }
    expect(getLedgerEntries("sent")).toEqual([]);
  });

  const LINES = Buffer.from("a\nb\n");
  const createByteStream = () => Readable.from([LINES], { objectMode: false });

  test.each([
    ["a buffer", () => LINES],
    ["a byte stream", createByteStream],
    ["a byte stream that decodes its chunks", () => createByteStream().setEncoding("utf8")],
    ["a web stream", () => new Blob([LINES]).stream()],
    ["a stream of buffers as objects", () => Readable.from([LINES])],
  ])("sendAll rejects %s without sending", async (_, createInput) => {
    const { queue, textQueue, getLedgerEntries } = await createJsonQueue();
    for (const target of [queue, textQueue]) {
      await expect(target.sendAll(createInput())).rejects.toMatchObject({ sent: 0, cause: { code: "InvalidMessage" } });
    }
    expect(getLedgerEntries("sent")).toEqual([]);
  });

  test("sendAll accepts an object stream and a readline interface", async () => {
    const { queue, getLedgerEntries } = await createJsonQueue();
    await queue.sendAll(Readable.from([{ id: 1 }]));
    await queue.sendAll(createInterface(createByteStream()));
    expect(getBodies(getLedgerEntries("sent"))).toEqual(['{"id":1}', '"a"', '"b"']);
  });
});

describe("large integers", () => {
  const anyInteger = fc.oneof(
    fc.bigInt(-(2n ** 70n), 2n ** 70n),
    fc.bigInt(10n ** 15n, 10n ** 17n),
    fc.bigInt(-3n, 3n).chain((offset) => fc.constantFrom(2n ** 53n + offset, offset - 2n ** 53n)),
  );
  const getDecodedValue = (integer) =>
    -(2n ** 53n) < integer && integer < 2n ** 53n ? Number(integer) : String(integer);

  test("a handler receives a 64-bit ID without loss of precision", async () => {
    const { queue, textQueue, startTestWorker } = await createJsonQueue();
    const attributes = { id: 10n ** 16n, small: 2n ** 53n - 1n };
    await textQueue.send('{"id": 9007199254740993, "count": 9007199254740991}', { attributes });
    const { job } = await waitForEvent(
      startTestWorker(queue, () => {}),
      "succeeded",
    );
    expect(job.body).toEqual({ id: "9007199254740993", count: 9007199254740991 });
    expect(job.attributes).toEqual({ id: "10000000000000000", small: 9007199254740991 });
  });

  test("only unsafe integers become strings, in any JSON context", async () => {
    // Each arbitrary generates a JSON text and its expected decoded value.
    const unit = fc.constantFrom('"', "\\", "\n", ":", ",", " ", "-", "12345678901234567890");
    const string = fc.string({ unit });
    const forms = ["%.5", "0.%", "-0.%", "%e0", "%E-3", "1e-%", "0e+%", "0E%"];
    const fraction = fc.constantFrom(...forms).map((form) => form.replace("%", "12345678901234567890"));
    const space = fc.constantFrom("", " ", "\r\n\t");
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        anyInteger.map((integer) => [String(integer), getDecodedValue(integer)]),
        string.map((text) => [JSON.stringify(text), text]),
        fraction.map((text) => [text, Number(text)]),
        fc
          .tuple(tie("value"), space, tie("value"))
          .map(([a, whitespace, b]) => [`[${a[0]},${whitespace}${b[0]}]`, [a[1], b[1]]]),
        fc
          .tuple(string, space, tie("value"))
          .map(([key, whitespace, [text, inner]]) => [
            `{${JSON.stringify(key)}:${whitespace}${text}${whitespace}}`,
            { [key]: inner },
          ]),
      ),
    }));
    const property = fc.property(value, ([text, expected]) => {
      expect(parseBody(text, "json")).toEqual(expected);
      expect(parseBody(`[${text},9007199254740993]`, "json")).toEqual([expected, "9007199254740993"]);
    });
    await fc.assert(property, PROPERTY_OPTIONS);
  });

  test.each(["{12345678901234567890:1}", "[012345678901234567890]", "[12345678901234567890"])(
    "%s is still not JSON",
    (text) => {
      expect(() => parseBody(text, "json")).toThrow("the body is not JSON");
    },
  );

  test("parses bodies of maximum length and nesting depth", () => {
    const [digits, depth] = ["7".repeat(MIB), MIB / 2];
    expect(parseBody(digits, "json")).toBe(digits);
    expect(parseBody(`${digits}.5`, "json")).toBe(1 / 0);
    let inner = parseBody(`${"[".repeat(depth)}9007199254740993${"]".repeat(depth)}`, "json");
    while (Array.isArray(inner)) [inner] = inner;
    expect(inner).toBe("9007199254740993");
  });

  test("the sender's schema validates the same value as the worker's", async () => {
    const { sqs, queue } = await createJsonQueue({ schema: z.object({ id: z.coerce.bigint() }) });
    const strictQueue = sqs.queue("jobs", { schema: z.object({ id: z.number() }) });
    await expect(strictQueue.send({ id: 2 ** 60 })).rejects.toThrow(
      "id: Invalid input: expected number, received string",
    );
    await queue.send({ id: 10 ** 18 });
    expect(getBodies(await queue.receive({ max: 10 }))).toEqual([{ id: 10n ** 18n }]);
  });

  test("a number attribute's decoded type depends only on its magnitude", async () => {
    const decodeNumber = (StringValue) => decodeAttribute({ DataType: "Number", StringValue });
    await fc.assert(
      fc.property(anyInteger, (integer) => decodeNumber(String(integer)) === getDecodedValue(integer)),
      PROPERTY_OPTIONS,
    );
    expect(["1e21", "-1.5", "0.12345678901234567890"].map(decodeNumber)).toEqual([
      "1e21",
      -1.5,
      "0.12345678901234567890",
    ]);
  });
});

test("a schema's input is sent, and its output is received", async () => {
  const schema = z.object({ tags: z.string().transform((text) => text.split(",")), height: z.number().default(720) });
  const { queue } = await createJsonQueue({ schema });
  await queue.send({ tags: "a,b" });
  expect(await queue.receive()).toMatchObject([{ text: '{"tags":"a,b"}', body: { tags: ["a", "b"], height: 720 } }]);
});
