import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { formatNumber } from "../../util/format.js";

export interface Selection {
  /** The rows that the filters show. */
  shownIds: string[];
  /** The selected rows among `shownIds`. An action takes only these. */
  ids: string[];
  /** The number of selected rows that the filters hide. */
  hiddenCount: number;
  has(id: string): boolean;
  setSelected(ids: string[], isSelected: boolean): void;
}

/** Keeps a row selected while the filters hide it. With `hiddenIds`, a row that is in neither list no longer exists. */
export function useSelection(shownIds: string[], hiddenIds?: string[]): Selection {
  const [selectedIds, setSelectedIds] = useState<ReadonlySet<string>>(new Set());
  const has = (id: string): boolean => selectedIds.has(id);
  const ids = shownIds.filter(has);
  return {
    shownIds,
    ids,
    hiddenCount: hiddenIds?.filter(has).length ?? selectedIds.size - ids.length,
    has,
    setSelected(ids, isSelected) {
      const nextIds = new Set(selectedIds);
      for (const id of ids) nextIds[isSelected ? "add" : "delete"](id);
      setSelectedIds(nextIds);
    },
  };
}

export function SelectAllCheckbox({ selection }: { selection: Selection }): JSX.Element {
  const { shownIds, ids, hiddenCount } = selection;
  const isAllSelected = ids.length === shownIds.length;
  return (
    <>
      <label>
        <input
          type="checkbox"
          checked={isAllSelected}
          indeterminate={ids.length > 0 && !isAllSelected}
          onChange={() => selection.setSelected(shownIds, !isAllSelected)}
        />
        {ids.length > 0 ? `${formatNumber(ids.length)} selected` : `Select all ${formatNumber(shownIds.length)}`}
      </label>
      {hiddenCount > 0 && <span class="muted">{formatNumber(hiddenCount)} more selected, outside the filters</span>}
    </>
  );
}

export function RowCheckbox({ selection, id }: { selection: Selection; id: string }): JSX.Element {
  const isSelected = selection.has(id);
  return (
    <label>
      <input
        type="checkbox"
        aria-label={`Select ${id}`}
        checked={isSelected}
        onChange={() => selection.setSelected([id], !isSelected)}
      />
    </label>
  );
}

/** ArrowUp and ArrowDown focus the same control in the adjacent row. */
export function moveRowFocus(event: KeyboardEvent): void {
  const target = event.target as HTMLElement;
  const item = target.closest(".row")?.parentElement;
  const nextItem =
    event.key === "ArrowDown" ? item?.nextElementSibling : event.key === "ArrowUp" && item?.previousElementSibling;
  if (!nextItem) return;
  event.preventDefault();
  nextItem.querySelector<HTMLElement>(target.localName)?.focus();
}
