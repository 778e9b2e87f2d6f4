import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { formatDay, formatNumber, formatTimeOfDay } from "../../../util/format.js";

const HEIGHT = 170;
const MIN_LIVE_SPAN_SECONDS = 30;
const DAY_SECONDS = 86_400;
const COMPACT_FORMAT = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 2 });

type Sample<Key extends string> = { epochMs: number } & Partial<Record<Key, number>>;

interface Props<Key extends string> {
  label: string;
  /** Each `key` is also the name of a CSS color variable. The first series is filled with `--KEY-fill`. */
  series: readonly { key: Key; label: string }[];
  history: Sample<Key>[];
  /** A longer interval between two samples is drawn as a gap. */
  maxGapMs?: number;
  /** Whether `history` has its last sample, so that the time axis reserves no width for more. */
  isFinal?: boolean;
}

export function TimeChart<Key extends string>(props: Props<Key>): JSX.Element {
  const { series, history } = props;
  const containerRef = useRef<HTMLDivElement>(null);
  const chartRef = useRef<uPlot | undefined>(undefined);
  const [hoveredAtMs, setHoveredAtMs] = useState<number>();
  const minSpanRef = useRef(0);
  minSpanRef.current = props.isFinal ? 1 : MIN_LIVE_SPAN_SECONDS;

  useEffect(() => {
    const element = containerRef.current as HTMLElement;
    const options = createChartOptions(element, series, () => minSpanRef.current, setHoveredAtMs);
    const chart = new uPlot(options, toColumns(props), element);
    chartRef.current = chart;
    const resizeObserver = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height: HEIGHT }));
    resizeObserver.observe(element);
    // A canvas is not repainted when CSS variables change.
    const darkModeQuery = matchMedia("(prefers-color-scheme: dark)");
    const redrawChart = (): void => chart.redraw();
    darkModeQuery.addEventListener("change", redrawChart);
    return () => {
      darkModeQuery.removeEventListener("change", redrawChart);
      resizeObserver.disconnect();
      chart.destroy();
    };
  }, []);
  useEffect(() => chartRef.current?.setData(toColumns(props)), [history]);

  const hoveredSample = history.find(({ epochMs }) => epochMs === hoveredAtMs);
  const legendSample = hoveredSample ?? history.at(-1);
  return (
    <div class="chart">
      <div class="legend">
        {series.map(
          ({ key, label }) =>
            legendSample?.[key] !== undefined && (
              <span key={key} class={key} style={{ "--series": `var(--${key})` }}>
                {label} <b>{formatNumber(legendSample[key] as number)}</b>
              </span>
            ),
        )}
        {hoveredSample && <time class="align-end">{formatTimeOfDay(new Date(hoveredSample.epochMs))}</time>}
      </div>
      <div ref={containerRef} class="plot" role="img" aria-label={props.label} />
    </div>
  );
}

/** Inserts a row of nulls at each gap in `history`, so that uPlot does not interpolate across it. */
function toColumns<Key extends string>({ series, history, maxGapMs = Infinity }: Props<Key>): uPlot.AlignedData {
  const rows = history.flatMap((sample, index): Sample<Key>[] =>
    sample.epochMs - (history[index - 1] ?? sample).epochMs > maxGapMs
      ? [{ epochMs: sample.epochMs - 1 } as Sample<Key>, sample]
      : [sample],
  );
  return [rows.map(({ epochMs }) => epochMs / 1000), ...series.map(({ key }) => rows.map((row) => row[key] ?? null))];
}

function createChartOptions(
  element: HTMLElement,
  series: readonly { key: string }[],
  getMinSpanSeconds: () => number,
  onHover: (epochMs: number | undefined) => void,
): uPlot.Options {
  const style = getComputedStyle(element);
  const createColorGetter = (name: string) => (): string => style.getPropertyValue(`--${name}`);
  const axis = { stroke: createColorGetter("muted"), font: `11px ${style.fontFamily}`, ticks: { show: false } };
  return {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    scales: {
      x: {
        range: ({ data: [times] }) => {
          const [startSeconds = 0, endSeconds = 0] = [times[0], times[times.length - 1]];
          return [startSeconds, Math.max(endSeconds, startSeconds + getMinSpanSeconds())];
        },
      },
      y: { range: (_, __, maxValue) => [0, Math.max(4, maxValue * 1.1)] },
    },
    axes: [
      {
        ...axis,
        size: 28,
        space: 90,
        grid: { show: false },
        values: (_, ticks, _axisIndex, _space, stepSeconds) =>
          ticks.map((seconds) =>
            Number.isInteger(seconds)
              ? (stepSeconds < DAY_SECONDS ? formatTimeOfDay : formatDay)(new Date(seconds * 1000))
              : null,
          ),
      },
      {
        ...axis,
        size: 46,
        grid: { stroke: createColorGetter("border"), width: 1 },
        values: (_, ticks) => ticks.map((tick) => (Number.isInteger(tick) ? COMPACT_FORMAT.format(tick) : null)),
      },
    ],
    series: [
      {},
      ...series.map(({ key }, index) => ({
        stroke: createColorGetter(key),
        fill: index === 0 ? createColorGetter(`${key}-fill`) : undefined,
        width: index === 0 ? 2 : 1.5,
        points: { show: ({ data }: uPlot) => data[0].length === 1, fill: createColorGetter(key) },
      })),
    ],
    hooks: {
      setCursor: [
        ({ cursor: { idx }, data }) => onHover(idx == null ? undefined : Math.round((data[0][idx] ?? 0) * 1000)),
      ],
    },
  };
}
