// invokeWorkflow(): other scripts that run inside a root run. They share its thread, record, gate, budget and stop,
// and each has evidence of its own.
import { readFileSync } from "node:fs";
import { z } from "zod";
import { DslError, messageOf } from "../../protocol/errors.js";
import { displayPath, ifPresent, sha256 } from "../../protocol/files.js";
import type { Ending } from "../../protocol/messages.js";
import type { StopReason } from "../../protocol/outcome.js";
import type { ChildRun, FinishedRun, Target } from "../../protocol/result.js";
import type { ScriptSetup } from "../../protocol/thread.js";
import { check, filledText, text } from "../../protocol/validate.js";
import { claimFolder } from "../evidence/layout.js";
import type { Checkpoints } from "../evidence/lease.js";
import { resolveTarget } from "../source/catalog.js";
import { loadScript, type Script } from "../source/script.js";
import type { Closing } from "./conclude.js";
import type { Execution } from "./execution.js";
import { identityOf, openRun, workspaceFacts } from "./opening.js";
import type { Outcome } from "./outcome.js";
import type { Plan } from "./plan.js";

const key = text.regex(
  /^[A-Za-z0-9][A-Za-z0-9._:-]{0,199}$/,
  "must be letters, digits, dots, colons, dashes and underscores",
);

const callSchema = z
  .strictObject({
    child: filledText.optional(),
    name: filledText.optional(),
    scriptPath: filledText.optional(),
    packageName: filledText.optional(),
    input: text.optional(),
    items: z.array(text, "must be a list of strings").default([]),
    key,
    keys: z.array(key),
  })
  .refine(
    ({ child, name, scriptPath, packageName }) => [child, name, scriptPath, packageName].filter(Boolean).length === 1,
    "give exactly one of child, name, scriptPath and packageName",
  );

type ChildCall = z.infer<typeof callSchema>;

interface Open {
  execution: Execution;
  setup: ScriptSetup;
  entry: ChildRun;
  checkpoint: string;
  target: Target;
}

export interface Parent {
  plan: Plan;
  root: Execution;
  setup: ScriptSetup;
  lineageId: string;
  checkpoints: Checkpoints;
  execute(closing: Closing): Execution;
  /** Aborts a script's calls, and waits for them. */
  settle(execution: Execution): Promise<void>;
}

const refuse = (problem: string) => new DslError(`invokeWorkflow(): ${problem}.`);

export class SavedChildren {
  /** `childRuns` in the result. */
  readonly runs: ChildRun[] = [];
  /** By the number that the worker knows them by. The root is 0. */
  readonly open = new Map<number, Open>();
  private keys: { list: string; unused: Set<string> } | undefined;

  constructor(private readonly parent: Parent) {}

  /** Gives the script's result for a child that is skipped, or else the number of the child to start. */
  async invoke(caller: Execution, given: unknown): Promise<{ script: number } | { skipped: object }> {
    const { plan, root, checkpoints, lineageId } = this.parent;
    if (caller !== root)
      throw refuse("a saved child cannot invoke another. Use workflow(), or invoke it from the root");
    const call = check(callSchema, given, refuse);
    this.checkKey(call);
    const { target, script } = await this.load(call).catch((error) => {
      throw refuse(messageOf(error).replace(/\.$/, ""));
    });
    this.keys?.unused.delete(call.key);
    const { key, input, items } = call;
    const { workspaceDir } = this.parent.setup;
    const entry: ChildRun = { status: "running", key, workspaceDir, childScriptSha256: script.sha256 };
    const checkpoint = sha256(JSON.stringify([script.sha256, key, lineageId, input, items]));
    const done = checkpoints.read(checkpoint);
    const id = this.runs.push(entry);
    // Within one group the record decides what is reused, call by call.
    if (done && done.groupId !== root.evidence.folder.groupId) {
      Object.assign(entry, { status: "skipped", sourceRunId: done.runId });
      root.evidence.note(
        `[workflow:child-skip] key="${key}" sourceRunId=${done.runId} childScriptSha256=${script.sha256}`,
      );
      return { skipped: { status: "skipped", key, workspaceDir, sourceRunId: done.runId, result: done.result } };
    }

    const above = root.evidence.folder;
    const folder = claimFolder(above.projectRoot, { groupId: above.groupId, kind: "children" }, above.base);
    const header = {
      ...root.evidence.state.header,
      earlierUsage: undefined,
      workflow: target.ref,
      phases: script.meta.phases,
    };
    const { evidence, facts } = await openRun({ ...plan, request: { input } }, folder, header);
    evidence.reportTo(root.evidence, key);
    Object.assign(entry, { runId: folder.runId, runDir: folder.dir });
    const execution = this.parent.execute({ evidence, facts: Object.assign(facts, { target }), script });
    const setup = { ...this.parent.setup, code: script.code, input, items, continuation: [], runId: folder.runId };
    this.open.set(id, { execution, setup, entry, checkpoint, target });
    const { workspaceDirRelative: path = "", workspaceDirExplicit: explicit = false } = root.closing.facts;
    Object.assign(facts, workspaceFacts(plan.project.root, { path, explicit }), {
      scriptIdentity: identityOf(script, target, evidence),
      lineage: { rootRunId: above.runId, depth: 1, parentRunId: above.runId, parentItemKey: key },
    });
    evidence.note(
      `[workflow:lineage] rootRunId=${above.runId} depth=1 parentRunId=${above.runId} parentItemKey="${key}"`,
    );
    root.evidence.note(`[workflow:child-start] key="${key}" runId=${folder.runId} childScriptSha256=${script.sha256}`);
    return { script: id };
  }

