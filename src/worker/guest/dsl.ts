// The `dsl` argument of a script. Scripts destructure it, so nothing here uses `this`.

import { frozen } from "../../common/json.js";
import { fieldsOf, isLabel } from "../../common/text.js";
import { PHASE_HAS_NO_BODY, REMOVED, removedName } from "../../model/dsl.js";
import type { ScriptSetup } from "../../protocol/worker.js";
import { createFusion } from "./fusion.js";
import type { clockAndChance } from "./globals.js";
import { Groups } from "./groups.js";
import { blocking, type Context, log, setPhase } from "./link.js";
import { agentCaller, commandTag, runSubworkflow, stepMethods } from "./steps.js";
import { optionsJson, refuseInexact, refuseRemoved, show } from "./values.js";

export type Setup = Omit<ScriptSetup, "code">;

const REMOVED_METHODS = Object.fromEntries(
  Object.keys(REMOVED.dsl).map((name) => {
    const fields = name === "runWorkspaceDir" && {
      name: "WorkflowRunWorkspaceRemovedError",
      code: "WORKFLOW_RUN_WORKSPACE_REMOVED",
    };
    const stub = () => {
      throw Object.assign(new Error(removedName("dsl", [name])), fields);
    };
    return [name, stub];
  }),
);

export function createDsl(context: Context, setup: Setup, chance: ReturnType<typeof clockAndChance>) {
  const groups = new Groups(context, false);
  const items = Object.freeze(setup.items);
  const continuation = frozen(setup.continuation);
  const ask = (name: string, args: unknown) => blocking(context.get(), name, args);

  function inlineInput(given: unknown): unknown {
    if (given === undefined || typeof given === "string") return given;
    if (Object.keys(fieldsOf(given)).sort().join() !== "inputSchema,inputValue")
      throw new Error("workflow(): input must be a string, or { inputValue, inputSchema } with both and no more.");
    const { inputValue, inputSchema } = fieldsOf(given);
    refuseInexact("workflow", "inputValue", inputValue);
    refuseInexact("workflow", "inputSchema", inputSchema);
    const copy = frozen(inputValue);
    ask("checkInput", { inputValue: copy, inputSchema });
    return copy;
  }

  async function workflow(body: unknown, given?: unknown): Promise<unknown> {
    if (typeof body !== "function") throw new TypeError("workflow() takes a function.");
    const input = inlineInput(given);
    const branch = context.get();
    log(branch, "[workflow:enter]", "runtime");
    const result: unknown = await body(dsl, input);
    log(branch, "[workflow:exit]", "runtime");
    return result;
  }

  function phase(name: unknown, body?: unknown): void {
    if (typeof body === "function") throw new TypeError(PHASE_HAS_NO_BODY);
    if (!isLabel(name)) throw new Error("phase() takes one line of text, not blank.");
    setPhase(context.get(), name);
  }

  function publish(primary: boolean, name: unknown, text: unknown, stage: unknown = context.get().phase): unknown {
    refuseRemoved("publishPrimaryArtifact", text);
    return Object.freeze(ask(primary ? "publishPrimary" : "publish", { name, text, stage }));
  }

  const dsl = Object.freeze({
    ...REMOVED_METHODS,
    ...stepMethods(context, "module"),
    agent: agentCaller(context, "agent", optionsJson, frozen),
    fusion: createFusion(context, groups),
    promptFile: async (path: unknown, variables?: unknown) => ask("promptFile", { path, variables }),
    sh: commandTag(context),
    workflow,
    invokeWorkflow: (given: unknown) => runSubworkflow(context, given),
    consumeTextArtifact: (given: unknown) => frozen(ask("consume", given)),
    continuationArtifacts: () => continuation,
    awaitOperator: (given: unknown) => void ask("awaitOperator", given),
    phase,
    parallel: (thunks: unknown, options?: unknown) => groups.parallel(thunks, options),
    pipeline: (list: unknown, ...stages: unknown[]) => groups.pipeline(list, stages),
    log: (message: unknown) => log(context.get(), show(message)),
    items: () => items,
    now: chance.now,
    random: chance.random,
    projectRoot: () => setup.projectRoot,
    workspaceDir: () => setup.workspaceDir,
    publishArtifact: (name: unknown, text: unknown) => publish(false, name, text),
    publishPrimaryArtifact: (name: unknown, text: unknown, stage?: unknown) => publish(true, name, text, stage),
  });
  return dsl;
}

/** How a module's entry is called. Beside a typed value, text is the answer that a continuation brings. */
export function entryCall(dsl: unknown, { input, inputValue }: Setup) {
  if (inputValue === undefined) return { args: [dsl, input], untyped: true };
  return {
    args: [dsl, frozen(inputValue), input === undefined ? undefined : Object.freeze({ operatorAnswer: input })],
  };
}
