import { parseArgs } from "node:util";
import { mainRows } from "./rows/main.js";
import { realisticRows } from "./rows/realistic.js";
import { restRows } from "./rows/rest.js";

const SECTIONS = [
  { name: "main", heading: "Main results", rows: mainRows, runCount: 9 },
  { name: "realistic", heading: "Against the realistic server", rows: realisticRows, runCount: 9 },
  { name: "rest", heading: "Other work", rows: restRows, runCount: 3 },
];

const USAGE = `Usage: npm run bench -- [NAME...] [options]

  NAME              a section, or part of a row's name. Default: all
  --runs N          runs of each contender; slow ones keep their lower limit. Default: 9, and 3 in rest
  --only CONTENDER  only contenders whose name contains this, such as sqs-crew
  --load JSON       override each row's load, such as '{"count":3000,"server":{"latencyMs":5}}'
  --tunings         also run the peers' other tunings; targets are then judged by the best
  --when-idle       on Linux, repeat each run during which other processes used the CPU
  --profile         write a .cpuprofile of each run to a temporary directory
  --chart FILE      write the main rows as an SVG chart

${SECTIONS.map(({ name, rows }) => `${name}: ${rows.map((row) => row.name).join(" ")}`).join("\n")}

Exits with 1 if a run failed. A missed target is only reported.`;

const STRING_OPTION = { type: "string" };
const BOOLEAN_OPTION = { type: "boolean" };
const OPTIONS = {
  runs: STRING_OPTION,
  only: STRING_OPTION,
  chart: STRING_OPTION,
  load: STRING_OPTION,
  tunings: BOOLEAN_OPTION,
  profile: BOOLEAN_OPTION,
  "when-idle": BOOLEAN_OPTION,
  help: BOOLEAN_OPTION,
};

/** Returns the selected sections and options. On --help or invalid `args`, prints the usage and exits. */
export function parseOptions(args) {
  try {
    const { values, positionals } = parseArgs({ args, options: OPTIONS, allowPositionals: true });
    if (!values.help)
      return {
        sections: selectSections(positionals, values),
        chartFile: values.chart,
        profile: values.profile,
        whenIdle: values["when-idle"],
      };
    console.log(USAGE);
    process.exit(0);
  } catch (error) {
    console.error(`${error.message}\n\n${USAGE}`);
    process.exit(2);
  }
}

function selectSections(filters, { runs, only = "", tunings, chart, load = "{}" }) {
  if (runs !== undefined && !/^[1-9]\d?$/.test(runs))
    throw new Error(`--runs must be an integer from 1 to 99, got "${runs}"`);
  const matches = (filter, section, row) => filter === section.name || row.name.includes(filter);
  for (const filter of filters) {
    const isKnown = SECTIONS.some((section) => section.rows.some((row) => matches(filter, section, row)));
    if (!isKnown) throw new Error(`NAME "${filter}" matches no section or row`);
  }
  const isSelected = ({ name, isAlternative }) =>
    name.toLowerCase().includes(only.toLowerCase()) && (tunings || !isAlternative);
  const sections = SECTIONS.map((section) => ({
    heading: section.heading,
    runCount: Number(runs ?? section.runCount),
    rows: section.rows
      .filter((row) => filters.length === 0 || filters.some((filter) => matches(filter, section, row)))
      .map((row) => ({
        ...row,
        load: overrideLoad(row.load, JSON.parse(load)),
        contenders: row.contenders.filter(isSelected),
      }))
      .filter((row) => row.contenders.length > 0),
  })).filter(({ rows }) => rows.length > 0);
  if (sections.length === 0) throw new Error(`--only "${only}" matches no contender in the selected rows`);
  if (chart && !sections.some(({ rows }) => rows.some((row) => row.chart)))
    throw new Error(`--chart ${chart} requires a row with a chart, but none is selected`);
  return sections;
}

function overrideLoad(load, overrides) {
  return { ...load, ...overrides, server: { ...load.server, ...overrides.server } };
}
