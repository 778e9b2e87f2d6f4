import * as fc from "fast-check";
import { describe, expect } from "vitest";
import { readEntries, readError, readTexts, splitBuffer } from "./job-file-support.js";
import { test } from "./support.js";

const LISTING = '{\n"Prefix": "in/",\n"Contents": [\n{"Size": 12345678901234567890},\n"b ],"\n],\n"Next": null\n}\n';
const OPTIONS = { itemsField: "Contents" };

describe("--items-field", () => {
  test("is named in the summary of an object that contains an array", async ({ open }) => {
    const { sqs, run } = await open();
    await sqs.createQueue("videos");
    expect((await run("send videos", { input: LISTING })).stdout).toBe(
      'Sent 1 job to videos, read as one JSON object. To send each element of "Contents" as a job, add --items-field with that name.\n',
    );
  });

  test("sends each element of the field", async ({ open }) => {
    const { sqs, run, bodies } = await open();
    await sqs.createQueue("videos");
    const { stdout } = await run("send videos --items-field Contents", { input: LISTING });
    expect(stdout).toBe("Sent 2 jobs to videos, read as JSON.\n");
    expect(bodies("sent")).toEqual(['{"Size": 12345678901234567890}', '"b ],"']);
  });

  test("reports the line of each element", async () => {
    expect((await readEntries("a.json", LISTING, OPTIONS)).map(({ line }) => line)).toEqual([4, 5]);
  });

  test.for([undefined, "jsonl"])("reads every page of a listing, with --format %s", async (format) => {
    const pages = '{"Contents":[1,2]}\n{"Contents":[]}\n{"Contents":[3]}\n';
    expect(await readTexts("a.jsonl", pages, { ...OPTIONS, format })).toEqual(["1", "2", "3"]);
  });

  test("reads only the named field of any object, regardless of chunk boundaries", async () => {
    const fields = fc.dictionary(fc.string(), fc.jsonValue());
    const inputs = [fields, fc.array(fc.jsonValue()), fields, fc.integer({ min: 1, max: 9 })];
    const property = fc.property(...inputs, async (before, items, after, chunkBytes) => {
      const text = JSON.stringify({ ...before, nested: { Contents: [0] }, Contents: items, ...after });
      // The padding fills the head, which is read as one chunk.
      const chunks = [Buffer.alloc(65_536, " "), ...splitBuffer(Buffer.from(text), chunkBytes)];
      expect(await readTexts("a.json", chunks, OPTIONS)).toEqual(items.map((item) => JSON.stringify(item)));
    });
    await fc.assert(property, { seed: 1, numRuns: 50 });
  });

  test("reads a nested field by its path", async () => {
    const page = '{"items":[0],"meta":{},"data":{"a":{"items":[0]},"items":[1,{"b":[2]}],"n":2},"next":{"c":null}}';
    expect(await readTexts("a.json", page + page, { itemsField: "data.items" })).toEqual([
      "1",
      '{"b":[2]}',
      "1",
      '{"b":[2]}',
    ]);
  });

  test("names a nested array of an object that is one job", async () => {
    const paths = [];
    await readTexts("a.json", '{"data":{"items":[1],"none":[]}}', { onArrayFields: (names) => paths.push(...names) });
    expect(paths).toEqual(["data.items"]);
  });

  test("reads an object whose arrays exceed the job size limit", async () => {
    const array = JSON.stringify(Array(50_000).fill("a.mov"));
    const chunks = splitBuffer(Buffer.from(`{"Other":${array},"Contents":${array}}`), 10_000);
    expect(await readTexts("a.json", chunks, { ...OPTIONS, maxJobBytes: 100 })).toHaveLength(50_000);
  });

  test.for([50, 10])("is named if an object exceeds the job size limit of %i bytes", async (maxJobBytes) => {
    expect(await readError("a.json", LISTING, { maxJobBytes })).toMatch(/^1: the value is longer.*add --items-field/);
  });

  test.for([
    ['{"contents":[1],"b":[2]}', /^1: the object has no array in "Contents", but in "contents" and "b"$/],
    ['{"Contents":{"a":[1]}}', /^1: the object has no array in "Contents", but in "Contents.a"$/],
    ['{"Contents":[1]}\n{}', /^2: the object has no array/],
    ['{"Contents":[1],"a":{"b":1,}}', /^1: invalid JSON \(value expected/],
    ['{"Contents":[1],"a":{}', /^1: invalid JSON \(unterminated object/],
    ["[1]", /^1: --items-field needs a JSON object/],
    ["id,url\n1,a\n", /^1: --items-field needs a JSON object/],
    ['{"Contents":[1,\n2', /^2: invalid JSON \(unterminated array/],
    ['{"Contents":[1]', /^1: invalid JSON \(unterminated object/],
    ['{"Contents":[1],}', /^1: invalid JSON \(value expected/],
    ['{"Contents":[1] "a":1}', /^1: invalid JSON \(',' or '}' expected/],
    ['{"a":1\n"Contents":[1]}', /^2: invalid JSON/],
    ['{"Contents":[1],\n"a":NaN}', /^2: invalid JSON/],
    ['{"Contents":[1],\n"a":[1 2]}', /^2: invalid JSON/],
    ['{"Contents":[{"ReceiptHandle":"r","Body":"1"}]}', /^1: the value is output of SQS's ReceiveMessage/],
  ])("rejects %j", async ([content, expectedError]) => {
    expect(await readError("a.json", content, OPTIONS)).toMatch(expectedError);
  });

  test.for([{ format: "csv" }, { format: "lines" }, { comment: "#" }])("cannot be used with %j", async (options) => {
    expect(await readError("a", LISTING, { ...OPTIONS, ...options })).toMatch(/cannot be used/);
  });
});
