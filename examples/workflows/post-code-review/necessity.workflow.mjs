export const meta = {
  name: "post-code-review/necessity",
  description: "Challenge each finding: is it proven, and is its fix the simplest?",
  profile: "standard",
};

export default async function run({ agent, promptFile, workspaceDir }, input) {
  const request = typeof input === "string" && input.trim() ? input.trim() : "No target was named.";
  const rules = await promptFile("rules.prompt.md");
  const workspace = workspaceDir();
  return agent(
    `${rules}
Read review-scope.md and the reports on boundaries, simplicity, contracts and style. Reviewers tend to ask for more code
than a project needs; you speak for whoever must maintain it. For every id, open the code and answer:

1. Is a failure or a cost proven, by a path that a real caller can take?
2. Who owns the guarantee: this code, its caller, the type system, a library or the platform?
3. Would the fix repeat a guarantee that its owner already gives?
4. Is it the simplest fix, counting deletion and doing nothing?

Then give it one verdict. RETAIN: it stands. REFRAME: the problem is real but the cause or fix is wrong; give the right one.
REJECT: it is unproven or not worth its cost; say what refutes it. BLOCKED: name the evidence that you could not get.
Of two findings with one cause, keep one and reject the other as its duplicate. Keep every id, and add no finding.

Write review-necessity.md, with each id exactly once. Answer with its path and each id's verdict.

Workspace: ${workspace}
<request>\n${request}\n</request>`,
    { label: "necessity", title: "Challenge the findings", modelRole: "smol:xhigh" },
  );
}
