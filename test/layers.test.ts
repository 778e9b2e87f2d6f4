import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { expect, test } from "vitest";

// Each directory of src imports only from the directories before it. Biome detects cycles within a directory.
// biome-ignore format: one list
const LAYERS = ["util", "client", "message", "receive", "queue", "job", "worker", "lambda", "handlers", "aws", "tracker", "monitor", "local", "ui", "cli", "index.ts"];

const getLayer = (path) => path.split(sep)[0].replace(/\.js$/, ".ts");
const files = readdirSync("src", { recursive: true }).filter((path) => /\.tsx?$/.test(path));
const imports = files.flatMap((file) =>
  Array.from(readFileSync(join("src", file), "utf8").matchAll(/(?:from |import ?\(?)"(\.[^"]+)"/g), ([, path]) => ({
    file,
    target: join(dirname(file), path),
  })),
);

test("every directory is a layer, and imports only from lower layers", () => {
  expect(new Set(files.map(getLayer))).toEqual(new Set(LAYERS));
  expect(imports.some(({ file }) => file.endsWith(".tsx"))).toBe(true);
  expect(imports.length).toBeGreaterThan(files.length);
  expect(
    imports.filter(({ file, target }) => LAYERS.indexOf(getLayer(target)) > LAYERS.indexOf(getLayer(file))),
  ).toEqual([]);
});

test("the local server shares no wire code with the client", () => {
  const serverImports = imports.filter(({ file }) => getLayer(file) === "local" && file !== join("local", "index.ts"));
  expect(new Set(serverImports.map(({ target }) => getLayer(target)))).toEqual(new Set(["local", "util"]));
});

test("only the web page and the command line import the tracker, so the library loads none of it", () => {
  const importers = imports.filter(({ target }) => getLayer(target) === "tracker").map(({ file }) => getLayer(file));
  expect(new Set(importers)).toEqual(new Set(["tracker", "ui", "cli"]));
});
