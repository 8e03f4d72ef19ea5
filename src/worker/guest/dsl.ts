// The `dsl` argument of a script. Scripts destructure it, so nothing here uses `this`.

import type { SyncCall } from "../../protocol/messages.js";
import { REMOVED, removedName } from "../../protocol/removed.js";
import { isLabel } from "../../protocol/text.js";
import type { Reply, ScriptSetup } from "../../protocol/thread.js";
import { createFusion } from "./fusion.js";
import { type clockAndChance, log } from "./globals.js";
import { Groups } from "./groups.js";
import { type Context, type Link, parse, rebuild, sync } from "./link.js";
import { frozen, optionsJson, refuseRemoved, show } from "./values.js";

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

export function createDsl(link: Link, context: Context, setup: Setup, chance: ReturnType<typeof clockAndChance>) {
  const groups = new Groups(context);
  const items = Object.freeze(setup.items);
  const continuation = frozen(setup.continuation);
  const ask = (call: SyncCall) => sync(context.get(), call);

  function agent(prompt: unknown, options?: unknown): Promise<unknown> {
    const site = new Error();
    return new Promise((resolve, reject) => {
      const { id: branch, phase } = context.get();
      const json = options === undefined ? undefined : optionsJson(options);
      const id = link.listen((text: string | undefined, replyJson: string) => {
        link.forget(id);
        if (text !== undefined) return resolve(text);
        const reply: Reply = parse(replyJson);
        if (reply.error) reject(rebuild(reply.error, site));
        else resolve(frozen(reply.value));
      });
      // The host refuses a blank prompt, with the message that suits any other bad one.
      link.bridge.ask(id, branch, typeof prompt === "string" ? prompt : "", phase, json);
    });
  }

  function invokeWorkflow(given: unknown): Promise<unknown> {
    const site = new Error();
    return new Promise((resolve, reject) => {
      const { id: branch, phase } = context.get();
      const { script, skipped } = ask({ name: "invoke", given }) as { script?: number; skipped?: object };
      if (skipped) return resolve(skipped);
      const id = link.listen((_: undefined, json: string) => {
        link.forget(id);
        const reply: Reply = parse(json);
        if (reply.error) reject(rebuild(reply.error, site));
        else resolve(reply.value);
      });
      const keys = [(given as { key: string }).key];
      link.send({ t: "group", id, branch, phase, kind: "child", script, keys, ordinal: 0, total: 1 });
    });
  }

  async function workflow(body: unknown, input?: unknown): Promise<unknown> {
    if (typeof body !== "function") throw new TypeError("workflow() takes a function.");
    if (input !== undefined && typeof input !== "string") throw new Error("workflow(): input must be a string.");
    const branch = context.get();
    const mark = (message: string) =>
      link.send({ t: "log", branch: branch.id, phase: branch.phase, message, source: "runtime" });
    mark("[workflow:enter]");
    const result: unknown = await body(dsl, input);
    mark("[workflow:exit]");
    return result;
  }

  function phase(name: unknown): void {
    if (!isLabel(name)) throw new Error("phase() takes one line of text, not blank.");
    const branch = context.get();
    branch.phase = name;
    link.send({ t: "phase", branch: branch.id, phase: name });
  }

  function publish(primary: boolean, artifact: unknown, text: unknown, stage: unknown = context.get().phase): unknown {
    refuseRemoved("publishPrimaryArtifact", text);
    return Object.freeze(ask({ name: "publish", primary, artifact, text, stage }));
  }

  const dsl = Object.freeze({
    ...REMOVED_METHODS,
    agent,
    fusion: createFusion(context, groups, agent),
    promptFile: async (path: unknown, variables?: unknown) => ask({ name: "promptFile", path, variables }),
    workspace: async (label: unknown, ref: unknown) => ask({ name: "workspace", label, ref }),
    workflow,
    invokeWorkflow,
    consumeTextArtifact: (given: unknown) => frozen(ask({ name: "consume", given })),
    continuationArtifacts: () => continuation,
    awaitOperator: (given: unknown) => void ask({ name: "awaitOperator", given }),
    phase,
    parallel: (thunks: unknown, options?: unknown) => groups.parallel(thunks, options),
    pipeline: (list: unknown, ...stages: unknown[]) => groups.pipeline(list, stages),
    log: (message: unknown) => log(context, show(message)),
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
