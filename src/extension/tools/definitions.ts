// What Pi must know of our tools at start-up, and how their arguments pass through it. What a tool does loads on first use.
import { isDeepStrictEqual } from "node:util";
import type { Tool } from "@mariozechner/pi-ai";
import type { ExtensionAPI, ToolDefinition } from "@mariozechner/pi-coding-agent";
import { fieldsOf } from "../../common/text.js";
import type { Pi } from "../../host/runners/pi/adapter.js";
import { CHECK_MODES } from "../../model/diagnostics.js";
import { removedFromLaunch } from "../../model/dsl.js";
import { asMeant, closed, isEmpty, type Portable, parsed } from "../../model/tool-arguments.js";

/** From the project's root. */
export const FUSION_CONFIG = ".locus-pi/fusion/config.json";

const text = (description: string) => ({ type: "string", description });
const allOf = (type: string, ...names: string[]) => Object.fromEntries(names.map((name) => [name, { type }]));

function taking(required: string[], properties: Record<string, Portable>) {
  const parameters = closed(properties, required);
  return { parameters, prepareArguments: (sent: unknown) => asMeant(parameters, sent) };
}

/** Each request of the user's session pays for these, so the guide tells of the rest. */
const DECLARED = {
  action: { type: "string", enum: ["run", "guide", "status", "result", "stop"] },
  ...allOf("string", "name", "scriptPath", "source", "input", "resumeFromRunId"),
  args: text("JSON, or plain text"),
  runId: text("For status, result or stop"),
  background: { type: "boolean", description: "You are told when it ends" },
  rehearse: { type: "boolean", description: "Free dry run" },
  options: text("JSON: budget, items and more; see guide"),
};

const TEXTS = { type: "array", items: { type: "string" } };

/** Those that are not declared come in `options`, or beside it. */
export const WORKFLOW_PARAMETERS = closed({
  ...DECLARED,
  ...allOf("string", "script", "inputValue", "runName", "workspaceDir", "remote"),
  ...allOf("boolean", "keepAnswers", "keepFailures", "allowDrift", "force", "noOperator"),
  items: TEXTS,
  redo: TEXTS,
  answers: { type: "object" },
  continuation: closed({
    originRunId: { type: "string" },
    artifactRefs: { type: "array", items: closed(allOf("string", "runId", "artifactId", "name", "sha256")) },
  }),
  budget: closed({
    ...allOf("integer", "concurrency", "totalAgents", "runtimeMs", "timeoutMs", "toolCalls", "turns", "totalTokens"),
    costUsd: { type: "number" },
  }),
});

export function workflowDefinition({ ai }: Pi) {
  const name = "workflow";
  const whole = { name, description: "", parameters: WORKFLOW_PARAMETERS } as Tool;
  return {
    name,
    label: "Workflow",
    approval: "exec",
    description:
      "Run a script that fans work out to child agents. They cost money: use it when asked, or for work too wide for one context. " +
      'Give a saved name, scriptPath or inline source. Call action "guide" before writing a script. ' +
      "After a failure, resumeFromRunId reuses finished calls.",
    parameters: { type: "object", properties: DECLARED },
    // Pi checks only what is declared. This leaves the user's gates one checked form, however a parameter came.
    prepareArguments: (sent: unknown) =>
      ai.validateToolArguments(whole, { type: "toolCall", id: "", name, arguments: prepareLaunch(sent) }),
  };
}

export const FUSION_TOOL = {
  name: "fusion",
  label: "Fusion",
  approval: "exec",
  description:
    "Put one hard question to the user's panel of models, and get a judge's answer drawn from theirs. " +
    "It costs one call for each of them. They see nothing of this conversation, so pass what they need as context.",
  ...taking(["question"], {
    question: text("A question that stands on its own"),
    context: text("Material that every member gets verbatim"),
    output: text("The form that the judge's answer should take"),
  }),
};

