// Everything that a script can ask of the host: the kinds of step, and what is answered at once.
import * as z from "zod";
import { DslError } from "../../common/errors.js";
import { sha256 } from "../../common/files.js";
import { check } from "../../common/validate.js";
import type { Place } from "../../protocol/messages.js";
import type { RunContext } from "../context/run.js";
import type { ScriptContext } from "../context/script.js";
import { Agents } from "./agent/agent.js";
import { Panels } from "./agent/fusion.js";
import { Personas } from "./agent/personas.js";
import { awaitOperator, consume, publish } from "./artifacts.js";
import { askKind } from "./ask.js";
import { Commands } from "./commands/sh.js";
import { globKind } from "./files/glob.js";
import { readFileKind } from "./files/read-file.js";
import type { Kind } from "./kind.js";
import { diffKind, mergeKind } from "./merge.js";
import { PromptFiles } from "./prompt-files.js";
import { Subworkflows } from "./subworkflow.js";
import { checkInline } from "./typed-input.js";
import { workspaceKind } from "./workspace.js";

/** The script's thread stands still meanwhile, so these must be quick. Each throws a `DslError` for the script. */
type Blocking = (script: ScriptContext, args: unknown, at: Place) => unknown;

export interface Table {
  kinds: Map<string, Kind>;
  blocking: Map<string, Blocking>;
}

const identitySchema = z.object({ agent: z.string(), handle: z.string() });

export function tableFor(run: RunContext): Table {
  const personas = new Personas(run.launch.project);
  const agents = new Agents(run, personas);
  const panels = new Panels(run, agents);
  const subworkflows = new Subworkflows(run);
  const prompts = new PromptFiles();

  const kinds: Record<string, Kind> = {
    agent: agents,
    leg: panels,
    sh: new Commands(run, agents.scripted),
    ask: askKind(run, agents.scripted),
    glob: globKind,
    readFile: readFileKind,
    workspace: workspaceKind(run),
    diff: diffKind(run),
    merge: mergeKind(run),
    subworkflow: subworkflows.start,
    subworkflowEnd: subworkflows.end,
  };

  const blocking: Record<string, Blocking> = {
    publish: (script, args) => publish(script, "published", args),
    publishPrimary: (script, args) => publish(script, "primary", args),
    consume,
    awaitOperator,
    promptFile: (script, args) => prompts.render(script, args),
    checkInput: (script, args) => checkInline(args, (message) => script.warn(message)),
    openPanel: (script, args, at) => panels.open(script, args, at),
    closePanel: (_script, id) => panels.release(String(id)),
    spent: () => run.budgets.used.totalTokens,
    setup: (script) => script.setup(run.record.version),
    // What a name stands for is part of a step's key, so that a changed persona or another tree runs it again.
    identify({ dialect, worktrees }, args) {
      const { agent, handle } = check(identitySchema, args, DslError.of("agent"));
      const tree = worktrees.find(handle);
      return sha256(JSON.stringify([personas.find(agent, dialect), tree?.name ?? tree?.path]));
    },
  };

  return { kinds: new Map(Object.entries(kinds)), blocking: new Map(Object.entries(blocking)) };
}
