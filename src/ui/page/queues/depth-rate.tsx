import type { JSX } from "preact";
import { MIN_WINDOW_MS } from "../../../queue/stats/depth-rate-estimator.js";
import { formatRate } from "../../../util/format.js";
import type { QueueView } from "../../protocol.js";
import { Icon } from "../components/icon.js";

/** The rate of change of the depth: the send rate minus the delete rate. */
export function DepthRate({ queue: { depth, history, perSecond } }: { queue: QueueView }): JSX.Element {
  if (depth === 0) return <span class="muted">Empty</span>;
  if (perSecond === undefined) {
    const spanMs = (history.at(-1)?.epochMs ?? 0) - (history[0]?.epochMs ?? 0);
    return <span class="muted">{spanMs < MIN_WINDOW_MS ? "Measuring" : "No trend"}</span>;
  }
  // A lower rate would be formatted as "0.0/min".
  if (Math.abs(perSecond) < 0.001) return <span class="muted">Steady</span>;
  return (
    <span class={`rate ${perSecond < 0 ? "falling" : "rising"}`}>
      <Icon name={perSecond < 0 ? "down" : "up"} />
      <span class="sr-only">{perSecond < 0 ? "Falling by " : "Rising by "}</span>
      {formatRate(Math.abs(perSecond))}
    </span>
  );
}
