// Subworkflows, which users know as saved children: other scripts that run inside a root run. They share its thread,
// record, gate, budget and stop, and each has evidence of its own. A subworkflow's start is one step, and its end another.
import { readFileSync } from "node:fs";
import * as z from "zod";
import { Gate } from "../../common/async.js";
import { DslError, messageOf } from "../../common/errors.js";
import { displayPath, ifPresent, sha256 } from "../../common/files.js";
import { sortedJson } from "../../common/json.js";
import { slug } from "../../common/text.js";
import { check, filledText, json } from "../../common/validate.js";
import { invokeSchema } from "../../model/options.js";
import type { FinishedRun, SubworkflowRun } from "../../model/result.js";
import { isTyped, type Target } from "../../model/workflow.js";
import { type Ending, endingSchema } from "../../protocol/messages.js";
import { locationOf, resolveTarget } from "../catalog/resolve.js";
import { type Ask, requireConsent } from "../context/consent.js";
import { endScript } from "../context/ending.js";
import { gateImports } from "../context/imports.js";
import { lineageOf, type ScriptToRun } from "../context/launch.js";
import type { Outcome } from "../context/outcome.js";
import type { RunContext } from "../context/run.js";
import { ScriptContext } from "../context/script.js";
import { loadScript } from "../script/script.js";
import { Checkpoints } from "../store/writer.js";
import { type Kind, type Step, simpleKind } from "./kind.js";
import { typedInput } from "./typed-input.js";

/** What a script asks for when it invokes another, in either dialect. */
interface Invocation {
  ref: string;
  kind?: Target["kind"];
  only?: Target["source"];
  given: ScriptToRun["given"];
  key: string;
  /** What a resume knows it by. */
  name: string;
}

interface Open {
  script: ScriptContext;
  entry: SubworkflowRun;
  checkpoint: string;
}

const namedSchema = z.object({
  target: z.union([filledText, z.object({ scriptPath: filledText })], "must be a name, or { scriptPath }"),
  args: json.optional(),
});
const endSchema = z.object({ script: z.int(), ending: endingSchema });

export class Subworkflows {
  /** By the number that the worker knows them by. */
  private readonly open = new Map<number, Open>();
  /** They start in the order asked, which a resume then repeats. */
  private readonly starting = new Gate(1);
  private readonly checkpoints: Checkpoints;
  /** The digests of the scripts whose imports have passed the gates, which may have asked a person. */
  private readonly gated = new Set<string>();
  private keys: { list: string; unused: Set<string> } | undefined;
  private named = 0;

  readonly start: Kind = {
    ...simpleKind("invokeWorkflow", z.unknown(), (_args, { step }) => this.starting.within(() => this.invoke(step))),
    repeated: true,
    close: () => this.close(),
  };

  readonly end: Kind = {
    ...simpleKind("invokeWorkflow", endSchema, ({ script, ending }) => this.finish(script, ending)),
    repeated: true,
  };

  constructor(private readonly run: RunContext) {
    this.checkpoints = new Checkpoints(run.launch.project.root, run.root.workspace, run.lease);
  }

  /** Gives the script's result for one that is skipped, or else the number and name of the one to run. */
  private async invoke({ script: caller, args }: Step): Promise<object> {
    const { root, launch } = this.run;
    // Before the call is read, which would hold it to the root's keys.
    if (caller !== root) throw new DslError("A saved child cannot invoke another. Invoke it from the root.");
    const method = root.dialect === "claude" ? "workflow" : "invokeWorkflow";
    const invocation = root.dialect === "claude" ? this.readNamed(args) : this.readKeyed(args);
    const { key, name } = invocation;
    const { target, code, given } = await this.load(invocation).catch((error) => {
      throw new DslError(`${method}(): ${messageOf(error)}`);
    });
    // A key is spent once its script is found, even if that then fails.
    this.keys?.unused.delete(key);
    const { workspaceDir } = root;
    const entry: SubworkflowRun = { status: "running", key, workspaceDir, childScriptSha256: code.sha256 };
    const lineageId = lineageOf(launch, root.runId);
    const value = isTyped(code.meta) ? sortedJson([given.inputValue, given.args]) : "";
    const checkpoint = sha256(JSON.stringify([code.sha256, key, lineageId, given.input, given.items]) + value);
    const done = this.checkpoints.read(checkpoint);
    const id = root.subworkflows.push(entry);
    // Within one family the record decides what is reused, call by call.
    if (done && done.groupId !== root.evidence.folder.familyId) {
      Object.assign(entry, { status: "skipped", sourceRunId: done.runId });
      root.evidence.note("child-skip", `key="${key}" sourceRunId=${done.runId} childScriptSha256=${code.sha256}`);
      return { status: "skipped", key, workspaceDir, sourceRunId: done.runId, result: done.result };
    }
    const header = {
      ...root.evidence.state.header,
      earlierUsage: undefined,
      workflow: target.ref,
      phases: code.meta.phases,
    };
    const script = await ScriptContext.open(launch, { header, target, script: code, given }, { script: root, key });
    Object.assign(entry, { runId: script.runId, runDir: script.evidence.folder.dir });
    this.open.set(id, { script, entry, checkpoint });
    this.run.scripts.set(id, script);
    root.evidence.note("child-start", `key="${key}" runId=${script.runId} childScriptSha256=${code.sha256}`);
    return { script: id, name };
  }

