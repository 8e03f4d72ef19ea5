// Drift: the differences between the checkout and how a run left it that a reused step could have seen.
import { messageOf } from "../../common/errors.js";
import { oneLine } from "../../common/text.js";
import { ANY_EFFECT } from "../../model/effects.js";
import { Checkout, type OwnFiles } from "./checkout.js";
import { Crash } from "./crash-drift.js";
import { type Difference, differencesFrom } from "./differences.js";
import { journalLinesWith, type Source } from "./earlier.js";
import { findFolder } from "./ids.js";
import type { RunFolder } from "./layout.js";
import type { StoredManifest } from "./manifest.js";
import { type PastStep, Reach } from "./reach.js";

interface Drift {
  /** What may make a reused answer false, each as `name (how)`. */
  outdating: string[];
  /** What the steps that were in flight at a crash may have written. */
  inFlight: string[];
  /** Why git cannot tell, if anything is to be reused. */
  problem?: string;
  /** The checkout as it is now, from which the resume's own manifest starts. */
  found: StoredManifest;
}

const ORDER: Difference["how"][] = ["deleted", "changed", "added", "lost files", "moved"];

function labelsOf(differences: Difference[], { repositories }: StoredManifest): string[] {
  const label = ({ name, how }: Difference) => {
    if (how !== "moved") return `${name} (${how})`;
    const { branch, head = "no commit" } = repositories.find(({ dir }) => dir === name) ?? {};
    return `${name}HEAD (was ${branch === "(detached)" ? "" : `${branch} at `}${head.slice(0, 9)})`;
  };
  return ORDER.flatMap((how) =>
    differences
      .filter((each) => each.how === how)
      .map(label)
      .sort(),
  );
}

/** The attempts that began in a worktree. The record tells that only with an answer. */
async function attemptsInWorktrees(folder: RunFolder): Promise<Set<string>> {
  const lines = await journalLinesWith(folder, '"worktreePath"');
  const inTrees = lines.filter(({ worktreePath }) => worktreePath);
  return new Set(inTrees.map((line) => `${line.childRunId ?? line.runId}/${line.callId ?? line.stepId}`));
}

/** `reuses` picks, by their keys, the steps whose answers or unfinished work the resume may take. */
export async function driftOf(
  { folder, binding, record, recordedBy }: Source,
  then: StoredManifest,
  reuses: (key: string) => boolean,
  own: OwnFiles,
): Promise<Drift> {
  const checkout = new Checkout(folder.projectRoot, binding.workspace.path, own, then);
  const now = await checkout.look();
  // A manifest of version 1 needs no git.
  let problem = then.v === 1 ? undefined : (now.snapshot.problem ?? then.problem);
  let differences = await differencesFrom(then, checkout, now).catch((error): Difference[] => {
    problem ??= oneLine(messageOf(error), 300);
    return [];
  });

  const recorder = findFolder(folder.projectRoot, recordedBy) ?? folder;
  const inTrees = record.unfinished.size > 0 ? await attemptsInWorktrees(recorder) : undefined;
  const ended = [...record.answers].map(
    ([key, { effects = ANY_EFFECT, worktree }]): PastStep => ({ key, effects, inWorktree: !!worktree }),
  );
  const inFlight = [...record.unfinished].map(
    ([key, { effects, origin }]): PastStep => ({ key, effects, inWorktree: !!inTrees?.has(origin) }),
  );
  const isReused = ({ key }: PastStep) => reuses(key);

  let isUnfinishedWork = (_difference: Difference) => false;
  if (then.v === 1 && then.answers !== undefined && then.answers !== record.asked.size) {
    isUnfinishedWork = ({ undoes }) => !undoes;
  } else if (then.v > 1 && then.answers !== undefined) {
    const late = ended
      .filter(({ key }) => !record.spares.has(key))
      .slice(then.answers)
      .filter(({ key }) => record.begun.has(key));
    const crash = new Crash(recorder, checkout, { ended, late, inFlight, goingOn: inFlight.filter(isReused) });
    differences = [...differences, ...(await crash.hidden(now, differences))].filter((each) => !crash.isOwnWork(each));
    isUnfinishedWork = (difference) => crash.isUnfinishedWork(difference);
  }
  const unfinished = new Set(differences.filter(isUnfinishedWork));
  const others = differences.filter((each) => !unfinished.has(each));

  const steps = [...ended, ...inFlight];
  const readsOf = (some: PastStep[]) => new Reach(checkout, some, "reads");
  const [reused, leftOut] = [readsOf(steps.filter(isReused)), readsOf(steps.filter((step) => !isReused(step)))];
  const outdates = (problem !== undefined && !steps.every(isReused)) || others.some((each) => leftOut.has(each));
  return {
    outdating: labelsOf(
      others.filter((each) => reused.has(each)),
      then,
    ),
    inFlight: labelsOf([...unfinished], then),
    problem: steps.some(isReused) ? problem : undefined,
    found: { ...now.snapshot, v: 2, outdates: outdates || undefined },
  };
}
