// Runs that earlier builds stored are shown as they were then. test/resume/fixtures.test.js goes on with the same runs.
import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { STORED_RUNS } from "../resume/stored-runs.js";
import { cliLoop } from "../support/cli.js";
import { shared } from "../support/enclosure.js";
import { projectWith } from "../support/fixtures.js";
import { storedRuns } from "../support/layout.js";
import { verifiedArtifacts } from "../support/library.js";

const MARKS = { completed: "✓", replayed: "↻", failed: "✗", cancelled: "⊘", unfinished: "■", setback: "!" };

/** A view may add a branch's key to a name. */
const startingWith = (calls) => calls.map((call) => expect.stringMatching(`^${call}( |$)`));

describe("a stored run", () => {
  shared(
    () => ({ cli: cliLoop() }),
    ({ cli }) => cli.close(),
  );

  describe.each(STORED_RUNS)("$name", ({ name, status, calls, steps }) => {
    const marked = (...marks) => calls.filter(([mark]) => marks.includes(mark)).length;

    test("has each of its calls in status", async ({ cli }) => {
      const { code, stdout, stderr } = await cli(projectWith(name), ["status", "last"]);
      expect([code, stderr]).toEqual([0, ""]);
      const rows = stdout.match(/^[✓↻✗⊘■!] .*/gm);
      const isStep = (row) => steps.some((step) => row.startsWith(`${step} `));
      expect(rows.filter((row) => !isStep(row))).toEqual(startingWith(calls));
      expect(rows.filter(isStep)).toEqual(startingWith(steps));
    });

    test("has its status and totals in status --json", async ({ cli }) => {
      const { stdout } = await cli(projectWith(name), ["status", "last", "--json"]);
      const replayed = marked("↻");
      const totals = { completed: marked("✓", "↻"), lost: marked("✗"), replayed, fresh: calls.length - replayed };
      expect(JSON.parse(stdout)).toMatchObject({ status, totals });
    });

    test("has each of its calls in its report, with the prompt and answer of those that completed", async ({ cli }) => {
      const { stdout } = await cli(projectWith(name), ["report"]);
      const data = readFileSync(stdout.trim(), "utf8").match(/(?<=<script type="application\/json">).*(?=<\/script>)/g);
      const rows = data.slice(1).flatMap((batch) => JSON.parse(batch));
      const named = rows.map((row) => `${MARKS[row.outcome]} ${row.name}`);
      expect(named.sort()).toEqual(startingWith([...calls, ...steps].sort()));
      const quoted = rows.filter(({ prompt, answer }) => prompt?.text && answer?.text);
      expect(quoted).toHaveLength(marked("✓", "↻"));
    });

    test("has an intact artifact for each entry of its indexes, once it has been shown", async ({ cli }) => {
      const cwd = projectWith(name);
      const runs = storedRuns(cwd);
      for (const { runId } of runs) await cli(cwd, ["status", runId]);
      const answers = runs.flatMap(verifiedArtifacts).filter(({ kind }) => kind === "answer");
      expect(answers.length).toBeGreaterThanOrEqual(marked("✓", "↻"));
    });
  });
});