/** For the session and its children. */
export const CHECK_TOOL = {
  name: "workflow_check_source",
  label: "Check workflow source",
  approval: "read",
  description: "Check a workflow script without running it.",
  ...taking(["path"], { path: { type: "string" }, mode: { type: "string", enum: CHECK_MODES } }),
  execute: async (_id, params, _signal, _onUpdate, ctx) => (await import("./check.js")).checkTool(params, ctx.cwd),
} as ToolDefinition;

/** Leaves every other tool as it is. */
export function setToolActive(api: ExtensionAPI, name: string, active: boolean): void {
  const tools = api.getActiveTools();
  if (tools.includes(name) === active) return;
  api.setActiveTools(active ? [...tools, name] : tools.filter((tool) => tool !== name));
}

/** The parameters in `options`. */
function optionsOf(sent: Record<string, unknown>): Record<string, unknown> {
  const { options, ...beside } = asMeant(WORKFLOW_PARAMETERS, { ...sent, options: parsed(sent.options) });
  if (options === undefined || options === "null") return {};
  if (fieldsOf(options) !== options || Array.isArray(options) || "options" in fieldsOf(options))
    throw new Error('options must be one JSON object of parameters, such as {"budget":{"costUsd":5}}.');
  const inside = fieldsOf(options);
  const twice = Object.keys(beside).find(
    (name) => name in inside && !isDeepStrictEqual(parsed(inside[name]), parsed(sent[name])),
  );
  if (twice) throw new Error(`${twice} is in options and also beside it. Give it once.`);
  return inside;
}

/** Pi coerces whatever does not fit its declared type, so this reads the arguments first. */
function prepareLaunch(sent: unknown): Record<string, unknown> {
  const inside = optionsOf(fieldsOf(sent));
  const all: Record<string, unknown> = { ...fieldsOf(sent), ...inside };
  if (!isEmpty(inside)) delete all.options;
  else if ("options" in all) all.options = "";
  // Claude Code's tool of this name takes the first two, and ignores them. An interrupted run resumes like any other.
  const { title: _title, description: _about, recoverInterrupted: _recover, ...ours } = all;
  const { args: given, inputValue: value = "", ...rest } = ours;
  const meant = asMeant(WORKFLOW_PARAMETERS, rest);
  const { input = "", items = [] } = meant;
  if (typeof input !== "string") throw new Error("input must be a string.");
  if (!Array.isArray(items) || items.some((item) => typeof item !== "string"))
    throw new Error("items must be a list of strings.");
  const removed = removedFromLaunch(meant);
  if (removed) throw new Error(removed);

  // An empty value can also be meant. It is surely a blank only beside other blanks.
  const { costUsd, ...limits } = fieldsOf(parsed(rest.budget));
  const blanks = Object.keys(rest).filter((name) => name !== "budget" && !(name in meant));
  // A model that must fill every declared parameter still chooses what it puts in `options`.
  const fills = (name: string) =>
    blanks.some((blank) => blank in inside || !(name in inside)) || Object.values(limits).some(isEmpty);
  if (costUsd === "none")
    throw new Error("Only the user can lift the limit on cost, with --max-cost none. Leave it out.");
  if (costUsd === 0 && !fills("budget"))
    throw new Error("budget.costUsd must be above 0. To spend nothing, give rehearse.");
  const args = parsed(given) ?? "";
  const hasArgs = "inputValue" in inside ? !isEmpty(args) : given !== undefined;
  const noValue = value === "" || (isEmpty(value) && (fills("inputValue") || input !== "" || hasArgs));
  const noArgs =
    args === "" || (isEmpty(args) && (fills("args") || input !== "" || !noValue || "resumeFromRunId" in meant));
  // Both are typed as text, since no one type covers all JSON. As JSON they pass Pi unchanged.
  if (!noValue) meant.inputValue = JSON.stringify(parsed(value));
  return noArgs ? meant : { ...meant, args: JSON.stringify(args) };
}

/** Undoes what `prepareLaunch` did to `args` or `inputValue`, unless an extension has since put something else there. */
export function argsOf(prepared: unknown): unknown {
  try {
    return typeof prepared === "string" ? JSON.parse(prepared) : prepared;
  } catch {
    return prepared;
  }
}
