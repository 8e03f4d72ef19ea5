// What Pi must know of our tools at start-up, and how their arguments pass through it. What a tool does loads on first use.
import type { ExtensionAPI, ToolDefinition } from "@mariozechner/pi-coding-agent";
import { fieldsOf } from "../../common/text.js";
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

const WORKFLOW_GUIDE = `Run a workflow: a script that fans work out to child agents. Each child has your tools, sees none of this conversation, and costs money, so use this when asked for a workflow or the work is too wide for one context. Give one of name, scriptPath or source. After a failure, fix the script and give resumeFromRunId: finished calls are reused.

source is sandboxed JavaScript (no imports or network) with top-level await; it returns the result:

export const meta = { name: "audit", description: "Find and verify bugs" }
const found = await parallel(args.dirs.map((dir) => () =>
  agent(\`List likely bugs in \${dir}\`, { label: dir, schema: { type: "array", items: { type: "string" } } })))
phase("verify")
return pipeline(found.filter(Boolean).flat(), (bug) => agent(\`Confirm or refute: \${bug}\`))

agent(prompt, options) gives the child's text, or the value that fits options.schema, or null if the child died. Options: label, phase, schema, model, effort, agentType ("Explore" only reads), isolation: "worktree".
parallel(functions) runs them at once. pipeline(items, ...stages) takes each item through the stages on its own; a stage gets (previous, item, index). A branch that throws gives null.
sh\`npm test \${file}\` gives { exitCode, stdout, stderr }. Also: glob(pattern), readFile(path), ask(question), phase(title), log(text), args, workflow(name, args). Prompts must stand alone. Bound every loop. To save a script, copy it to .claude/workflows/NAME.js.`;

const WORKFLOW_PARAMETERS = closed({
  action: { type: "string", enum: ["run", "status", "result", "stop"], description: "Default: run" },
  runId: text("For status, result or stop"),
  background: { type: "boolean", description: "Return at once. You are told when the run ends, so do not poll" },
  name: text("A saved workflow"),
  scriptPath: text("A script, relative to the project"),
  script: text("A saved name or a path"),
  source: text("An inline script"),
  args: text("A JSON object or list, or plain text"),
  input: text("The script's input"),
  inputValue: text("JSON for its inputSchema"),
  items: { type: "array", items: { type: "string" }, description: "For items()" },
  runName: text("Work in this named workspace"),
  workspaceDir: text("Work in this project folder"),
  resumeFromRunId: text("Reuse this run's answers"),
  redo: { type: "array", items: { type: "string" }, description: "Labels to run again" },
  keepAnswers: { type: "boolean" },
  keepFailures: { type: "boolean", description: "Do not retry failures that the script caught" },
  allowDrift: { type: "boolean", description: "Resume although files have changed" },
  continuation: closed({
    originRunId: { type: "string" },
    artifactRefs: { type: "array", items: closed(allOf("string", "runId", "artifactId", "name", "sha256")) },
  }),
  force: { type: "boolean" },
  remote: text("A queue of workers"),
  rehearse: { type: "boolean", description: "Use a free placeholder model" },
  answers: { type: "object", description: "Rehearsal answers, by label" },
  noOperator: { type: "boolean" },
  budget: {
    description: "Limits. 0 leaves one unset",
    ...closed({
      ...allOf("integer", "concurrency", "totalAgents", "runtimeMs", "timeoutMs", "toolCalls", "turns", "totalTokens"),
      costUsd: { type: "number" },
    }),
  },
});

export const WORKFLOW_TOOL = {
  name: "workflow",
  label: "Workflow",
  approval: "exec",
  description: WORKFLOW_GUIDE,
  prepareArguments: prepareLaunch,
  parameters: WORKFLOW_PARAMETERS,
};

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
  description:
    "Check a workflow script without running it. Each problem comes with its line and how to fix it. " +
    'With no mode, a script with profile "standard" gets the compatibility grammar, and any other is checked for mistakes.',
  ...taking(["path"], {
    path: text("The script, relative to the project"),
    mode: { type: "string", enum: CHECK_MODES },
  }),
  execute: async (_id, params, _signal, _onUpdate, ctx) => (await import("./check.js")).checkTool(params, ctx.cwd),
} as ToolDefinition;

/** Leaves every other tool as it is. */
export function setToolActive(api: ExtensionAPI, name: string, active: boolean): void {
  const tools = api.getActiveTools();
  if (tools.includes(name) === active) return;
  api.setActiveTools(active ? [...tools, name] : tools.filter((tool) => tool !== name));
}

/** Pi coerces whatever does not fit its declared type, so this reads the arguments first. */
function prepareLaunch(sent: unknown): Record<string, unknown> {
  // Claude Code's tool of this name takes the first two, and ignores them. An interrupted run resumes like any other.
  const { title: _title, description: _about, recoverInterrupted: _recover, ...ours } = fieldsOf(sent);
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
  const fills =
    Object.keys(rest).some((name) => name !== "budget" && !(name in meant)) || Object.values(limits).some(isEmpty);
  if (costUsd === "none")
    throw new Error("Only the user can lift the limit on cost, with --max-cost none. Leave it out.");
  if (costUsd === 0 && !fills) throw new Error("budget.costUsd must be above 0. To spend nothing, give rehearse.");
  const args = parsed(given) ?? "";
  const noValue = value === "" || (isEmpty(value) && (fills || input !== "" || given !== undefined));
  const noArgs = args === "" || (isEmpty(args) && (fills || input !== "" || !noValue || "resumeFromRunId" in meant));
  // Both are declared as text, since no one type covers all JSON. As JSON they pass Pi unchanged.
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
