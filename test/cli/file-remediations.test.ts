import { describe, expect, test } from "vitest";
import { readError, readTexts } from "./job-file-support.js";

const WORD_AMONG_IDS = "Harbour,q7Lm2xT9bVc\nMissing take,stillpending\nMarket,W4nE8rY1uKd\n";
const MARKER_THEN_ROWS = "Manifest-2.0\nhttps://a/1.mov\t10\nhttps://a/2.mov\t20\n";

// Each case lists all flags that the error must offer, in order, with the job count that each produces.
// `headerLine` replaces the placeholder N.
const FILES = [
  ["ids.csv", "aBcDeFg0_1Q\n7s5hJkLM06w\n", { "--columns A": 2, "--header-line N": 1, "--format lines": 2 }],
  ["manifest.csv", "media,a.mp4\nmedia,b.mp4\n", { "--columns A,B": 2, "--header-line N": 1 }],
  ["word-among-ids.csv", WORD_AMONG_IDS, { "--columns A,B": 3, "--header-line N": 2 }],
  ["word-above-ids.csv", "Old clip,pending\nNew clip,k3Vb9xQ2mTa\n", { "--columns A,B": 2, "--header-line N": 1 }],
  ["empty-cell.csv", "a.mp4,\nb.mp4,720\n", { "--columns A,B": 2, "--header-line N": 0 }, 2],
  ["marker.tsv", MARKER_THEN_ROWS, { "--columns A,B --header-line 1": 2, "--header-line N": 1 }, 2],
  ["title.csv", "Videos\n1;a.mp4\n2;b.mp4\n", { "--columns A,B --header-line 1": 2, "--header-line N": 1 }, 2],
  [
    "two-titles.csv",
    `Videos\n\nMarch\n${Array.from({ length: 10 }, (_, index) => `${index},a.mp4\n`).join("")}`,
    { "--columns A,B --header-line 3": 10, "--header-line N": 9 },
    4,
  ],
  ["short-header.csv", "file,\nintro,draft\nclip1,final\n", { "--columns A,B --header-line 1": 2 }],
  ["withdrawn.csv", "id,url\n1,a.mp4\n# 2,b.mp4\n", { "--header-line 1": 2, "--comment '#'": 1 }],
  ["joined.csv", "id,n\n1,2\n\uFEFFid,n\n3,4\n", { "--header-line 1": 3 }],
  ["ragged.csv", "id,url\n1,a.mp4\n2\n", {}],
  ["tabs.txt", "id\turl\r\n1\ta.mp4\r\n", { "--format tsv": 1, "--format lines": 2 }],
  ["list.txt", "url\nhttp://a/1\n", { "--format csv": 1, "--format lines": 2 }],
  ["links.txt", "Link\nhttp://a/1\n", { "--format csv": 1, "--format lines": 2 }],
  ["sources.txt", "Quelle\nhttp://a/1\nhttp://a/2\n", { "--format csv": 2, "--format lines": 3 }],
  ["numbers.txt", "Order\n1001\n1002\n", { "--format csv --header-line N": 2, "--format lines": 3 }],
  [
    "versions.csv",
    "latest\n1.2\n1.3\n",
    { "--header-line 1": 2, "--columns A --header-line 0": 3, "--format lines": 3 },
  ],
  ["totals.csv", "name,note\nTotal,\n", { "--header-line 1": 1 }],
  ["units.csv", "id,size\n,MB\n1,5\n", { "--header-line 1": 2 }],
  ["array.txt", '[{"a":1},{"a":2}]', { "--format json": 2, "--format lines": 1 }],
  ["urls.txt", "# Monday\nhttp://a/1\n# http://a/2\n", { "--format lines": 3, "--comment '#'": 1 }],
  ["bracketed-words", "[4K] a.mov\n[SD] b.mov\n", { "--format lines": 2 }],
  ["bracketed-years", "\n[2024] a.mov\n[2025] b.mov\n", { "--format lines": 2 }],
  ["braced-ids", "{3F2A}.mov\n{AB12}.mov\n", { "--format lines": 2 }],
  ["trailing-comma", '[{"a":1},]', {}],
  ["fenced.jsonl", '```json\n{"a":1}\n```\n', {}],
  ["array.jsonl", '[\n{"a":1}\n]\n', { "--format json": 1 }],
  ["batch.json", '[{"Id":"a","MessageBody":"1"},\n{"Id":"b","MessageBody":"2"}]', { "--format json": 2 }],
  ["received.json", '{"Messages":[{"ReceiptHandle":"r","Body":"1"}]}', { "--format json": 1 }],
  ["shoryuken.jsonl", '{"message_id":"m","receipt_handle":"r","body":"1"}\n', { "--format jsonl": 1 }],
];

function toOptions(flags, headerLine) {
  const values = Object.fromEntries(flags.matchAll(/--(\S+) '?([^' ]+)/g).map(([, name, value]) => [name, value]));
  const line = values["header-line"] === "N" ? headerLine : values["header-line"];
  return { ...values, columns: values.columns?.split(","), headerLine: line && Number(line) };
}

describe("an input error", () => {
  test.for(FILES)("on %s offers flags that resolve it", async ([name, content, expected, headerLine = 1]) => {
    const error = await readError(name, content);
    expect(error).not.toBe("accepted");

    const outcomes = [];
    for (const flags of error.match(/--\S+ [^\s.]+( --\S+ [^\s.]+)*/g) ?? [])
      outcomes.push([flags, (await readTexts(name, content, toOptions(flags, headerLine))).length]);
    expect(outcomes).toEqual(Object.entries(expected));
  });

  test("about the header shows the first row", async () => {
    expect(await readError("a.csv", WORD_AMONG_IDS)).toMatch(/^1: the first row, "Harbour, q7Lm2xT9bVc", is not/);
  });

  test.for([
    ["# Made today\n# a=2, b=2, c=3\n# ID, start\n-aBc, 0.5\n-jKl, 2.5\n", /--header-line N/, { headerLine: 3 }, 2],
    ["id,b;name\n1,2;3\n", /could be "," or ";".*--delimiter/, { delimiter: "," }, 1],
    ["id,b;name\n1,2;3\n", /could be "," or ";".*--delimiter/, { delimiter: ";" }, 1],
  ])("on %j names the flag whose value the user chooses", async ([content, expectedError, options, jobCount]) => {
    expect(await readError("a.csv", content)).toMatch(expectedError);
    expect(await readTexts("a.csv", content, options)).toHaveLength(jobCount);
  });

  test("on a table with no extension offers each format", async () => {
    const content = "id,url\n1,a.mp4\n";
    expect(await readError("jobs", content)).toMatch(/--format csv.*--format lines.*--format jsonl/);
    expect(await readTexts("jobs", content, { format: "csv" })).toHaveLength(1);
    expect(await readTexts("jobs", content, { format: "lines" })).toHaveLength(2);
  });

  test("on several indented JSON values says to put each on one line", async () => {
    const content = '{\n"a":1\n}\n{\n"a":2\n}\n';
    expect(await readError("a.jsonl", content)).toMatch(/^1: .*Each line must be one complete JSON value/);
    expect(await readError("a.json", content)).toMatch(/^4: .*jq -c/);
  });
});
