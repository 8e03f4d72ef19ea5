// Runs that earlier builds stored go on as they did then. test/cli/fixtures.test.js shows the same runs.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { planResume, runStatus } from "pi-workflow-host";
import { describe, expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { shared } from "../support/enclosure.js";
import { FIXTURES, projectWith } from "../support/fixtures.js";
import { git } from "../support/git.js";
import { storedRuns, treesOf } from "../support/layout.js";
import { journalOf, verifiedArtifacts } from "../support/library.js";
import { goOn, STORED_RUNS } from "./stored-runs.js";

/** The answers that the calls of a run and its saved children took from a record, less the "old: " that most begin with. */
function reusedBy(run) {
  return [run, ...(run.childRuns ?? []).filter(({ runDir }) => runDir)]
    .flatMap(verifiedArtifacts)
    .filter(
      ({ kind, provenance, callId }) => kind === "answer" && provenance === "replay" && callId.startsWith("call-"),
    )
    .map(({ text }) => text.replace(/^old: /, ""))
    .sort();
}

/** What only one stored run shows, by title. */
const PARTICULARS = {
  worktrees: {
    "a fresh call works in the tree that its workspace() had, and every tree keeps its work"({ cwd, run }) {
      const read = (...path) => readFileSync(join(...path), "utf8");
      expect(read(run.started[0].cwd, "work.txt")).toBe("write a\n");
      const work = run.worktrees.map(({ path, patchPath }) => [read(cwd, path, "work.txt"), read(cwd, patchPath)]);
      expect(work.sort()).toEqual(
        ["a", "b", "c", "kept", "temporary"].map((name) => [
          `write ${name}\n`,
          expect.stringContaining(`+write ${name}`),
        ]),
      );
    },
  },
  children: {
    "the saved child that was stopped goes on in its own tree"({ run }) {
      expect(readFileSync(join(run.started[0].cwd, "work.txt"), "utf8")).toBe("write b\n");
    },
  },
  fusion: {
    "the judge of the halfway panel gets the stored answer beside the new one"({ run }) {
      expect(run.started.at(-1).prompt).toMatch(/old: done.*new: fusion-0002 member 2/s);
    },
  },
  "resumed-twice": {
    "each reused answer names the run that first gave it"({ run }) {
      const origins = journalOf(run, "agent_start").flatMap(({ replayOf }) => replayOf?.split("/")[0] ?? []);
      expect([origins.length, new Set(origins).size, origins[0]]).toEqual([4, 4, run.storageRootRunId]);
    },
  },
  handoff: {
    "the continuation gets the handed artifact, and skips the saved child that had completed"({ run }) {
      expect(run.started[0].prompt).toBe("apply, old: plan, skipped");
    },
  },
  "unfinished-child": {
    "the fork goes on after its second turn, in the worktree of its first run"({ run }) {
      expect(run.started[0]).toMatchObject({
        turn: 3,
        cwd: expect.stringContaining(`${run.storageRootRunId}/runtime`),
      });
    },
  },
  merges: {
    "a tree on disk is used as it is, ignored files included, and a deleted one comes back in mid-merge"({ cwd, run }) {
      const [kept, deleted] = run.started.map((request) => request.cwd);
      expect(kept.startsWith(treesOf(cwd))).toBe(true);
      expect(readFileSync(join(deleted, "work.txt"), "utf8")).toMatch(/^<{7}.*write b.*write a/s);
      const { ignoredPath } = run.worktrees.find(({ label }) => label === "c");
      expect(readFileSync(join(cwd, ignoredPath, "built.txt"), "utf8")).toBe("built\n");
    },
    "the stored merge lands once, and the new one follows it"({ cwd }) {
      const subjects = git(cwd, "log", "--no-merges", "--format=%s", "work").split("\n");
      expect(subjects.sort()).toEqual(["Change a", "Change c", "Start"]);
    },
  },
  commands: {
    "no command runs again, in the project or in a tree"({ cwd, run }) {
      const written = [join(cwd, "ran.txt"), join(run.started[0].cwd, "work.txt")];
      expect(written.map((path) => readFileSync(path, "utf8"))).toEqual(["ran\n", "ran\n"]);
    },
  },
  excused: {
    "the failure that was its provider's runs again, although failures are kept"({ run }) {
      expect(run.replay.rerunReasons).toEqual({ "its provider had given out": 1 });
    },
  },
};

test("every stored run is tested", () => {
  expect(STORED_RUNS.map(({ name }) => name).sort()).toEqual(FIXTURES.toSorted());
});

test("clean leaves the trees without snapshots that a resume still needs", async () => {
  const stored = STORED_RUNS.find(({ name }) => name === "worktrees");
  const cwd = projectWith(stored.name);
  const { stdout, stderr } = await cli(cwd, "clean", "last");
  expect(stdout + stderr).toContain("it has no snapshots");
  const run = await goOn(cwd, stored);
  expect([run.fresh, run.warnings]).toEqual([stored.fresh, [expect.stringContaining("finds its old edits")]]);
});

describe.each(STORED_RUNS)("the stored run $name, in another folder", (stored) => {
  const { name, answers, options, reused, fresh, keptFailures, result } = stored;

  const plans = !answers && name !== "full-access";

  shared(async () => {
    const cwd = projectWith(name);
    const status = runStatus("last", cwd);
    const plan = plans && (await planResume({ resumeFromRunId: "last", ...options }, cwd));
    return { cwd, status, plan, run: await goOn(cwd, stored) };
  });

  test(`reads as ${stored.status}`, ({ status }) => {
    expect(status).toBe(stored.status);
  });

  test("goes on to its result, reusing and starting exactly the calls that it did before", ({ run }) => {
    expect({ error: run.error, reused: reusedBy(run), fresh: run.fresh }).toEqual({ reused, fresh });
    expect([run.ok, run.result]).toEqual([true, result]);
    expect(run.totals).toMatchObject({ replayed: reused.length + keptFailures, fresh: fresh.length });
  });

  if (plans)
    test("has a plan that counts what it reuses", ({ plan }) => {
      expect([plan.error, plan.reused]).toEqual([undefined, reused.length + keptFailures]);
    });

  for (const [title, check] of Object.entries(PARTICULARS[name.replace(/-2$/, "")] ?? {})) test(title, check);

  test("keeps every indexed artifact of every run intact", ({ cwd }) => {
    const artifacts = storedRuns(cwd).flatMap(verifiedArtifacts);
    expect(artifacts.length).toBeGreaterThan(reused.length + fresh.length);
  });

  test("leaves a record from which the next resume reuses old and new answers alike", async ({ cwd, run }) => {
    const next = await goOn(cwd, { name, options });
    // The call that lost its race never gave an answer.
    expect(next.fresh.filter((label) => name !== "races" || label !== "hang")).toEqual([]);
    expect([next.result, next.totals.replayed]).toEqual([result, run.totals.completed + keptFailures]);
  });
});
