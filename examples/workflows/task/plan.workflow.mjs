export const meta = {
  name: "task/plan",
  description: "Write a checked and reviewed workflow.mjs from a brief, without running it.",
  profile: "standard",
  phases: [{ title: "author" }, { title: "review" }, { title: "publish" }],
};

export default async function run({ agent, log, phase, promptFile, workspaceDir }, input) {
  const brief = typeof input === "string" && input.trim() ? input.trim() : "The brief is draft.md in the workspace.";
  const rules = await promptFile("rules.prompt.md");
  const workspace = workspaceDir();
  log(`workflow.mjs and its reports are in ${workspace}, unless the brief assigns paths`);

  phase("author");
  const authored = await agent(
    `${rules}
## Your step

Write the whole source. First settle the graph: each agent, what it receives, what it hands on, each bound and each way
to fail. Take the smallest graph that meets the brief, and confirm in the project every path and command that a prompt
names. Log your choices and assumptions. Run the checks and correct the file until both pass.

Answer with the source's path, the graph in a few lines, the most calls that a run can make and the result of each check.

Workspace: ${workspace}
<brief>\n${brief}\n</brief>`,
    { label: "workflow-author", title: "Write the workflow", result: "report" },
  );

  let revised = "There has been none.";
  for (let round = 1; round <= 3; round++) {
    phase("review");
    const review = await agent(
      `${rules}
## Your step

Review the source as it is on disk, in round ${round} of 3. Do not edit it, and do not take its author's word. Run the checks
yourself. Trace each requirement of the brief to the call that meets it. Walk every path, failures included: does each
agent get what it needs, does each answer reach its reader, and can the run succeed with the work undone?

Write workflow-review.md and answer with the same text: the source's path and SHA-256, from a command; each check's result;
each defect, with its line, its consequence and the fix; and a last line of ACCEPT, REVISE or BLOCKED. Accept when both
checks pass and no defect would spoil a run; preferences are not defects. BLOCKED is for what no edit can mend, such as
a missing brief or checking tool.

Workspace: ${workspace}
<brief>\n${brief}\n</brief>
<author>\n${authored}\n</author>
<last-revision>\n${revised}\n</last-revision>`,
      { label: "workflow-review", title: `Review, round ${round}`, result: "report" },
    );
    const route = await agent(
      `Give this review's own verdict; do not review again. Answer accept only if it accepts and says that both checks passed,
blocked if it says BLOCKED, and otherwise revise, also where the reviewer failed to finish.

<brief>\n${brief}\n</brief>
<review>\n${review}\n</review>`,
      { label: "workflow-review-route", title: "Read the verdict", choice: ["accept", "revise", "blocked"], tools: [] },
    );
    if (route === "accept") {
      phase("publish");
      return review;
    }
    if (route === "blocked" || round === 3) {
      return {
        ok: false,
        status: route === "blocked" ? "blocked" : "failed",
        stage: "review",
        reason: route === "blocked" ? "review_blocked" : "review_exhausted",
        summary: route === "blocked" ? "The review is blocked. Is there a brief?" : "Not accepted after three reviews.",
        source: "workflow.mjs",
        diagnostics: review,
      };
    }
    revised = await agent(
      `${rules}
## Your step

Correct the source for each defect in this review, and leave alone what works. If there is no source yet, write it. Where
the review is wrong, log the evidence instead of obeying. Run the checks until both pass.

Answer with what you did about each defect, and the result of each check.

Workspace: ${workspace}
<brief>\n${brief}\n</brief>
<review>\n${review}\n</review>`,
      { label: "workflow-revise", title: `Revise, round ${round}`, result: "report" },
    );
  }
}
