// workspace(): a worktree that steps share. A resume or a continuation gives it the tree that it had.
import { join } from "node:path";
import * as z from "zod";
import { attempted, DslError, messageOf } from "../../common/errors.js";
import { readText } from "../../common/files.js";
import { filledText } from "../../common/validate.js";
import type { Workspace } from "../../model/record.js";
import type { Launch } from "../context/launch.js";
import type { RunContext } from "../context/run.js";
import type { Origin } from "../store/reader.js";
import { gitDirIn, isOnDisk } from "../trees/place.js";
import { isGone } from "../trees/stored.js";
import { type Kind, type Step, simpleKind } from "./kind.js";

const argsSchema = z.object({ label: filledText, ref: filledText.default("HEAD"), into: filledText.optional() });

const FROM_HEAD = /^(HEAD\b|@)/;

/** A tree as a continuation that failed had got it, with the user's edits until then. */
function asGivenTo({ worktrees, answers, unfinished }: Origin["record"], workspace: string): Workspace | undefined {
  const { handedOver, tree, tried } = worktrees.get(workspace) ?? {};
  if (!handedOver || !tree) return undefined;
  // Ignored files do not count: failing tests leave logs, and the user then mends the cause by hand.
  const wrote = [...answers.values()].some(
    ({ worktree: left }) => left && left.name === tree.name && left.before !== left.snapshot,
  );
  return { workspace, tree, handedOver, tried: tried || wrote || unfinished.size > 0 || undefined };
}

/** The trees in which a continuation's origin has worked, each as its last step left it. */
function handedOver({ origin, project }: Launch): Workspace[] {
  if (!origin) return [];
  const { worktrees, answers, spares } = origin.record;
  const left = [...answers].flatMap(([key, { worktree }]) => (worktree && !spares.has(key) ? worktree : []));
  return [...worktrees.values()].flatMap(({ workspace, tree: first }) => {
    const given = origin.lastTry && asGivenTo(origin.lastTry, workspace);
    if (given) return given;
    const tree = left.findLast(({ name, id }) => name === first.name && id === first.id) ?? first;
    const holdsWork = isOnDisk(project.root, tree) || (tree.snapshot ?? tree.baseCommit) !== tree.baseCommit;
    return holdsWork ? { workspace, tree, handedOver: true as const } : [];
  });
}

/** The names of the trees in which a resume runs every step again, and that have put nothing on a branch. */
function startingOver({ source, request }: Launch): Set<string | undefined> {
  // The record does not say in which tree a step was that a crash cut short.
  if (!source || source.record.unfinished.size > 0) return new Set();
  const { answers, asked } = source.record;
  const [again, kept] = [new Set<string | undefined>(), new Set<string | undefined>()];
  for (const [key, { worktree, origin = "", reply, failed, stopped, canGoOn }] of answers) {
    const isFinalFailure = (failed || reply.error) && !stopped && !canGoOn && !request.keepFailures;
    const onlyDescribes = ["diff", "merge"].includes(asked.get(key)?.kind ?? "");
    if (!worktree || (onlyDescribes && !worktree.merged)) continue;
    (!worktree.merged && (isFinalFailure || source.redone.has(origin)) ? again : kept).add(worktree.name);
  }
  return new Set([...again].filter((name) => name && !kept.has(name)));
}

export function workspaceKind({ launch, record }: RunContext): Kind {
  const { source, project } = launch;
  const lines = [...handedOver(launch), ...(source?.record.worktrees.values() ?? [])];
  const recorded = new Map(lines.map((line) => [line.workspace, line]));
  const trees = lines.map(({ tree }) => tree);
  const namesByKey = new Map(lines.flatMap(({ workspace, key }) => (key ? [[key, workspace]] : [])));
  const taken = new Set<string>();
  const startsOver = startingOver(launch);
  const checkedOut = () => attempted(() => readText(join(gitDirIn(project.root), "HEAD")).trim());
  // This run may end before it has asked for them.
  for (const line of recorded.values()) record.add(line);

  /** Trees of one label and ref are told apart by their steps' keys, or else by the order in which they are asked for. */
  function nameOf({ script, key }: Step, label: string, ref: string): string {
    // Counted for each script apart: subworkflows may ask in another order on a resume.
    const stem = (script.parent?.key ?? "") + JSON.stringify([label, ref]);
    let name = namesByKey.get(key) ?? `${stem}1`;
    for (let n = 1; taken.has(name); n++) name = `${stem}${n}`;
    taken.add(name);
    return name;
  }

  async function stillServes({ script, after, late }: Step, ref: string, line: Workspace): Promise<boolean> {
    if (source && isGone(project.root, line.tree, source.missing)) return false;
    // Behind other writers than before, such as a merge that ran again, the ref may be meant to name their commit.
    const isBehindOthers = late && (after === undefined || after !== line.after);
    if (line.handedOver) return true;
    const { id, name, baseCommit, path } = line.tree;
    if (isBehindOthers) return (await script.worktrees.resolve(ref)) === baseCommit;
    // Once the user has switched, HEAD names other work, which a merge would bring along.
    if (!startsOver.has(name) || (FROM_HEAD.test(ref) && line.checkedOut !== checkedOut())) return true;
    const commit = await script.worktrees.resolve(ref).catch(() => baseCommit);
    if (commit === baseCommit) return true;
    const moved = `${ref} has moved from ${baseCommit.slice(0, 8)} to ${commit.slice(0, 8)}`;
    const old = isOnDisk(project.root, line.tree) ? ` Its earlier folder is ${join(project.root, path)}.` : "";
    script.warn(`The worktree ${id} starts over, since ${moved} and none of its steps is reused.${old}`);
    return false;
  }

  const kind = simpleKind("workspace", argsSchema, async (wanted, { step }) => {
    const { label, ref } = wanted;
    const workspace = nameOf(step, label, ref);
    const line = recorded.get(workspace);
    try {
      const earlier = line && (await stillServes(step, ref, line)) ? line : undefined;
      const { handle, tree } = await step.script.worktrees.share(wanted, earlier?.tree, trees);
      const { handedOver, tried, key } = earlier ?? {};
      // Only when it is first asked for: a resume of the continuation starts from the same snapshot.
      if (handedOver && !tried && key === undefined && !launch.request.plan) await tree.adopt();
      record.add({
        workspace,
        tree: tree.facts,
        key: step.key || undefined,
        after: step.after,
        handedOver,
        tried,
        checkedOut: earlier ? earlier.checkedOut : checkedOut(),
      });
      return handle;
    } catch (error) {
      throw DslError.of("workspace")(messageOf(error));
    }
  });
  return { ...kind, repeated: true };
}
