import type { JSX } from "preact";

const PATHS = {
  search: "M7 12A5 5 0 1 0 7 2a5 5 0 0 0 0 10Zm3.7-1.3L14 14",
  plus: "M8 3v10M3 8h10",
  trash: "M2.5 4h11M6 4V2h4v2M4 4l.6 10h6.8L12 4M6.7 7v4M9.3 7v4",
  redrive: "M5.5 2.5l-3 3 3 3M2.5 5.5h7a4 4 0 0 1 0 8H6",
  edit: "M2.5 13.5l.7-3.2L11 2.5 13.5 5l-7.8 7.8ZM9.5 4l2.5 2.5",
  copy: "M5.5 5.5h8v8h-8ZM10.5 5.5v-3h-8v8h3",
  chevron: "M6 4l4 4-4 4",
  down: "M8 3v10M4 9l4 4 4-4",
  up: "M8 13V3M4 7l4-4 4 4",
  check: "M3 8.5l3.2 3.2L13 4.5",
  close: "M4 4l8 8M12 4l-8 8",
  alert: "M8 2l6.5 11.5h-13ZM8 6.5v3M8 11.5v.1",
  lock: "M3.5 7.5h9v6h-9ZM5.5 7.5V5a2.5 2.5 0 0 1 5 0v2.5",
  inbox: "M2 9l2-6h8l2 6v4H2ZM2 9h3.5l1 1.8h3l1-1.8H14",
  download: "M8 2.5v8M4.5 7.5L8 11l3.5-3.5M3 13.5h10",
  list: "M6.5 4.5h7M6.5 11.5h7M2 4.5l1 1 1.8-2M2 11.5l1 1 1.8-2",
  workers: "M2.5 2.5h11V7h-11ZM2.5 9h11v4.5h-11ZM5 4.75v.1M5 11.25v.1",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): JSX.Element {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
