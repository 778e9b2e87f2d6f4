import { SQS_CREW } from "../rows/builders.js";
import { METRICS } from "./metrics.js";

const WIDTH = 680;
const BARS_X = 170;
const MAX_BAR_WIDTH = 430;
const LINE_HEIGHT = 22;
// Mid-tone colours on a transparent background are legible in both light and dark themes.
const GREY = "#768390";
const BLUE = "#2f81f7";

/** Renders an SVG with one bar group for each row whose `chart` names a metric. */
export function renderChart(results) {
  const shapes = [];
  let y = 0;
  const addText = (x, content, attributes = "") =>
    shapes.push(`<text x="${x}" y="${y}" ${attributes}>${content}</text>`);

  for (const { row, entries } of results.filter(({ row }) => row.chart)) {
    const { heading, format } = METRICS[row.chart];
    const getSortKey = ({ medians }) => -medians[row.chart];
    // Sort best first, and keep only the best tuning of each contender.
    const bars = entries
      .filter(({ error }) => !error)
      .sort((a, b) => getSortKey(a) - getSortKey(b))
      .filter(({ name }, index, all) => all.findIndex((other) => other.name === name) === index);
    const maxValue = Math.max(...bars.map(({ medians }) => medians[row.chart]));
    y += LINE_HEIGHT;
    addText(8, row.title, 'font-weight="bold" font-size="14"');
    y += LINE_HEIGHT - 4;
    addText(8, `${heading} (more is better)`, 'font-size="12"');
    for (const { name, medians } of bars) {
      y += LINE_HEIGHT;
      const width = Math.max(1, Math.round((MAX_BAR_WIDTH * medians[row.chart]) / maxValue));
      const fill = `fill="${name === SQS_CREW ? BLUE : GREY}"`;
      addText(BARS_X - 8, name, `text-anchor="end" ${fill}`);
      shapes.push(`<rect x="${BARS_X}" y="${y - 12}" width="${width}" height="15" rx="2" ${fill}/>`);
      addText(BARS_X + width + 6, format(medians[row.chart]), fill);
    }
    y += LINE_HEIGHT / 2;
  }
  y += LINE_HEIGHT;
  addText(8, "Measured against a local server over TLS, with 10 to 40 ms of latency, and not AWS.", 'font-size="12"');

  const size = `width="${WIDTH}" height="${y + 10}" viewBox="0 0 ${WIDTH} ${y + 10}"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} role="img" font-family="sans-serif" font-size="13" fill="${GREY}">
<title>sqs-crew compared with its peers</title>
${shapes.join("\n")}
</svg>
`;
}
