export const meta = {
  name: "task/plan-light",
  description: "Write a checked workflow.mjs from a brief in small, gated steps, for weaker models.",
  profile: "standard",
  phases: [{ title: "design" }, { title: "build" }, { title: "verify" }, { title: "publish" }],
};

// A gate is two calls: a report, then a choice that only translates it. A weak model does either better than both.
const ROUTE = "Give the verdict that this report ends with; do not judge the work. If it has none, or failed, answer";
const FIX = `Correct in the source what this report finds, and nothing else. Never remove designed behaviour to pass a check.
Run the checks. Add what you changed and their results to the end of workflow-correction.md, and answer with the same text.`;

export default async function run({ agent, log, phase, promptFile, workspaceDir }, input) {
  const brief = typeof input === "string" && input.trim() ? input.trim() : "The brief is draft.md in the workspace.";
  const rules = await promptFile("rules.prompt.md");
  const workspace = workspaceDir();
  log(`workflow.mjs and its reports are in ${workspace}, unless the brief assigns paths`);

  phase("design");
  await agent(
    `${rules}\n## Your step\n
Write workflow-design.md, and no source. List the nodes: each agent's label, job, inputs and kind of answer. List the edges:
what follows each answer, with each loop's bound and each way to fail. Name the primary output. Take the smallest graph
that meets the brief; it must be buildable in six small edits. Answer with the file's path.
\nWorkspace: ${workspace}\n<brief>\n${brief}\n</brief>`,
    { label: "workflow-design", title: "Design the graph" },
  );
  await agent(
    `${rules}\n## Your step\n
Hold workflow-design.md against the brief and the language. Look for a requirement with no node, a node with no purpose, an
input that nothing supplies, a choice with no edge and a loop with no bound. Correct the file, which every later step
builds from. Answer with what you changed.
\nWorkspace: ${workspace}\n<brief>\n${brief}\n</brief>`,
    { label: "workflow-design-review", title: "Review the design" },
  );

  phase("build");
  await agent(
    `${rules}\n## Your step\n
Write the smallest source that starts workflow-design.md: meta, the entry and the first node. Where an edge leads to a node
that is not built, put a placeholder: return { ok: false, status: "failed", summary: "Not built: LABEL" }.
Run the checks, and answer with their results.
\nWorkspace: ${workspace}\n<brief>\n${brief}\n</brief>`,
    { label: "workflow-source-seed", title: "Write the seed" },
  );
  phase("verify");
  for (let seedTry = 1; seedTry <= 2; seedTry++) {
    const seedCheck = await agent(
      `${rules}\n## Your step\n
Run the checks, and do not edit the source. Placeholders are expected. Write workflow-check.md and answer with the same
text: each check's exact output, then a last line of passed or failed.
\nWorkspace: ${workspace}\n<brief>\n${brief}\n</brief>`,
      { label: "workflow-source-seed-check", title: "Check the seed", result: "report" },
    );
    const seedVerdict = await agent(
      `${ROUTE} failed.\n<brief>\n${brief}\n</brief>\n<report>\n${seedCheck}\n</report>`,
      { label: "workflow-source-seed-check-route", choice: ["passed", "failed"], tools: [] },
    );
    if (seedVerdict === "passed") break;
    if (seedTry === 2)
      return {
        ok: false,
        status: "failed",
        stage: "verify",
        reason: "seed_failed",
        summary: "The first version still fails its checks. Is there a brief?",
        source: "workflow.mjs",
        diagnostics: seedCheck,
      };
    await agent(
      `${rules}\n## Your step\n
${FIX}
\nWorkspace: ${workspace}\n<brief>\n${brief}\n</brief>
<report>\n${seedCheck}\n</report>`,
      { label: "workflow-source-seed-fix", title: "Fix the seed" },
    );
  }

  for (let pass = 1; pass <= 7; pass++) {
    phase("build");
    await agent(
      `${rules}\n## Your step\n
Compare the source with workflow-design.md, and rewrite workflow-queue.md as a numbered list of the edits that remain. Each
names its nodes and the placeholder that it replaces, needs only the edits before it, and leaves the source valid. At most
${7 - pass} more can be made, so group nodes to fit, but leave out no work. If none remains, the list is empty. Answer with it.
\nWorkspace: ${workspace}\n<brief>\n${brief}\n</brief>`,
      { label: "workflow-source-cut", title: `List what remains, pass ${pass}` },
    );
    let queue = "";
    let queueVerdict = "";
    for (let queueTry = 1; queueTry <= 2; queueTry++) {
      queue = await agent(
        `${rules}\n## Your step\n
Hold workflow-queue.md against the source and workflow-design.md, and edit none of them. Answer with your evidence, then
one of these as the last line:
- complete: the queue is empty, the whole design is built and no placeholder remains.
- work: the queue covers just what is missing, and its first edit can be made now.
- empty_queue: the queue is empty, but something is not built.
- queue_conflict: the queue omits or repeats work, is out of order or contradicts the design.
\nWorkspace: ${workspace}\n<brief>\n${brief}\n</brief>`,
        { label: "workflow-source-queue-assessment", title: "Assess the queue", result: "report" },
      );
      queueVerdict = await agent(
        `${ROUTE} queue_conflict.\n<brief>\n${brief}\n</brief>\n<report>\n${queue}\n</report>`,
        {
          label: "workflow-source-queue-assessment-route",
          choice: ["complete", "work", "empty_queue", "queue_conflict"],
          tools: [],
        },
      );
      if (queueVerdict !== "queue_conflict") break;
      if (queueTry === 2)
        return {
          ok: false,
          status: "failed",
          stage: "build",
          reason: "queue_conflict",
          summary: "The queue of edits still conflicts with the design.",
          source: "workflow.mjs",
          diagnostics: queue,
          remaining: "workflow-queue.md",
        };
      await agent(
        `${rules}\n## Your step\n
Rewrite workflow-queue.md to settle each conflict in this report. Leave the source and the design alone. Answer with the list.
\nWorkspace: ${workspace}\n<brief>\n${brief}\n</brief>
<report>\n${queue}\n</report>`,
        { label: "workflow-source-queue-repair", title: "Repair the queue" },
      );
    }
    if (queueVerdict === "complete") break;
    if (queueVerdict === "empty_queue")
      return {
        ok: false,
        status: "failed",
        stage: "build",
        reason: "empty_queue",
        summary: "No edit is queued, but the workflow is incomplete.",
        source: "workflow.mjs",
        diagnostics: queue,
      };
    if (pass === 7)
      return {
        ok: false,
        status: "incomplete",
        stage: "build",
        reason: "slice_allowance",
        summary: "Work remains after six slices.",
        source: "workflow.mjs",
        diagnostics: queue,
        remaining: "workflow-queue.md",
      };

    await agent(
      `${rules}\n## Your step\n
Make the first edit of workflow-queue.md and no other, as workflow-design.md describes it, with its prompts written in full.
An edge to a node that is not built gets a placeholder: return { ok: false, status: "failed", summary: "Not built: LABEL" }.
Leave the queue alone. Run the checks, and answer with what you built and their results.
\nWorkspace: ${workspace}\n<brief>\n${brief}\n</brief>`,
      { label: "workflow-source-slice", title: `Build slice ${pass}` },
    );
    phase("verify");
    for (let designTry = 1; designTry <= 3; designTry++) {
      for (let checkTry = 1; checkTry <= 2; checkTry++) {
        const check = await agent(
          `${rules}\n## Your step\n
Run the checks, and do not edit the source. Placeholders are expected. Write workflow-check.md and answer with the same
text: each check's exact output, then a last line of passed, or fix if either failed.
\nWorkspace: ${workspace}\n<brief>\n${brief}\n</brief>`,
          { label: "workflow-source-check", title: `Check slice ${pass}`, result: "report" },
        );
        const checkVerdict = await agent(`${ROUTE} fix.\n<brief>\n${brief}\n</brief>\n<report>\n${check}\n</report>`, {
          label: "workflow-source-check-route",
          choice: ["passed", "fix"],
          tools: [],
        });
        if (checkVerdict === "passed") break;
        // A slice gets one mechanical fix, and a design fix gets none.
        if (checkTry === 2 || designTry > 1)
          return {
            ok: false,
            status: "failed",
            stage: "verify",
            reason: "slice_repair_failed",
            summary: "A slice fails its checks after a correction.",
            source: "workflow.mjs",
            diagnostics: check,
          };
        await agent(
          `${rules}\n## Your step\n
${FIX}
\nWorkspace: ${workspace}\n<brief>\n${brief}\n</brief>
<report>\n${check}\n</report>`,
          { label: "workflow-source-fix", title: `Fix slice ${pass}` },
        );
      }
      const review = await agent(
        `${rules}\n## Your step\n
Hold the source against the first edit of workflow-queue.md and against workflow-design.md, and do not edit it. Are that
edit's nodes, inputs, edges and bounds as designed, could a fresh agent act on each prompt, and are the earlier nodes
intact? Placeholders for later edits are expected. Write workflow-review.md and answer with the same text: each defect with
its line and fix, then a last line of accept, fix, or failed if no edit of the source could meet the design.
\nWorkspace: ${workspace}\n<brief>\n${brief}\n</brief>`,
        { label: "workflow-source-review", title: `Review slice ${pass}`, result: "report" },
      );
      const reviewVerdict = await agent(
        `${ROUTE} failed.\n<brief>\n${brief}\n</brief>\n<report>\n${review}\n</report>`,
        { label: "workflow-source-review-route", choice: ["accept", "fix", "failed"], tools: [] },
      );
      if (reviewVerdict === "accept") break;
      if (reviewVerdict === "failed" || designTry === 3)
        return {
          ok: false,
          status: "failed",
          stage: "verify",
          reason: "design_mismatch",
          summary: "A slice does not match the design.",
          source: "workflow.mjs",
          diagnostics: review,
        };
      await agent(
        `${rules}\n## Your step\n
${FIX}
\nWorkspace: ${workspace}\n<brief>\n${brief}\n</brief>
<report>\n${review}\n</report>`,
        { label: "workflow-source-design-fix", title: `Correct slice ${pass}` },
      );
    }
  }

  phase("verify");
  const finalCheck = await agent(
    `${rules}\n## Your step\n
Run the checks, and do not edit the source. Write workflow-check.md and answer with the same text: the source's SHA-256,
from a command, each check's exact output, then a last line of passed or failed.
\nWorkspace: ${workspace}\n<brief>\n${brief}\n</brief>`,
    { label: "workflow-source-final-check", title: "Check the whole", result: "report" },
  );
  const finalCheckVerdict = await agent(
    `${ROUTE} failed.\n<brief>\n${brief}\n</brief>\n<report>\n${finalCheck}\n</report>`,
    { label: "workflow-source-final-check-route", choice: ["passed", "failed"], tools: [] },
  );
  if (finalCheckVerdict === "failed")
    return {
      ok: false,
      status: "failed",
      stage: "verify",
      reason: "final_check_failed",
      summary: "The finished workflow fails its checks.",
      source: "workflow.mjs",
      diagnostics: finalCheck,
    };
  const finalReview = await agent(
    `${rules}\n## Your step\n
Hold the whole source against the brief and workflow-design.md, and do not edit it. Trace each requirement to its call, and
walk every path to its return: none may succeed with the work undone. Write workflow-review.md and answer with the same
text: the source's path and SHA-256, from a command; your evidence; then a last line of publish, empty_queue if a
placeholder or an unbuilt node remains, or design_mismatch for any other defect that would spoil a run.
\nWorkspace: ${workspace}\n<brief>\n${brief}\n</brief>
<report>\n${finalCheck}\n</report>`,
    { label: "workflow-source-final-review", title: "Review the whole", result: "report" },
  );
  const finalVerdict = await agent(
    `${ROUTE} design_mismatch.\n<brief>\n${brief}\n</brief>\n<report>\n${finalReview}\n</report>`,
    { label: "workflow-source-final-review-route", choice: ["publish", "empty_queue", "design_mismatch"], tools: [] },
  );
  if (finalVerdict !== "publish")
    return {
      ok: false,
      status: "failed",
      stage: "verify",
      reason: finalVerdict,
      summary: "The final review did not accept the workflow.",
      source: "workflow.mjs",
      diagnostics: finalReview,
    };
  phase("publish");
  return finalReview;
}
