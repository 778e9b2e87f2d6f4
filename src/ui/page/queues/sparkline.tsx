import type { JSX } from "preact";
import type { Sample } from "../../protocol.js";

const WIDTH = 140;
const HEIGHT = 30;

export function Sparkline({ history }: { history: Sample[] }): JSX.Element {
  const startMs = history[0]?.epochMs ?? 0;
  const spanMs = (history.at(-1)?.epochMs ?? 0) - startMs;
  const maxDepth = Math.max(...history.map(({ depth }) => depth));
  const toY = (depth: number): number => (maxDepth ? HEIGHT - 1 - (depth / maxDepth) * (HEIGHT - 4) : HEIGHT / 2);
  const points =
    spanMs > 0
      ? history.map(({ epochMs, depth }) => `${((epochMs - startMs) / spanMs) * WIDTH},${toY(depth)}`).join(" ")
      : `0,${toY(maxDepth)} ${WIDTH},${toY(maxDepth)}`;
  return (
    <svg
      class={`sparkline ${maxDepth ? "" : "flat"}`}
      viewBox={`0 0 ${WIDTH} ${HEIGHT}`}
      preserveAspectRatio="none"
      aria-hidden="true"
    >
      <polygon points={`0,${HEIGHT} ${points} ${WIDTH},${HEIGHT}`} />
      <polyline points={points} />
    </svg>
  );
}
