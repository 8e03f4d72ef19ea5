export const meta = {
  name: "stage-loop",
  description: "Take one stage of a task to a commit: implement, review, check and fix, for up to three rounds.",
  profile: "standard",
  phases: [{ title: "implement" }, { title: "gate" }, { title: "commit" }],
};

const COMMIT = {
  type: "object",
  required: ["outcome", "report"],
  properties: { outcome: { type: "string", enum: ["committed", "refused"] }, report: { type: "string" } },
};

export default async function run(dsl, input) {
  const { agent, log, parallel, phase, promptFile, publishArtifact, publishPrimaryArtifact, workspaceDir } = dsl;
  const request = typeof input === "string" && input.trim() ? input.trim() : "The task is task.md in the workspace.";
  const rules = await promptFile("rules.prompt.md");
  const workspace = workspaceDir();
  log(`Reports with no assigned path are in ${workspace}`);

  for (let round = 1; round <= 3; round++) {
    phase("implement");
    const implementation = await agent(
      `${rules}
Implement the stage. This is round ${round} of 3.

- In round 1, first record HEAD and the output of git status, so that later steps can tell your work from what was there.
- In a later round, read the other reports and settle every point of the last decision. If one is wrong, show why.
- Make the smallest complete change in the style of the code around it, with tests that fail without it.
- Run the checks that the task and the project declare. Never weaken, skip or delete a check to make it pass.

Write implementation.md and answer with the same text: each file changed and why, how each acceptance criterion is met,
each command with its exit code, and what is left undone.

Workspace: ${workspace}
<request>\n${request}\n</request>`,
      { label: "implement", title: `Implement, round ${round}` },
    );

    phase("gate");
    const gate = await parallel(
      [
        () =>
          agent(
            `${rules}
Review round ${round}. Edit nothing but your report. Another agent is running the checks, so do not build or test.

Read the task, then the real change: git diff HEAD and every untracked file. Do not take implementation.md at its word.
Trace each acceptance criterion to the code that meets it and the test that would catch its loss. Look for wrong
behaviour at the edges, broken callers, swallowed errors, weakened tests and changes outside the stage.

Write review.md and answer with the same text. Give each defect its file and line, the case that shows it and the least
that would fix it. Keep what must change apart from what is optional, and list any changed file that is not this
stage's. If nothing must change, say so.

Workspace: ${workspace}
<request>\n${request}\n</request>`,
            { label: "review", title: `Review the diff, round ${round}` },
          ),
        () =>
          agent(
            `${rules}
Run the checks for round ${round}. Edit nothing but your report, and use no option that fixes, formats or updates snapshots.

Run every check that the task declares, and the tests, lint and type check that the project's scripts or CI apply to
the changed files. Run them yourself: an earlier report of a pass is not a pass.

Write checks.md and answer with the same text: each exact command, its exit code and, for a failure, the lines that
explain it. A check that could not run is NOT RUN, with the reason. Call a failure older than this change only with proof.

Workspace: ${workspace}
<request>\n${request}\n</request>`,
            { label: "checks", title: `Run the checks, round ${round}` },
          ),
      ],
      { keys: ["review", "checks"] },
    );
    const verdict = await agent(
      `${rules}
Decide round ${round} of 3. Where the reports disagree, look at the code. Edit nothing but your report.

- ready: every criterion is met, every required check ran and passed, and the review has nothing that must change.
- needs_fix: something is wrong that the implementer can fix within the stage. Optional points are no reason.
- blocked: it needs a person. The task is missing or contradicts itself, a required check cannot run, or the tree holds
  changes that are not this stage's.

First write decision.md, with the verdict, its reasons and a numbered list of what must happen next. Then give the verdict.

Workspace: ${workspace}
<request>\n${request}\n</request>
<implementation>\n${implementation}\n</implementation>
<review>\n${gate[0]}\n</review>
<checks>\n${gate[1]}\n</checks>`,
      {
        label: "decision",
        title: `Decide, round ${round}`,
        choice: ["ready", "needs_fix", "blocked"],
        choiceFallback: "blocked",
      },
    );
    const evidence = publishArtifact(
      `round-${round}.md`,
      `# Round ${round}: ${verdict}\n\n## Implementation\n\n${implementation}\n\n## Review\n\n${gate[0]}\n\n## Checks\n\n${gate[1]}\n`,
    );
    if (verdict === "blocked") return { ok: false, status: "blocked", summary: "gate_blocked", evidence };
    if (verdict === "needs_fix") {
      if (round === 3) return { ok: false, status: "blocked", summary: "fix_round_cap", evidence };
      continue;
    }

    phase("commit");
    const commit = await agent(
      `${rules}
The stage passed its gate in round ${round}. Commit it, and edit no code.

Compare git status with the reports. Refuse if anything is staged or changed that is not this stage's reviewed work,
the reports aside. Otherwise stage its files by name and make one commit, in the style of the project's log, that says
why. Do not amend, rebase, push or skip hooks. If a hook rejects the commit, or there is nothing to commit, refuse.

Write final.md and give the same text as the report: the commit's full id, its files, the checks that passed and what
remains of the task; or why you refused.

Workspace: ${workspace}
<request>\n${request}\n</request>`,
      { label: "commit", title: "Commit the stage", schema: COMMIT },
    );
    const stage = publishPrimaryArtifact("stage.md", commit.report);
    if (commit.outcome === "committed") return stage;
    return { ok: false, status: "blocked", summary: "commit_refused", evidence: stage };
  }
}
