// The report's page. It runs in the browser.
import { count, inert, shortId } from "../../../common/text.js";
import { calls, reveal, startCalls } from "./calls.js";
import { charts } from "./charts.js";
import { detail } from "./detail.js";
import { el, factList, head, quoted, rows } from "./dom.js";

const LOST_SHOWN = 5;

const lost = rows.filter((row) => row.outcome === "failed");
const lostLines = lost
  .slice(0, LOST_SHOWN)
  .map((row) => el("li", "", el("button", { onclick: () => reveal(row) }, row.name), el("span", "", row.message)));
if (lost.length > LOST_SHOWN)
  lostLines.push(el("li", "quiet", `and ${count(lost.length - LOST_SHOWN, "more", "more")}`));
const started = head.startedAt ? ` · ${new Date(head.startedAt).toISOString().slice(0, 16).replace("T", " ")} UTC` : "";

document.title = inert(`${head.workflow} ${shortId(head.runId)} · ${head.verdict}`);
document.body.append(
  el(
    "main",
    "",
    el("header", "", el("h1", "", head.workflow), el("span", "quiet", `run ${head.runId}${started}`)),
    el("p", `verdict ${head.tone}`, head.verdict),
    lost.length > 0 && el("ul", { className: "lost", ariaLabel: "Lost calls" }, ...lostLines),
    head.summary && el("p", "", head.summary),
    ...head.notes.map((note) => el("p", "quiet", note)),
    head.result && el("details", "", el("summary", "", "Result"), ...quoted(head.result)),
    factList("facts", head.facts),
    rows.length > 0 && charts,
    calls,
  ),
  detail,
);
startCalls();
