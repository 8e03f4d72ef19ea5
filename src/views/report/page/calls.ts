// The timeline. Only the rows in view are in the document, so its cost does not grow with the run.
import { count, duration, inert } from "../../../common/text.js";
import { dollars } from "../../../model/outcome.js";
import type { Row } from "../data.js";
import { drawAxis, drawCharts, place, type Range } from "./charts.js";
import { type Actions, detail, outcomeWord, showDetail } from "./detail.js";
import { el, head, phaseName, rows, startOf } from "./dom.js";
import { shortName } from "./names.js";
import { dearest, type Order, ranked, ranMs, slowest } from "./orders.js";
import { marked, search, sought } from "./search.js";

const ROW_PX = 26;
/** With some room to spare. */
const MARK_PX = 28;
const ORDERS = [slowest, dearest];
/** With more calls than this, bars on the whole run's axis are too thin to read. */
const ZOOM_FROM = 300;
const KINDS = ["queued", "completed", "waiting", "retried", "replayed", "setback", "failed", "cancelled"];
const LEGEND: Record<string, string> = { completed: "running", waiting: "backing off" };

interface Phase {
  title: string;
  calls: Row[];
  span: Range;
  cost: number | undefined;
}

const isCall = (item: Phase | Row | undefined): item is Row => !!item && "id" in item;
/** The last is for a refused call whose phase nothing else reached. */
const groups = [...head.phases, ""].map((): Row[] => []);
for (const row of rows) groups[row.phase]?.push(row);

let items: (Phase | Row)[] = [];
let selected: Row | undefined;
let position = -1;

const phases = el("select", { ariaLabel: "Phase" }, el("option", { value: "" }, "All phases"));
for (const [phase, group] of groups.entries())
  if (group.length > 0) phases.append(el("option", { value: `${phase}` }, phaseName(phase)));
const orders = el("select", { ariaLabel: "Order" }, el("option", { value: "-1" }, "By phase"));
for (const [n, { title }] of ORDERS.entries()) orders.append(el("option", { value: `${n}` }, `${title} first`));
const chosenOrder = (): Order | undefined => ORDERS[Number(orders.value)];
const failures = el("input", { type: "checkbox" });
const zoom = el("input", { type: "checkbox", checked: rows.length > ZOOM_FROM, onchange: draw });
const shown = el("span", { className: "quiet", role: "status" });
const axis = el("div", "track axis");
const list = el("div", { className: "list", role: "listbox", tabIndex: 0, ariaLabel: "Calls" });
const used = new Set(rows.flatMap(({ outcome, steps }) => [outcome, ...steps.map(([status]) => status)]));
const legend = KINDS.map((kind) => used.has(kind) && el("span", kind, el("i", `bar ${kind}`), LEGEND[kind] ?? kind));
const within = el("span", "quiet");
const toggles = [el("label", "", failures, "Failures only"), el("label", "", zoom, "Zoom to rows in view")];
const nameColumn = el("span", "name", shown, within);
const top = el(
  "div",
  "top",
  el("div", "tools", search, phases, orders, ...toggles, el("div", "legend", ...legend)),
  el("div", "line", nameColumn, axis, el("span", "number quiet", "Ran"), el("span", "number quiet", "Cost")),
);
export const calls = el("section", "", top, list);

function spanOf(some: Row[], start: (row: Row) => number | undefined): Range {
  const from = some.reduce((least, row) => Math.min(least, start(row) ?? row.end), head.length);
  return [from, some.reduce((most, row) => Math.max(most, row.end), from + 1)];
}

function filter(): void {
  const pattern = sought();
  const has = (text: unknown) => typeof text === "string" && pattern?.test(text.normalize());
  const matches = (row: Row) =>
    [
      row.name,
      row.id,
      row.subject,
      outcomeWord(row),
      row.message,
      row.cause,
      row.providerError,
      row.backOff,
      row.model,
      row.prompt?.text,
      row.tools?.text,
      row.answer?.text,
    ].some(has);
  const wanted = (row: Row) =>
    (!failures.checked || ["failed", "retried", "setback"].includes(row.outcome)) && (!pattern || matches(row));
  items = groups.flatMap((group, phase) => {
    const calls = phases.value === "" || phases.value === `${phase}` ? group.filter(wanted) : [];
    const unpriced = calls.some((row) => row.tokens !== undefined && row.cost === undefined);
    const cost = unpriced ? undefined : calls.reduce((sum, row) => sum + (row.cost ?? 0), 0);
    const span = spanOf(calls, (row) => row.steps[0]?.[1]);
    return calls.length > 0 ? [{ title: phaseName(phase), calls, span, cost }, ...calls] : [];
  });
  const order = chosenOrder();
  if (order) items = ranked(items.filter(isCall), order);
  calls.classList.toggle("by-cost", order === dearest);
  const n = items.filter(isCall).length;
  position = selected ? items.indexOf(selected) : -1;
  shown.textContent = `${n < rows.length ? `${n.toLocaleString("en-US")} of ` : ""}${count(rows.length, "attempt")}`;
  list.style.height = `${items.length * ROW_PX}px`;
  scrollBy(0, Math.min(0, list.getBoundingClientRect().top - top.offsetHeight));
  if (selected && !detail.hidden) showDetail(selected, actions);
  draw();
}

