import { execFileSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { shared } from "../support/enclosure.js";
import { git } from "../support/git.js";
import { journalOf, storedResult } from "../support/library.js";
import { BRANCH, CLASHING, FILES, HOPELESS, landedOn, migrate, monorepo } from "../support/migration.js";
import { PI } from "../support/pi.js";

const LANDED = FILES.filter((file) => !HOPELESS.includes(file));
const TIME_MS = 240_000;
const checkoutOf = (cwd) => [
  git(cwd, "rev-parse", "HEAD"),
  git(cwd, "status", "--porcelain", "--branch"),
  git(cwd, "diff"),
];
const treesOf = (cwd) => git(cwd, "worktree", "list").split("\n").slice(1);

describe(`migrate, on 36 files of a monorepo, in ${PI.name}`, () => {
  shared(async () => {
    const cwd = monorepo();
    const before = checkoutOf(cwd);
    const end = await migrate(PI, cwd);
    return { cwd, before, end, run: storedResult(end), after: checkoutOf(cwd), branch: landedOn(cwd) };
  });

  test("lands all but the three that never pass, and says why those did not", ({ run: { result, error } }) => {
    expect([error, result.summary]).toEqual([undefined, `33 of 36 files landed on ${BRANCH}, where the tests pass`]);
    expect(result.landed.map(({ file }) => file)).toEqual(LANDED);
    expect(result.notLanded).toEqual(
      HOPELESS.map((file) => ({ file, reason: expect.stringContaining(`${file} still has var`) })),
    );
  });

  test("takes at most 100 calls, with three fix rounds for each of those, and resolves three conflicts", ({
    end,
    run,
  }) => {
    const branchesOf = (wanted) =>
      journalOf(end, "agent_start").flatMap(({ label, itemPath }) => (label === wanted ? itemPath : []));
    expect(branchesOf("fix").sort()).toEqual(HOPELESS.flatMap((file) => [file, file, file]));
    expect(new Set(branchesOf("resolve")).size).toBe(3);
    expect([run.totals.fresh <= 100, run.totals.lost]).toEqual([true, 0]);
  });

  test("leaves the checkout as it was, and three trees", ({ cwd, before, after, run }) => {
    expect(after).toEqual(before);
    expect([treesOf(cwd).length, run.worktrees.length]).toEqual([3, 3]);
  });

  test("makes a branch that one can switch to, with every side of the conflicts", ({ cwd, branch }) => {
    git(cwd, "switch", "--quiet", "--recurse-submodules", BRANCH);
    expect(execFileSync(process.execPath, ["check.mjs", ...LANDED], { cwd, encoding: "utf8" })).toBe("");
    expect(git(cwd, "show", "HEAD:CHANGES.md")).toBe(["# Changes", ...CLASHING.map((file) => `- ${file}`)].join("\n"));
    expect(branch.merges).toEqual(LANDED);
  });

  test(
    "killed at seeded points and resumed, it gives the same branch, with no merge twice",
    async ({ branch }) => {
      const cwd = monorepo();
      const end = await migrate(PI, cwd, { kills: 4 });
      const { error, result } = storedResult(end);
      expect([end.killed > 1, error]).toEqual([true, undefined]);
      expect(result.notLanded.filter(({ file }) => !HOPELESS.includes(file))).toEqual([]);
      expect(landedOn(cwd)).toEqual(branch);
      expect(treesOf(cwd)).toHaveLength(3);
    },
    TIME_MS,
  );
});
