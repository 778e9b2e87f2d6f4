import { describe, expect, test } from "vitest";
import { readError, readTexts } from "./job-file-support.js";
import { generateTables, toCsv } from "./tables.js";

describe.each([
  ["ids", 0.1],
  ["words", 0.2],
  ["mixed", 0.03],
])("tables of %s", async (family, maxRejectionRate) => {
  const tables = (await generateTables(family, 60, 1)).filter(({ rows }) => rows.length > 0);
  const toJobTexts = ({ names, rows }) =>
    rows.map((row) => JSON.stringify(Object.fromEntries(names.map((name, column) => [name, row[column]]))));

  test("with a header are parsed correctly, and rarely rejected", async () => {
    let rejectedCount = 0;
    for (const table of tables) {
      const texts = await readTexts("a.csv", toCsv([table.names, ...table.rows])).catch(() => undefined);
      if (texts) expect(texts).toEqual(toJobTexts(table));
      else rejectedCount++;
    }
    expect(rejectedCount / tables.length).toBeLessThanOrEqual(maxRejectionRate);
  });

  test("with no header are rejected, and parsed completely with --columns", async () => {
    for (const table of tables) {
      expect(await readError("a.csv", toCsv(table.rows))).toMatch(/^1: /);
      expect(await readTexts("a.csv", toCsv(table.rows), { columns: table.names, delimiter: "," })).toEqual(
        toJobTexts(table),
      );
    }
  });
});