  /** Gives the script's result for a child whose script has ended. */
  async end(id: number, ending: Ending): Promise<object> {
    const child = this.open.get(id);
    if (!child) throw new Error("A saved child ended that was not running");
    const { execution, entry, checkpoint, target } = child;
    const { key, workspaceDir, childScriptSha256 } = entry;
    await this.parent.settle(execution);
    const {
      runId,
      disposition,
      summary,
      result,
      storageRootRunId: groupId,
    } = await this.conclude(id, child, execution.outcomeOf(ending));
    const name = `The saved child "${key}" (run ${runId})`;
    if (disposition.status !== "completed") throw new DslError(`${name} ended as ${disposition.status}: ${summary}`);
    if (sha256(ifPresent(() => readFileSync(target.path)) ?? "") !== childScriptSha256) {
      throw new DslError(`${name} was edited while it ran. Resume the run to use the new script.`);
    }
    await this.parent.checkpoints.write(checkpoint, { groupId, runId, result });
    return { status: "completed", key, workspaceDir, runId, result };
  }

  /** Ends the children that the root's end has cut short. */
  async close(stopped: StopReason): Promise<void> {
    for (const [id, child] of this.open) await this.conclude(id, child, { stopped });
  }

  private async conclude(id: number, { execution, entry }: Open, outcome: Outcome): Promise<FinishedRun> {
    this.open.delete(id);
    const finished = await execution.conclude(outcome);
    const { root } = this.parent;
    entry.status = finished.disposition.status;
    for (const tree of execution.worktrees.kept) root.worktrees.inherit(tree);
    root.evidence.note(`[workflow:child-end] key="${entry.key}" runId=${finished.runId} status=${entry.status}`);
    return finished;
  }

  private checkKey({ key, keys }: ChildCall): void {
    const list = keys.join();
    if (!this.keys && new Set(keys).size < keys.length) throw refuse("keys must be unique");
    if (!keys.includes(key)) throw refuse(`the key "${key}" is not one of keys`);
    this.keys ??= { list, unused: new Set(keys) };
    if (list !== this.keys.list) throw refuse("every call of a run must give the same keys, in the same order");
    if (!this.keys.unused.has(key)) throw refuse(`the key "${key}" was already used in this run`);
  }

  private async load({ child, name, scriptPath, packageName }: ChildCall): Promise<{ target: Target; script: Script }> {
    const { project, settings } = this.parent.plan;
    const { facts, script: rootScript } = this.parent.root.closing;
    if (child !== undefined && facts.target?.kind !== "name")
      throw new Error("child needs a root that was launched by its saved name");
    const ref = scriptPath ?? name ?? packageName ?? `${facts.target?.ref.split("/")[0]}/${child}`;
    const { target } = resolveTarget(
      project,
      ref,
      scriptPath ? "scriptPath" : "name",
      packageName ? "package" : undefined,
    );
    const script = await loadScript(target.path, displayPath(project.root, target.path), settings.limits.scriptBytes);
    if (script.sha256 === rootScript?.sha256 || target.path === facts.target?.path)
      throw new Error("a workflow cannot invoke itself");
    return { target, script };
  }
}
