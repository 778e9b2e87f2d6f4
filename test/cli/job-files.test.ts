import { Readable } from "node:stream";
import { gzipSync } from "node:zlib";
import * as fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { decodeText } from "../../src/cli/jobs/decode.js";
import { getFieldText } from "../../src/cli/jobs/json.js";
import { readLineBatches } from "../../src/cli/jobs/lines.js";
import { readJobFile } from "../../src/cli/jobs/read.js";
import { readEntries, readError, readTexts, splitBuffer } from "./job-file-support.js";

describe("a table", () => {
  const CLEAN_CSV = 'id,title\n007,"Intro, part 1"\n008,"Café\n""live"""\n';
  const JOBS = ['{"id":"007","title":"Intro, part 1"}', '{"id":"008","title":"Café\\n\\"live\\""}'];

  test.each([
    ["clean", CLEAN_CSV],
    ["with a byte-order mark", `\uFEFF${CLEAN_CSV}`],
    ["with CRLF", CLEAN_CSV.replaceAll("\n", "\r\n")],
    ["with CR", CLEAN_CSV.replaceAll("\n", "\r")],
    ["with no last line break", CLEAN_CSV.trimEnd()],
    ["with semicolons", 'id;title\n007;Intro, part 1\n008;"Café\n""live"""\n'],
    ["with tabs", 'id\ttitle\n007\tIntro, part 1\n008\t"Café\n""live"""\n'],
    ["with a sep= line", 'sep=;\nid;title\n007;Intro, part 1\n008;"Café\n""live"""\n'],
    ["with empty rows", `\n,\n${CLEAN_CSV.replace("008", "\n  \n,\n008")},\n\n`],
    ["with spaces around values", 'id , title \n007, "Intro, part 1"\n 008 , "Café\n""live""" \n'],
    ["with an empty last column", 'id,title,\n007,"Intro, part 1",\n008,"Café\n""live""",\n'],
    ["under a title", `Videos of 2024\n${CLEAN_CSV}`],
    ["under a title that a spreadsheet padded", `Videos,\n,\n${CLEAN_CSV}`],
  ])("%s yields the same jobs", async (_, content) => {
    expect(await readTexts("JOBS.CSV", content)).toEqual(JOBS);
  });

  test.each([
    ["one column", "a.csv", "url\nhttp://a/1\nhttp://a/2\n", {}, ['{"url":"http://a/1"}', '{"url":"http://a/2"}']],
    ["one column, confirmed", "a.csv", "name\nann;lee\n", { headerLine: 1 }, ['{"name":"ann;lee"}']],
    ["__proto__", "a.csv", "__proto__,id\nx,1\n", {}, ['{"__proto__":"x","id":"1"}']],
    ["numbers as names", "a.csv", "id,2024,2023\na,1,2\n", { headerLine: 1 }, ['{"id":"a","2024":"1","2023":"2"}']],
    [
      "a header on line 2",
      "a.csv",
      "By,me\nfirst,last\nann,lee\n",
      { headerLine: 2 },
      ['{"first":"ann","last":"lee"}'],
    ],
    ["an explicit delimiter", "a.csv", "a,b;c\n1,2;3\n", { delimiter: ";" }, ['{"a,b":"1,2","c":"3"}']],
    ["decimal commas", "a.csv", "id;size\n1;1,5\n2;2,5\n", {}, ['{"id":"1","size":"1,5"}', '{"id":"2","size":"2,5"}']],
    ["bare quotes in TSV", "a.tsv", 'id\tsize\tnote\n1\t5" disk\t\n', {}, ['{"id":"1","size":"5\\" disk","note":""}']],
    [
      "names that contain dots, slashes and digits",
      "a.csv",
      "file.path,size/mb,address1\nin/a.mp4,5,12 High St\n",
      {},
      ['{"file.path":"in/a.mp4","size/mb":"5","address1":"12 High St"}'],
    ],
    [
      "a tab and a line break in one value",
      "a.tsv",
      'id\tcode\n1\t"a\n\tb"\n',
      { headerLine: 1 },
      ['{"id":"1","code":"a\\n\\tb"}'],
    ],
    ["ids under a name", "a.csv", "video_id\naBc9QqDefgh\n", {}, ['{"video_id":"aBc9QqDefgh"}']],
    ["no header", "a.csv", "media,a.mp4\n", { columns: ["bucket", "key"] }, ['{"bucket":"media","key":"a.mp4"}']],
    ["a header that matches --columns", "a.csv", "A,B\nx,y\n", { columns: ["a", "b"] }, ['{"a":"x","b":"y"}']],
    ["new names", "a.csv", "id,id\n1,2\n", { headerLine: 1, columns: ["a", "b"] }, ['{"a":"1","b":"2"}']],
    ["the row numbers of pandas", "a.csv", ",id\n0,a\n7,b\n", {}, ['{"id":"a"}', '{"id":"b"}']],
    ["an inch mark", "a.csv", 'id,title\n1,The 12" single\n', {}, ['{"id":"1","title":"The 12\\" single"}']],
    ["a semicolon in its only column", "a.csv", "name\nann;lee\nbo\n", {}, ['{"name":"ann;lee"}', '{"name":"bo"}']],
    [
      "a sum by chance",
      "a.csv",
      "id,n\na,1\nb,1\nc,2\n",
      {},
      ['{"id":"a","n":"1"}', '{"id":"b","n":"1"}', '{"id":"c","n":"2"}'],
    ],
    ["a word above numbers", "a.csv", "id,n\na,auto\nb,1\n", {}, ['{"id":"a","n":"auto"}', '{"id":"b","n":"1"}']],
    ["any word above links", "a.csv", "Quelle\nhttp://a/1\n", {}, ['{"Quelle":"http://a/1"}']],
    [
      "comments",
      "a.csv",
      '# a,"b\nid,note\n# 1,x\n2,"a\n# b"\n3,# c\n',
      { comment: "#" },
      ['{"id":"2","note":"a\\n# b"}', '{"id":"3","note":"# c"}'],
    ],
    ["a quoted # first", "a.csv", 'title\n"# One"\n#2\n', {}, ['{"title":"# One"}', '{"title":"#2"}']],
    ["numbered names", "a.csv", "x1,Sepal.Width\n1,2\n", {}, ['{"x1":"1","Sepal.Width":"2"}']],
    ["only a header", "a.csv", "id,title\n", {}, []],
    ["no content", "a.csv", "", {}, []],
  ])("with %s is read", async (_, name, content, options, jobs) => {
    expect(await readTexts(name, content, options)).toEqual(jobs);
  });

  test.each([
    ["id,id\n1,2\n", /^1: two columns are named "id"/],
    [",title\nx,a\n", /^2: column 1 has a value, but no name/],
    ['id,title\n1,"a\nb"\n\n2,b,c\n', /^5: .* has 2 columns, and this row has 3\. Quote values/],
    ["id,title,size\n1,a,1\n2,b\n", /^3: .* has 3 columns, and this row has 2/],
    ['id,title\n1,a\n2,"b\n3,c\n', /^3: unterminated quote/],
    ['"id,title\n1,a\n', /^1: unterminated quote/],
    ['id,title\n1,"5" disk\n', /^2: misplaced quote/],
    ['id,title\n1,"Jaws\n2,TV 40"s\n', /^2: misplaced quote/],
    ["file,\nintro,draft\nclip1,final\nclip2,final\n", /^2: column 2 has a value, but no name/],
    ["Title,My videos\nid,url\n1,a.mp4\n", /^1: .* is not clearly a header/],
    ["aBcDeFg0_1Q\n7s5hJkLM06w\n_05NoPqrsU0\n", /^1: .* is not clearly a header.*--columns.*--format lines/],
    ["aBcDeFgHiJk\n7s5hJkLM06w\n_05NoPqrsU0\n", /^1: .* is not clearly a header/],
    ["Ann,Paris\nLee,Oslo\n", /^1: .* is not clearly a header/],
    ["A-17,Region\n", /^1: .* is not clearly a header/],
    ["City\nRegion\nProvince\n", /^1: .*--columns A/],
    ["ann63\nmary.lee\n", /^1: .* is not clearly a header/],
    ["ann\nmary.jane\n", /^1: .* is not clearly a header/],
    ["1,title\n2,body\n", /^1: .* is not clearly a header/],
    ["Videos, March\nid,title\n1,a\n", /^1: .* is not clearly a header/],
    ["Videos,March\n\nfirst,last\nann,lee\n", /is not clearly a header/],
    ["Exported,2024-01-02\nid,title\n1,a\n", /^1: .* is not clearly a header/],
    ["People\nfirst,last\nann,lee\n", /^1: .* is not clearly a header/],
    ["Videos\nurl\na.mp4\n", /^1: .* is not clearly a header/],
    ["1,a.mp4\n2,b.mp4\n", /^1: .* is not clearly a header/],
    ["in/a.mov,out/a.webm\nin/b.avi,out/b.mp4\n", /^1: .* is not clearly a header/],
    ["C:\\in\\a.mov,high\nC:\\in\\b.avi,low\n", /^1: .* is not clearly a header/],
    ["a.mov,high\nb.mp4,low\nc.MOV,low\n", /^1: .* is not clearly a header/],
    ["ann@example.com,Ann\nlee@example.org,Lee\n", /^1: .* is not clearly a header/],
    ["clip-1,high\nclip-20,low\n", /^1: .* is not clearly a header/],
    [
      "3f2a9c1e-7b4d-4e8a-9c21-0d5e6f7a8b9c,high\nab12cd34-1111-4e8a-9c21-0d5e6f7a8bcd,low\n",
      /^1: .* is not clearly a header/,
    ],
    ['id\ttitle\tsize\n1\t"Jaws\t5\n2\tTV 40"\t6\n', /^2: a quoted value appears to include the next row/],
    ["a.mp4\nb.mp4\n", /is not clearly a header.*--format lines/],
    ["a,b;c\n1,2;3\n", /the delimiter could be "," or ";"/],
    ["id,size2\n1,5\nid,size2\n2,6\n", /^3: the row repeats the header/],
    ["README\na.txt\n", /^1: .* is not clearly a header/],
    ["Makefile,docs\na.txt,src\n", /^1: .* is not clearly a header/],
    ["status\nhealth\nmetrics\n", /^1: "status" can be the column's name or a job/],
    ["notes\na.txt\n", /^1: "notes" can be the column's name or a job/],
    ["id,size\n1,5\nTotal,5\n", /^3: the row appears to contain totals/],
    ["id,size\n1,5\n2,6\n,11\n", /^4: the row appears to contain totals/],
    ["id;size\n1;0,1\n2;0,2\nSumme;0,3\n", /^4: the row appears to contain totals/],
    ["id,size\n,MB\n1,5\n", /^2: the row appears to contain units/],
    ["file,size\nname,MB\na.mov,10\nb.mov,20\n", /^2: the row appears to contain units/],
    ["id,size\n,-\n1,5\n", /^2: the row appears to contain units/],
    ["file,size\n(path),(MB)\na.mp4,5\n", /^2: the row appears to contain units/],
    ["id,size\n1,5\nid,size\n2,6\n", /^3: the row repeats the header/],
  ])("%j is rejected with its cause", async (content, expectedError) => {
    expect(await readError("a.csv", content)).toMatch(expectedError);
  });

  test.each([
    ["id,size\n1,5\nTotal,5\n", [3]],
    ["Video,Title,Views\nTotal,,30\nq7Lm2xT9bVc,Dawn,20\nW4nE8rY1uKd,Dusk,10\n", [2]],
    ["id,title,size\n1,Total Recall,5\n,Subtotal,5\n2,b,1\nTotal: all,,6\n", [3, 5]],
  ])("sends each row of %j that may contain totals, with --header-line and a warning", async (content, lines) => {
    const onWarning = vi.fn();
    expect(await readTexts("a.csv", content, { headerLine: 1, onWarning })).toHaveLength(
      content.split("\n").length - 2,
    );
    expect(onWarning.mock.calls.flat()).toEqual(
      lines.map((line) => `Line ${line} may contain totals, but counts as a job.`),
    );
  });

  test("counts the rows of totals after the first ten", async () => {
    const onWarning = vi.fn();
    await readTexts("a.csv", `id,size\n${"1,5\nTotal,5\n".repeat(25)}`, { headerLine: 1, onWarning });
    expect(onWarning.mock.calls.flat().slice(10)).toEqual(["15 more lines may contain totals."]);
  });

  test.each(["", " ", ",", "2,b"])("does not create a stack trace for each narrow row %j", async (row) => {
    const captureStackTrace = vi.spyOn(Error, "captureStackTrace");
    await readTexts("a.csv", `id,title,\n1,a,\n${`${row}\n`.repeat(1000)}`);
    expect(captureStackTrace.mock.calls.length).toBeLessThan(10);
  });

  test("reports correct line numbers across many chunks", async () => {
    const content = Buffer.from(`id,title\r\n${'1,"é\r\nb"\r\n'.repeat(20_000)}oops\r\n`);
    const chunks = splitBuffer(content, 999);
    expect(await readError("a.csv", chunks)).toMatch(/^40002: /);
  });
});

describe("JSON", () => {
  const LARGE_NUMBER_JSON = '{ "id": 12345678901234567890, "n": 1.10, "s": "\\u00e9 ],\\"" }';

  test.each([
    ["a.jsonl", `\uFEFF${LARGE_NUMBER_JSON}\r\n\r\n  \r\n[1, 2]`],
    ["a.NDJSON", `${LARGE_NUMBER_JSON}\n[1, 2]\n`],
    ["a.json", `${LARGE_NUMBER_JSON}\n[1, 2]\n`],
    ["a.json", `\uFEFF[\r\n  ${LARGE_NUMBER_JSON} ,\r\n  [1, 2]\r\n]\r\n`],
    ["standard input", `${LARGE_NUMBER_JSON}\n[1, 2]\n`],
    ["standard input", `[${LARGE_NUMBER_JSON},[1, 2]]`],
  ])("in %s preserves each value's source text: %j", async (name, content) => {
    expect(await readTexts(name, content)).toEqual([LARGE_NUMBER_JSON, "[1, 2]"]);
  });

  test("yields the elements of any array", async () => {
    const property = fc.property(fc.array(fc.json()), async (texts) => {
      expect(await readTexts("a.json", `[\n${texts.join(" ,\n")}]`, { format: "json" })).toEqual(texts);
    });
    await fc.assert(property, { seed: 1 });
  });

  test("streams the elements of an array, regardless of chunk boundaries", async () => {
    function* generateForever() {
      yield Buffer.from("[");
      const bytes = Buffer.from('"\\"],é",'.repeat(1000));
      while (true) yield* [bytes.subarray(0, 2), bytes.subarray(2, 6), bytes.subarray(6)];
    }
    let count = 0;
    for await (const batch of (await readJobFile("a.json", Readable.from(generateForever()), { maxJobBytes: 2 ** 20 }))
      .entries) {
      expect(batch.filter(({ text }) => text !== '"\\"],é"')).toEqual([]);
      count += batch.length;
      if (count > 50_000) break;
    }
    expect(count).toBeGreaterThan(50_000);
  });

  test.each(["json", "jsonl"])("as %s may nest 1,000 levels and no more", async (format) => {
    const createNestedJson = (depth) => `${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`;
    expect(await readTexts("a", createNestedJson(1000), { format })).toEqual([createNestedJson(1000)]);
    for (const depth of [1001, 100_000]) {
      expect(await readError("a", createNestedJson(depth), { format })).toMatch(
        /^1: the job exceeds the limit of 1000 nested/,
      );
    }
  });

  test("that only has a field named body is a job", async () => {
    expect(await readTexts("a.jsonl", '{"Id":1,"body":"a"}\nnull\n[]\n')).toHaveLength(3);
  });

  test("that is one object over several lines is one job", async () => {
    expect(await readTexts("a.json", '{\n "a": [1, 2]\n}\n')).toEqual(['{\n "a": [1, 2]\n}']);
  });

  test.each([
    ["a.jsonl", '{"a":1}\n\n{"a":NaN}\n', /^3: .*one complete JSON value/],
    ["a.jsonl", '[\n{"a":1}\n]\n', /^1: .*add --format json$/],
    ["a.jsonl", '[{"a":1},{"a":2}]\n', /each element is a job, add --format json\./],
    ["a.json", "[\n1,\n2,\n]", /^4: invalid JSON \(value expected/],
    ["a.json", "[1, // one\n2]", /^1: invalid JSON/],
    ["a.json", "[\n1,\n2", /^3: invalid JSON/],
    ["a.json", '[1,\n{\n"a": 1\n"b": 2}]', /^4: invalid JSON \(Expected ',' or '}' .* at column 1\)/],
    ["a.json", '[\n"a,\n"b"]', /^2: invalid JSON/],
    ["a.json", "[1 2]", /^1: invalid JSON \(Unexpected non-whitespace .* at column 3 of the value/],
    ["a.json", '[1,\n{\n"a": NaN}]', /^2: invalid JSON \(Unexpected token 'N', .*"a": NaN/s],
    ["a.json", "[,1]", /^1: invalid JSON/],
    ["a.json", "[1}]", /^1: invalid JSON/],
    ["a.json", "[\n1]\n2", /^3: invalid JSON/],
    ["a.jsonl", '{"sqsCrewMessage":2,"text":"a"}\n', /^1: .*version 2: upgrade/],
    ["a.jsonl", '{"sqsCrewMessage":1,"text":"a","jobSet":{"name":"n"}}\n', /^1: .*invalid "jobSet"/],
    ["a.jsonl", '{"sqsCrewMessage":1}\n', /^1: .*has no "text"/],
  ])("in %s is rejected with its cause: %j", async (name, content, expectedError) => {
    expect(await readError(name, content)).toMatch(expectedError);
  });

  test.each([
    ["a.jsonl", '{"a":1}\n\n  {"a" 1}\n', "3: invalid JSON (Expected ':' after property name at column 8)"],
    ["a.json", '[1,\n{\n"a" 1}]', "3: invalid JSON (Expected ':' after property name at column 5)"],
  ])("in %s has one line number in a syntax error", async (name, content, expectedError) => {
    expect((await readError(name, content)).split(". ")[0]).toBe(expectedError);
  });

  test("preserves all digits of a numeric field", () => {
    expect(getFieldText(LARGE_NUMBER_JSON, "id")).toBe("12345678901234567890");
    expect(getFieldText(LARGE_NUMBER_JSON, "n")).toBe("1.10");
    expect(getFieldText(LARGE_NUMBER_JSON, "s")).toBe('é ],"');
    expect(getFieldText(LARGE_NUMBER_JSON, "missing")).toBeUndefined();
    expect(getFieldText(LARGE_NUMBER_JSON, "constructor")).toBeUndefined();
  });
});

describe("any file", () => {
  test("of plain lines yields them unchanged", async () => {
    expect(await readEntries("standard input", "007\r\n\r\n a b.mp4")).toEqual([
      { line: 1, text: "007", isPlain: true },
      { line: 3, text: " a b.mp4", isPlain: true },
    ]);
  });

  test.each([{ headerLine: 1 }, { delimiter: "|" }])("of plain lines does not ignore %j", async (options) => {
    expect(await readError("standard input", "id|title\n1|a\n", options)).toMatch(/add --format csv/);
  });

  test.each(["[INFO] started\n[INFO] done\n", "Hello, Ann\nBye, Lee\n", "README\na.mp4\nb.mp4\n"])(
    "of text such as %j is plain lines",
    async (content) => {
      expect(await readTexts("a.txt", content)).toEqual(content.trimEnd().split("\n"));
    },
  );

  test.each([
    ["windows-1252", Buffer.from("title\n\x93Caf\xe9\x94\n", "latin1")],
    ["utf-16le", Buffer.from("\uFEFFtitle\r\n“Café”\r\n", "utf16le")],
  ])("in %s is read with --encoding", async (encoding, bytes) => {
    expect(await readTexts("a.csv", bytes, { encoding })).toEqual(['{"title":"“Café”"}']);
  });

  test.each([
    ["a.txt", "in/a.mov\tin/b.mov\n", 1],
    ["standard input", "in/a.mov\tin/b.mov\n", 1],
    ["a.txt", "in/a.mov\tin/b.mov\nin/c.mov\tin/d.mov\n", 1],
    ["a.txt", `${"in/a.mov\n".repeat(10_000)}in/b.mov\tin/c.mov\n`, 10_001],
  ])("of plain lines is rejected if a line contains tabs: %s, case %#", async (name, content, line) => {
    expect(await readError(name, splitBuffer(Buffer.from(content), 999))).toMatch(`${line}: the line contains tabs.`);
  });

  test.each(["a.txt", "a.csv", "a.jsonl", "a.json"])("such as %s is rejected at a NUL character", async (name) => {
    const chunks = splitBuffer(Buffer.from(`${"\r\n".repeat(40_000)}a\0b\n`), 999);
    expect(await readError(name, chunks)).toBe("40001: the line contains a NUL character, which SQS forbids");
  });

  test("reports correct line numbers after comments", async () => {
    expect(await readError("a.csv", "id,n\n# a\n1,2\n# b\n3\n", { comment: "#" })).toMatch(/^5: /);
  });

  test("is rejected for an invalid byte in a late chunk", async () => {
    const bytes = Buffer.concat([Buffer.from("é\r\n".repeat(40_000)), Buffer.from([0xff])]);
    const chunks = splitBuffer(bytes, 999);
    expect(await readError("a.txt", chunks)).toMatch(/^the file is not UTF-8 text/);
  });

  test("that has no extension and may be a table needs --format", async () => {
    expect(await readError("standard input", "Videos\nid,title\n1,a\n")).toMatch(/add --format csv/);
  });

  test.each([
    ["Windows-1252", Buffer.from("id,title\n1,a\n2,Café\n", "latin1")],
    ["UTF-16LE", Buffer.from("\uFEFFid,title\n1,a\n", "utf16le")],
    ["UTF-16LE without a byte-order mark", Buffer.from("id,title\n1,a\n", "utf16le")],
    ["UTF-16BE without a byte-order mark", Buffer.from("id,title\n1,a\n", "utf16le").swap16()],
    ["truncated UTF-8", Buffer.from("id,title\n1,é").subarray(0, -1)],
    ["gzip", gzipSync("id\n1\n")],
    ["zip", Buffer.from("PK\x03\x04\x14\0")],
    ["zstd", Buffer.from("28b52ffd2405", "hex")],
  ])("in %s is rejected with an error that names --encoding", async (_, bytes) => {
    expect(await readError("a.csv", bytes)).toMatch(/the file is not UTF-8 text.*--encoding.*compressed or a workbook/);
  });

  test.each([
    ["UTF-16", Buffer.from("\uFEFFa.mp4\n", "utf16le")],
    ["gzip", gzipSync("a.mp4\n")],
  ])("in %s is rejected under a single-byte --encoding, where every byte is valid", async (_, bytes) => {
    expect(await readError("a.txt", bytes, { encoding: "windows-1252" })).toMatch(/the file is not WINDOWS-1252 text/);
  });

  test.each([
    ["a.jsonl", "1\n2\n", /^3: the line is longer/],
    ["a.csv", "id\n1\n", /^3: the line is longer/],
    ["a.json", '[\n"', /^2: the value is longer/],
    ["a.json", '[\n{"a" "', /^2: invalid JSON/],
  ])("such as %s is rejected at an unterminated, oversized line", async (name, head, expectedError) => {
    const filler = Buffer.alloc(65_536, "x");
    function* generateForever() {
      yield Buffer.from(head);
      while (true) yield filler;
    }
    expect(await readError(name, generateForever())).toMatch(expectedError);
  });

  test("yields the same lines regardless of chunk boundaries", async () => {
    const text = fc.string({ unit: fc.constantFrom("a", "é", "🎬", "\r", "\n") });
    const property = fc.property(text, fc.integer({ min: 1, max: 5 }), async (content, size) => {
      const bytes = Buffer.from(content);
      const chunks = splitBuffer(bytes, size);
      const lines = [];
      for await (const batch of readLineBatches(decodeText(Readable.from(chunks)), 2 ** 20)) lines.push(...batch.lines);
      expect(lines).toEqual(content === "" ? [] : content.replace(/(\r\n|\r|\n)$/, "").split(/\r\n|\r|\n/));
    });
    await fc.assert(property, { seed: 1 });
  });
});
