export const meta = {
  name: "post-code-review/synthesis",
  description: "Verify the surviving findings again, and decide.",
  profile: "standard",
};

const REVIEW = {
  type: "object",
  required: ["decision", "summary"],
  properties: {
    decision: { type: "string", enum: ["READY", "READY_WITH_RECOMMENDATIONS", "CHANGES_REQUIRED", "BLOCKED"] },
    summary: { type: "string" },
  },
};

export default async function run({ agent, promptFile, workspaceDir }, input) {
  const request = typeof input === "string" && input.trim() ? input.trim() : "No target was named.";
  const rules = await promptFile("rules.prompt.md");
  const workspace = workspaceDir();
  const review = await agent(
    `${rules}
Read the six other reports and write the one that the author will read. Check each retained or reframed finding against
the pinned code once more. You may lower one that does not hold; never restore a rejected one, and add none.

Keep the ids. Give each an Action: REQUIRED for a proven breach of a contract or of a rule of the project, RECOMMENDED for
a proven improvement that can wait, or NO_ACTION. Separately, give it an Impact: high, medium or low.

The decision is the first of these that applies:

- BLOCKED: a report is missing or blocked, evidence is lacking, or an id is missing, repeated or open in review-necessity.md.
- CHANGES_REQUIRED: some item is REQUIRED.
- READY_WITH_RECOMMENDATIONS: some item is RECOMMENDED.
- READY: otherwise.

Write post-code-review.md so that it stands alone: the decision; the target, with its object ids; the items to act on,
worst first, each with its place, evidence and fix; one line for each NO_ACTION; and what was not examined.
The summary starts with the decision and its reason, has one line for each item to act on, and ends with the report's path.

Workspace: ${workspace}
<request>\n${request}\n</request>`,
    { label: "synthesis", title: "Decide", modelRole: "smol:xhigh", schema: REVIEW },
  );
  if (review.decision === "BLOCKED") return { ok: false, status: "blocked", summary: review.summary };
  return review.summary;
}