function phaseLine({ title, calls, span, cost }: Phase, range: Range): HTMLElement {
  return el(
    "div",
    { className: "line phase", role: "presentation" },
    el("span", "name", el("bdi", "", title), el("span", "quiet", calls.length.toLocaleString("en-US"))),
    el("div", "track", place(el("i", "bar"), range, ...span)),
    el("span", "number", duration(span[1] - span[0])),
    el("span", "number", cost === undefined ? "unknown" : cost > 0 && dollars(cost, 4)),
  );
}

function callLine(row: Row, range: Range, namePx: number): HTMLElement {
  const bars = row.steps.map(([status, at], i) =>
    place(el("i", `bar ${status}`), range, at, row.steps[i + 1]?.[1] ?? row.end),
  );
  const ran = ranMs(row);
  const mark = el("span", { className: "mark", role: "img", ariaLabel: outcomeWord(row) }, row.mark);
  const name = el("bdi", "", ...marked(shortName(row.name, namePx)));
  return el(
    "div",
    { className: `line call ${row.outcome}`, role: "option", ariaSelected: `${row === selected}` },
    el("span", { className: "name", title: inert(row.name) }, mark, name),
    el("div", "track", ...bars),
    el("span", "number", row.outcome === "replayed" ? "replayed" : ran > 0 && duration(ran)),
    el("span", "number", row.tokens !== undefined && (row.cost === undefined ? "unknown" : dollars(row.cost, 4))),
  );
}

function draw(): void {
  const above = -list.getBoundingClientRect().top;
  const first = Math.max(0, Math.floor((above + top.offsetHeight) / ROW_PX));
  const visible = items.slice(first, first + Math.ceil(innerHeight / ROW_PX) + 1);
  const zoomed = zoom.checked && visible.some(isCall) ? spanOf(visible.filter(isCall), startOf) : undefined;
  const range = zoomed ?? [0, head.length];
  const namePx = nameColumn.clientWidth - MARK_PX;
  const lines = visible.map((item, i) => {
    const line = isCall(item) ? callLine(item, range, namePx) : phaseLine(item, range);
    line.id = `row-${first + i}`;
    line.style.top = `${(first + i) * ROW_PX}px`;
    return line;
  });
  const none = el(
    "p",
    "quiet",
    rows.length > 0 ? "No call matches. A search covers only the text in this file." : "This run made no calls.",
  );
  list.replaceChildren(...(items.length > 0 ? lines : [none]));
  list.setAttribute("aria-activedescendant", `row-${position}`);
  // A phase's own line soon scrolls away.
  within.textContent = isCall(visible[0]) && !chosenOrder() ? ` · in ${phaseName(visible[0].phase)}` : "";
  drawAxis(axis, range);
  drawCharts(zoomed);
}

function select(index: number, open: boolean): void {
  const item = items[index];
  if (!isCall(item)) return;
  [selected, position] = [item, index];
  const y = list.getBoundingClientRect().top + index * ROW_PX;
  scrollBy(0, Math.min(0, y - ROW_PX - top.offsetHeight) || Math.max(0, y + 2 * ROW_PX - innerHeight));
  if (open) {
    // With an entry of its own in the history, the panel is what Back leaves.
    history[history.state === null ? "pushState" : "replaceState"](rows.indexOf(item), "");
    showDetail(item, actions);
  }
  (open ? detail : list).focus({ preventScroll: true });
  draw();
}

function move(by: number, open: boolean): void {
  const index = Math.min(items.length - 1, Math.max(isCall(items[0]) ? 0 : 1, position + by));
  select(isCall(items[index]) ? index : index + Math.sign(by), open);
}

function hide(): void {
  detail.hidden = true;
  list.focus({ preventScroll: true });
}

const actions: Actions = {
  move: (by) => move(by, true),
  close() {
    hide();
    history.back();
  },
};

function followHistory(): void {
  const row = rows[history.state ?? -1];
  if (row) reveal(row);
  else if (!detail.hidden) hide();
}

/** Lists the calls that a part of the page's summary stands for. */
export function showOnly({ query = "", failed = false, order }: { query?: string; failed?: boolean; order?: Order }) {
  [search.value, phases.value, failures.checked] = [query, "", failed];
  orders.value = `${order ? ORDERS.indexOf(order) : -1}`;
  filter();
  calls.scrollIntoView();
  list.focus({ preventScroll: true });
}

/** Opens a call, whatever the filters hide. */
export function reveal(row: Row): void {
  if (!items.includes(row)) showOnly({});
  select(items.indexOf(row), true);
}

export function startCalls(): void {
  for (const control of [search, phases, orders, failures]) control.oninput = filter;
  list.onclick = ({ clientY }) => select(Math.floor((clientY - list.getBoundingClientRect().top) / ROW_PX), true);
  list.onkeydown = (event) => {
    const page = Math.floor((innerHeight - top.offsetHeight) / ROW_PX) - 2;
    const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
    const by = ({ ...moves, Enter: 0, " ": 0 } as Record<string, number>)[event.key];
    if (by === undefined) return;
    event.preventDefault();
    move(by, by === 0);
  };
  detail.onkeydown = ({ key, altKey, metaKey, shiftKey }) => {
    const by = ({ ArrowLeft: -1, ArrowRight: 1 } as Record<string, number>)[key];
    if (by && !altKey && !metaKey && !shiftKey) actions.move(by);
  };
  addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !detail.hidden) actions.close();
    else if (event.key === "/" && event.target !== search) search.focus();
    else return;
    event.preventDefault();
  });
  addEventListener("scroll", draw);
  addEventListener("resize", draw);
  addEventListener("popstate", followHistory);
  // Closing the panel must leave the list at the call that was read last.
  history.scrollRestoration = "manual";
  filter();
  followHistory();
}
