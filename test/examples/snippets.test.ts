import { readFileSync } from "node:fs";
import { expect, test } from "vitest";

/** Returns the page at `link`, or only the section that its anchor names. */
function readDocs(link) {
  const [page, heading] = link.split("#");
  const text = readFileSync(`docs/${page}`, "utf8");
  return heading ? text.split(/^## /m).find((section) => section.startsWith(`${heading}\n`)) : text;
}

test.each([
  ["testing.md", ["testing", "mocking"]],
  ["migrating.md", ["migrating", "mocking"]],
  ["worker.md#Batches", ["batches"]],
  ["integration.md", ["nestjs", "middleware"]],
  ["aws-services.md", ["lambda", "envelopes", "large-bodies"]],
])("the code in docs/%s comes from examples that are run", (link, examples) => {
  const source = examples.map((name) => readFileSync(`examples/${name}.ts`, "utf8")).join("");
  const snippets = [...readDocs(link).matchAll(/```ts\n(.*?)\n```/gs)].flatMap(([, code]) => code.split("\n\n"));
  expect(snippets).not.toEqual([]);
  expect(snippets.filter((snippet) => !source.includes(snippet))).toEqual([]);
});