  /** invokeWorkflow() */
  private readKeyed(args: unknown): Invocation {
    const refuse = DslError.of("invokeWorkflow");
    const { child, name, scriptPath, packageName, input, inputValue, items, key, keys } = check(
      invokeSchema,
      args,
      refuse,
    );
    const { target } = this.run.root;
    const list = keys.join();
    if (!this.keys && new Set(keys).size < keys.length) throw refuse("keys must be unique");
    if (!keys.includes(key)) throw refuse(`the key "${key}" is not one of keys`);
    this.keys ??= { list, unused: new Set(keys) };
    if (list !== this.keys.list) throw refuse("every call of a run must give the same keys, in the same order");
    if (!this.keys.unused.has(key)) throw refuse(`the key "${key}" was already used in this run`);
    if (child !== undefined && target?.kind !== "name")
      throw refuse("child needs a root that was launched by its saved name");
    const ref = scriptPath ?? name ?? packageName ?? `${target?.ref.split("/")[0]}/${child}`;
    const kind = scriptPath ? "scriptPath" : "name";
    return {
      ref,
      kind,
      only: packageName ? "package" : undefined,
      given: { input, inputValue, items },
      key,
      name: key,
    };
  }

  /** workflow() in Claude Code's dialect, which has no keys. A module gets the args as its input. */
  private readNamed(asked: unknown): Invocation {
    const { target, args } = check(namedSchema, asked, DslError.of("workflow"));
    const ref = typeof target === "string" ? target : target.scriptPath;
    return {
      ref,
      kind: ref === target ? undefined : "scriptPath",
      given: { input: typeof args === "string" ? args : JSON.stringify(args), args },
      key: `${slug(ref, 60) || "workflow"}-${++this.named}`,
      name: sha256(JSON.stringify([ref, args])),
    };
  }

  private async load({ ref, kind, only, given }: Invocation) {
    const { root, launch } = this.run;
    const { project, settings } = launch;
    const { target } = resolveTarget(project, ref, kind, only);
    const code = await loadScript(
      locationOf(project, target),
      displayPath(project.root, target.path),
      settings.limits.scriptBytes,
    );
    const itself = code.sha256 === root.code?.sha256 || target.path === root.target?.path;
    if (itself && root.dialect === "module") throw new Error("a workflow cannot invoke itself.");
    if (code.fullAccess && !root.code?.fullAccess)
      throw new Error(`${ref} needs full access, so a sandboxed script cannot invoke it.`);
    // workflow() gives its args as text too, for a module that has no schema.
    const meant = given.args === undefined ? given : { args: given.args };
    const typed = await typedInput(code, meant, (message) => root.warn(message));
    const ask: Ask = (questions, from) => this.run.ask({ about: "consent", questions }, from);
    await requireConsent(code, target, launch, ask, root.target);
    if (!this.gated.has(code.sha256)) await gateImports(code, target, launch, this.run.signal);
    this.gated.add(code.sha256);
    return { target, code, given: { ...given, ...typed } };
  }

  /** Gives the script's result for one whose own script has ended. */
  private async finish(id: number, ending: Ending): Promise<object> {
    const open = this.open.get(id);
    // Its files are closed once: by a second time, their descriptors may be another run's.
    if (!open || !this.open.delete(id)) throw new Error("A saved child ended that was not running");
    const { script, entry, checkpoint } = open;
    const { key, workspaceDir } = entry;
    script.cancelSteps("The saved child ended before this call did.");
    await script.work.drained();
    const { runId, disposition, summary, result, failureDiagnostic } = await this.conclude(
      id,
      open,
      script.outcomeOf(ending),
    );
    const name = script.describe(failureDiagnostic?.line, failureDiagnostic?.scriptPath);
    if (disposition.status !== "completed") throw new DslError(`${name} ended as ${disposition.status}: ${summary}`);
    // A script that is gone, as an untracked one is after `git clean`, has no newer text to use.
    if (script.code?.files.some(({ path, bytes }) => ifPresent(() => readFileSync(path))?.equals(bytes) === false)) {
      throw new DslError(`${name} was edited while it ran. Resume the run to use the new script.`);
    }
    await this.checkpoints.write(checkpoint, { groupId: script.evidence.folder.familyId, runId, result });
    return { status: "completed", key, workspaceDir, runId, result };
  }

  /** Ends those that the root's end has cut short. */
  private async close(): Promise<void> {
    const { awaiting, stopped = awaiting ? undefined : "aborted" } = this.run.outcome ?? {};
    for (const [id, open] of this.open) await this.conclude(id, open, open.script.overran ?? { stopped, awaiting });
  }

  private async conclude(id: number, { script, entry }: Open, outcome: Outcome): Promise<FinishedRun> {
    const { root, scripts } = this.run;
    scripts.delete(id);
    const finished = await endScript(script, () => outcome);
    entry.status = finished.disposition.status;
    for (const tree of script.worktrees.kept) root.worktrees.inherit(tree);
    root.evidence.note("child-end", `key="${entry.key}" runId=${script.runId} status=${entry.status}`);
    return finished;
  }
}
