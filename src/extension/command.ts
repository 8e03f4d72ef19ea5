// The verbs of `/workflows`. `/workflow-stop` is its `stop`.
import { RUN_FLAGS } from "../protocol/flags.js";
import { table } from "../views/table.js";
import { check } from "./check.js";
import { continueRequest } from "./continue-verb.js";
import { roles } from "./roles-verb.js";
import { resumeRequest, runRequest, runToEnd } from "./run-verb.js";
import { type Command, inBackground } from "./verbs.js";

export const WORKFLOWS: Command = {
  name: "workflows",
  verbs: [
    {
      verb: "run",
      usage: "<name|path> [options] [--] [input]",
      description: "Run a workflow",
      handler: (invocation) => inBackground(invocation, () => runToEnd(invocation, runRequest)),
    },
    {
      verb: "resume",
      usage: "<run> [options]",
      description: "Go on with a run, reusing its answers",
      handler: (invocation) => inBackground(invocation, () => runToEnd(invocation, resumeRequest)),
    },
    {
      verb: "continue",
      usage: "<run> [--answer <text>]",
      description: "Answer the questions that a run ended with",
      handler: (invocation) => inBackground(invocation, () => runToEnd(invocation, continueRequest)),
    },
    {
      verb: "stop",
      usage: "[run|last]",
      description: "Stop a run, here or in another process",
      handler: ({ runs, rest, ctx }) => runs.stop(rest.trim(), ctx.cwd),
    },
    {
      verb: "check",
      usage: "<name|path>... [--mode compatibility|orchestration-only]",
      description: "Check scripts without running them",
      handler: check,
    },
    {
      verb: "roles",
      usage: "[role [provider/id[:thinking]|none]]",
      description: "Show the model roles, or assign one",
      handler: roles,
    },
  ],
  notes: [
    "",
    "Options of run:",
    ...table(RUN_FLAGS.map(({ name, value, help }) => [`  ${name}${value ? ` <${value}>` : ""}`, help])),
  ],
};
