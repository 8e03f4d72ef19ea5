// What Pi must know at start-up. It is plain data, so that loading the extension loads nothing else.
export const RECEIPT = "locus-workflow-run";
export const RESULT_RECEIPT = "locus-workflow-result";
export const INFO = "locus-workflow-info";
export const FUSION_RESULT = "fusion-result";
/** How much of a result a model is shown. */
export const RESULT_CHARS = 8000;
/** From the project's root. */
export const FUSION_CONFIG = ".locus-pi/fusion/config.json";

const text = (description: string) => ({ type: "string", description });
const closed = (properties: object) => ({ type: "object", additionalProperties: false, properties });
const positive = { type: "integer", minimum: 1 };

const WORKFLOW_GUIDE = `Run a workflow: a script that fans work out to child agents. Each child is a fresh session with your tools, sees none of this conversation, and costs money, so use this when the user asks for a workflow or the work is too wide for one context. Give one of name, scriptPath or source. After a failure, fix the script if need be and give resumeFromRunId: finished calls are reused.

source is sandboxed JavaScript (no imports, files or network) with top-level await; what it returns is the result:

export const meta = { name: "audit", description: "Find and verify bugs" }
const found = await parallel(args.dirs.map((dir) => () =>
  agent(\`List likely bugs in \${dir}\`, { label: dir, schema: { type: "array", items: { type: "string" } } })))
phase("verify")
return pipeline(found.filter(Boolean).flat(), (bug) => agent(\`Confirm or refute: \${bug}\`))

agent(prompt, options) gives the child's text, or the value that fits options.schema, or null if the child died. Options: label, phase, schema, model, effort, agentType ("Explore" only reads), isolation: "worktree".
parallel(functions) runs them at once. pipeline(items, ...stages) takes each item through the stages on its own; a stage gets (previous, item, index). A branch that throws gives null.
Also: phase(title), log(text), args, workflow(name, args), setTimeout. Prompts must stand alone. Bound every loop. To keep a script under a name, copy it to .claude/workflows/NAME.js.`;

export const WORKFLOW_TOOL = {
  name: "workflow",
  label: "Workflow",
  approval: "exec",
  description: WORKFLOW_GUIDE,
  parameters: closed({
    action: { type: "string", enum: ["run", "status", "result", "stop"], description: "Default: run" },
    runId: text("The run for status, result or stop"),
    background: { type: "boolean", description: "Return at once. You are told when the run ends, so do not poll" },
    name: text("A saved workflow"),
    scriptPath: text("A script, relative to the project"),
    script: text("A saved name or a path"),
    source: text("A script, written inline. It is saved with the run"),
    args: { description: "Any JSON, for the script's args" },
    input: text("The script's input"),
    items: { type: "array", items: { type: "string" }, description: "What the script gets from items()" },
    runName: text("Work in .locus-pi/workspaces/<runName>"),
    workspaceDir: text("Work in this folder of the project"),
    resumeFromRunId: text("Reuse the answers of this run"),
    keepFailures: { type: "boolean", description: "On a resume, do not retry failures that the script caught" },
    allowDrift: { type: "boolean", description: "Resume although files that the run wrote have changed" },
    recoverInterrupted: { type: "boolean" },
    continuation: closed({
      originRunId: { type: "string" },
      artifactRefs: {
        type: "array",
        items: closed(
          Object.fromEntries(["runId", "artifactId", "name", "sha256"].map((key) => [key, { type: "string" }])),
        ),
      },
    }),
    force: { type: "boolean" },
    rehearse: { type: "boolean", description: "Use a free placeholder model" },
    answers: { type: "object", description: "Rehearse with these answers, by label" },
    noOperator: { type: "boolean" },
    budget: closed({
      concurrency: positive,
      totalAgents: positive,
      runtimeMs: positive,
      timeoutMs: positive,
      toolCalls: positive,
      turns: positive,
      totalTokens: positive,
      costUsd: { type: "number", exclusiveMinimum: 0 },
    }),
  }),
};

const filled = (description: string) => ({ ...text(description), minLength: 1 });

export const FUSION_TOOL = {
  name: "fusion",
  label: "Fusion",
  approval: "exec",
  description:
    "Put one hard question to the user's panel of models, and get a judge's answer drawn from theirs. " +
    "It costs one call for each of them. They see nothing of this conversation, so pass what they need as context.",
  parameters: {
    ...closed({
      question: filled("A question that stands on its own"),
      context: filled("Material that every member gets verbatim"),
      output: filled("The form that the judge's answer should take"),
    }),
    required: ["question"],
  },
};
