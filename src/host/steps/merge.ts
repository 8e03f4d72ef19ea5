// diff() and merge(): the work in a shared tree, as a patch and on a branch.
import { join, relative } from "node:path";
import * as z from "zod";
import { DslError, messageOf } from "../../common/errors.js";
import { count, fieldsOf } from "../../common/text.js";
import { check, filledText } from "../../common/validate.js";
import type { Effects } from "../../model/effects.js";
import type { RunContext } from "../context/run.js";
import type { SharedTree } from "../trees/shared.js";
import { placeIn } from "./folders.js";
import type { Attempt, Ended, Kind, Step } from "./kind.js";

/** No model could read a longer patch, and the script's memory has to hold it. */
const MAX_DIFF_BYTES = 8 * 2 ** 20;

const shown = { label: filledText.optional(), title: filledText.optional() };
const diffSchema = z.object({ workspaceHandle: filledText });
const mergeSchema = z.strictObject({
  ...diffSchema.shape,
  ...shown,
  into: filledText,
  message: filledText.optional(),
  withdraw: z.boolean().optional(),
});

const labelOf = (tree: SharedTree | undefined) => tree?.facts.label ?? tree?.facts.id;

/** Once it has started it is not aborted: it is short, and a branch that has moved must get its answer. */
async function perform(method: string, attempt: Attempt, effects: Effects, work: () => Promise<Ended>): Promise<Ended> {
  if (attempt.failure) throw new DslError(attempt.failure.message);
  attempt.step.effects = effects;
  attempt.start(undefined, true);
  attempt.decide();
  const startedAt = performance.now();
  const ended = await work().catch((error) => {
    // What waits for a merge that was refused has seen no change, and need not run again with it.
    attempt.step.effects = {};
    throw DslError.of(method)(messageOf(error).replace(/\.$/, ""));
  });
  return { ...ended, line: { ...ended.line, durationMs: Math.round(performance.now() - startedAt) } };
}

export function diffKind({ launch }: RunContext): Kind {
  const fieldsFor = (step: Step) => ({ subject: labelOf(step.script.worktrees.of(step)) });
  return {
    describesTree: true,
    prepare(step) {
      const tree = step.script.worktrees.need(check(diffSchema, step.args, DslError.of("diff")).workspaceHandle);
      const work = async () => {
        const patch = await tree.patch(MAX_DIFF_BYTES);
        // A rehearsal's children change nothing, and a script would take that for their failure.
        const placeholder = launch.request.rehearse ? `[rehearsal] The patch of ${labelOf(tree)}\n` : "";
        return { reply: { value: patch.toString() || placeholder } };
      };
      return { fields: fieldsFor(step), run: (attempt) => perform("diff", attempt, {}, work) };
    },
    replay: (step) => ({ fields: fieldsFor(step) }),
  };
}

function lineOf(conflicts: unknown): Ended["line"] {
  return Array.isArray(conflicts) && conflicts.length > 0 ? { setback: count(conflicts.length, "conflict") } : {};
}

export function mergeKind({ launch }: RunContext): Kind {
  return {
    describesTree: true,
    prepare(step) {
      const { workspaceHandle, into, message, withdraw } = check(mergeSchema, step.args, DslError.of("merge"));
      const { worktrees } = step.script;
      const tree = worktrees.need(workspaceHandle);
      const asked = { into, message: message ?? `${withdraw ? "Withdraw" : "Change"} ${labelOf(tree)}` };
      const work = async (): Promise<Ended> => {
        const { commit, conflicts } = withdraw
          ? { commit: undefined, conflicts: await tree.withdraw(worktrees.branches, asked) }
          : await tree.merge(step, worktrees.branches, asked);
        launch.remote?.workedHere();
        const { root, cwd } = placeIn(launch.project, tree.facts);
        const fromWorkingFolder = (path: string) => relative(cwd, join(root, path));
        const value = commit
          ? { merged: true, commit }
          : { merged: false, conflicts: conflicts.map(fromWorkingFolder) };
        return { reply: { value }, text: into, line: lineOf(conflicts) };
      };
      // It writes, so what waits for it runs again if it does; but to no file of the main checkout.
      return { fields: { subject: into }, run: (attempt) => perform("merge", attempt, { writes: [] }, work) };
    },
    stale: ({ answer }) => (launch.source?.missing.merges.has(answer) ? "its branch has lost the merge" : undefined),
    replay({ script }, { reply, text: into }) {
      const { commit, conflicts } = fieldsOf(fieldsOf(reply).value);
      if (launch.request.rehearse && into && typeof commit === "string")
        script.worktrees.branches.rehearsed.set(into, commit);
      return { fields: { subject: into }, line: lineOf(conflicts) };
    },
  };
}
