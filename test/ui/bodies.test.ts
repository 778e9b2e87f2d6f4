import * as fc from "fast-check";
import { expect, test } from "vitest";
import { createDraft } from "../../src/ui/page/messages/draft.js";
import { formatJsonTokens, joinTokens } from "../../src/ui/page/messages/json.js";

test("formats JSON like JSON.stringify with an indent of 2", async () => {
  await fc.assert(
    fc.property(fc.jsonValue({ maxDepth: 6, stringUnit: "binary" }), (value) => {
      expect(joinTokens(formatJsonTokens(JSON.stringify(value)))).toBe(JSON.stringify(value, null, 2));
    }),
    { seed: 1 },
  );
});

test("preserves digits, escapes and duplicate keys", () => {
  expect(joinTokens(formatJsonTokens('{"a":12345678901234567890,"a":1.0e2,"\\u0062":[ ]} '))).toBe(
    '{\n  "a": 12345678901234567890,\n  "a": 1.0e2,\n  "\\u0062": []\n}',
  );
});

test("the formatted length of a deeply nested body is linear in its length", () => {
  const body = "[".repeat(20_000) + "]".repeat(20_000);
  expect(joinTokens(formatJsonTokens(body)).length).toBeLessThan(body.length * 51);
});

test.for([
  '{"id":12345678901234567890,"codec":"old"}',
  '{"codec":"old","2":1,"1":1,"1":2,"\\u0062":1}',
  '{"id": 1.50, "codec": "old"}\n',
  '{\r\n\t"codec": "old"\r\n}',
  "plain old\r\ntext",
])("an edit of %j changes only the edited text", (body) => {
  const { text, toBody } = createDraft(body);
  expect(toBody(text)).toBe(body);
  expect(toBody(text.replace("old", "new"))).toBe(body.replace("old", "new"));
});
