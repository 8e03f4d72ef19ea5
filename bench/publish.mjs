// Keeps each part's rows in docs/performance.json, and draws the table and the chart from that file.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { figure } from "./support.mjs";

const [DATA, PAGE, CHART] = ["performance.json", "performance.md", "images/performance.svg"].map(
  (name) => new URL(`../docs/${name}`, import.meta.url),
);
const BETWEEN_MARKERS = /(?<=<!-- bench:start -->).*(?=<!-- bench:end -->)/s;

/** The rows that the page shows, by how their work begins. */
const SHOWN = [
  /^A real child, /,
  /streamed turns/,
  /^One more child/,
  /^From the tool call|to write its call$/,
  /^(Start, loaded and unused|Bytes added to each request), Pi 1/,
  /^(Fan-out|Chain).*instant calls$/,
  /^Engine, 100,000/,
  /^A run with zod/,
  /^One command, Pi [\d.]+$/,
  /^A worker adds to a (child|turn that reads)$/,
];

export const HEAD = "| Work | pi-workflow-host | Beside | Ratio | Goal |\n|---|---|---|---|---|";
export const tableLine = ({ work, ours, beside, ratio, goal }) =>
  `| ${[work, ours, beside, ratio, goal].join(" | ")} |`;

// It has its own background, because a page's theme need not be the system's.
const STYLE = `
  svg { --paper: #ffffff; --ink: #1f2328; --faint: #59636e; --ours: #0969da; --peer: #9aa4af }
  @media (prefers-color-scheme: dark) { svg { --paper: #0d1117; --ink: #f0f6fc; --faint: #9198a1; --ours: #4493f8; --peer: #656c76 } }
  text { font: 13px system-ui, sans-serif; fill: var(--ink) }
  .work { font-weight: 600 } .hint { font-weight: 400; fill: var(--faint) }
  .paper { fill: var(--paper) } .ours { fill: var(--ours) } .peer { fill: var(--peer) }`;
const [WIDTH, BARS_X, BARS_WIDTH, PAIR_HEIGHT] = [760, 260, 400, 72];

const xml = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

/** The units differ, so each pair of bars has its own scale. */
function pair({ work, chart: { unit, ours, name, theirs } }, index) {
  const bar = (kind, label, value, y) => {
    const width = Math.max(1, Math.round((BARS_WIDTH * value) / Math.max(ours, theirs)));
    return `<text x="${BARS_X - 8}" y="${y + 12}" text-anchor="end">${xml(label)}</text>
    <rect class="${kind}" x="${BARS_X}" y="${y}" width="${width}" height="15" rx="2"/>
    <text x="${BARS_X + width + 6}" y="${y + 12}">${figure(value)}${unit}</text>`;
  };
  const hint = `${unit === "/s" ? "more" : "less"} is better`;
  return `  <g transform="translate(0 ${index * PAIR_HEIGHT + 26})">
    <text class="work" x="16">${xml(work)} <tspan class="hint">· ${hint}</tspan></text>
    ${bar("ours", "pi-workflow-host", ours, 9)}
    ${bar("peer", name, theirs, 28)}
  </g>`;
}

function chart(rows) {
  const height = rows.length * PAIR_HEIGHT + 16;
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}" role="img">
  <title>pi-workflow-host beside its peers</title>
  <style>${STYLE}
  </style>
  <rect class="paper" width="100%" height="100%" rx="6"/>
${rows.map(pair).join("\n")}
</svg>
`;
}

/** `measured` has `{ machine, rows }` under the name of each part to replace. */
export function publish(order, measured) {
  const known = { ...JSON.parse(readFileSync(DATA, "utf8")), ...measured };
  const parts = Object.fromEntries(order.filter((name) => known[name]).map((name) => [name, known[name]]));
  writeFileSync(DATA, `${JSON.stringify(parts, null, 2)}\n`);

  const rows = Object.values(parts).flatMap((part) =>
    part.rows.filter(({ work }) => SHOWN.some((each) => each.test(work))),
  );
  const machines = [...new Set(Object.values(parts).map((part) => part.machine))].map((machine, _, { length }) => {
    const names = Object.keys(parts).filter((name) => parts[name].machine === machine);
    return `Measured on ${machine}${length > 1 ? `: ${names.join(", ")}` : ""}.`;
  });
  const page = readFileSync(PAGE, "utf8");
  assert.match(page, BETWEEN_MARKERS, "docs/performance.md has lost its bench:start and bench:end comments.");
  const table = ["", "", ...machines, "", HEAD, ...rows.map(tableLine), "", ""].join("\n");
  writeFileSync(
    PAGE,
    page.replace(BETWEEN_MARKERS, () => table),
  );
  writeFileSync(CHART, chart(rows.filter((row) => row.chart)));
}
