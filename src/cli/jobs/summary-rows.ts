// Detects the rows of totals and units that spreadsheets put among the data.
import type { Row } from "./csv-row-parser.js";
import { hasValue } from "./header.js";

const TOTALS_LABEL = /^((grand |sub-?)?totals?|sum|average)( ?:|$)/i;
const NUMBER = /^[-+]?\p{Sc}?\d[\d.,' ]*[%\p{Sc}]?$/u;
const COMMON_UNIT = /^[([]?([kmgt]i?b|bytes|ms|secs?|seconds|minutes|hours|px|fps|[km]bps|%)[)\]]?$/i;
const BRACKETED = /^(\(.+\)|\[.+\])$/;

export function hasTotalsLabel({ cells }: Row): boolean {
  return TOTALS_LABEL.test(cells.find(Boolean) ?? "");
}

/** True if the first of `rows` has text above numbers, such as "MB" or "(s)", and either a common unit or nothing that resembles a job. */
export function startsWithUnits([firstRow, ...rows]: readonly Row[]): boolean {
  const cells = firstRow?.cells ?? [];
  const kinds = cells.map((cell, column) => {
    const values = rows.map((row) => row.cells[column] ?? "").filter(hasValue);
    if (!hasValue(cell)) return "empty";
    if (values.length === 0) return "value";
    if (BRACKETED.test(cell) && !values.some((value) => BRACKETED.test(value))) return "unit";
    // In a single column, a word can be a job, such as "latest" above versions.
    return cells.length > 1 && !NUMBER.test(cell) && values.every((value) => NUMBER.test(value)) ? "unit" : "value";
  });
  // A quantity with no unit is marked "-".
  const hasUnit = kinds.includes("unit") || (cells.length > 1 && cells.includes("-"));
  const hasCommonUnit = cells.some((cell, column) => kinds[column] === "unit" && COMMON_UNIT.test(cell));
  return hasCommonUnit || (hasUnit && !kinds.includes("value"));
}

/** Detects a last row of totals by its sums, since its label can be absent or in any language. */
export class ColumnSums {
  /** Of the rows before `#lastRow`. NaN for a column that has text. */
  readonly #sums: number[] = [];
  readonly #columnsWithEmptyCell = new Set<number>();
  #lastRow: Row | undefined;
  #rowCount = 0;

  add(row: Row): void {
    const cells = this.#lastRow?.cells ?? [];
    for (let column = 0; column < cells.length; column++) {
      const sum = this.#sums[column] ?? 0;
      if (cells[column] === "") this.#columnsWithEmptyCell.add(column);
      this.#sums[column] = Number.isNaN(sum) ? sum : sum + parseDecimal(cells[column] as string);
    }
    this.#lastRow = row;
    this.#rowCount++;
  }

  /** A sum can be chance, as in 1, 2, 3, so the row must also have an empty cell or a label where no other row has. */
  findTotalsRow(): Row | undefined {
    const cells = this.#lastRow?.cells ?? [];
    const hasSum = cells.some((cell, column) => {
      const sum = this.#sums[column] ?? 0;
      return column > 0 && sum !== 0 && Math.abs(parseDecimal(cell) / sum - 1) < 1e-9;
    });
    const isIrregular = cells.some((cell, column) =>
      cell === ""
        ? !this.#columnsWithEmptyCell.has(column)
        : Number.isNaN(parseDecimal(cell)) && Boolean(this.#sums[column]),
    );
    return this.#rowCount > 2 && hasSum && isIrregular ? this.#lastRow : undefined;
  }
}

function parseDecimal(cell: string): number {
  return Number(cell.replace(",", "."));
}
