// What Pi must know at start-up. It is plain data, so that loading the extension loads nothing else.
export const RECEIPT = "locus-workflow-run";
export const RESULT_RECEIPT = "locus-workflow-result";
export const INFO = "locus-workflow-info";
export const FUSION_RESULT = "fusion-result";
/** From the project's root. */
export const FUSION_CONFIG = ".locus-pi/fusion/config.json";

const text = (description: string) => ({ type: "string", description });
const closed = (properties: object) => ({ type: "object", additionalProperties: false, properties });
const positive = { type: "integer", minimum: 1 };

export const WORKFLOW_TOOL = {
  name: "workflow",
  label: "Workflow",
  approval: "exec",
  description:
    "Run a workflow script, which fans work out to child agents, and wait for its result. " +
    "Give one of name, scriptPath or script. To go on with an earlier run, give resumeFromRunId alone.",
  parameters: closed({
    name: text("A saved workflow"),
    scriptPath: text("A script, relative to the project"),
    script: text("A saved name or a path"),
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
