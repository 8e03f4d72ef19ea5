export const meta = {
  name: "post-code-review/contracts",
  description: "Review APIs against their consumers, types, errors, defaults, docs and tests.",
  profile: "standard",
};

export default async function run({ agent, promptFile, workspaceDir }, input) {
  const request = typeof input === "string" && input.trim() ? input.trim() : "No target was named.";
  const rules = await promptFile("rules.prompt.md");
  const workspace = workspaceDir();
  return agent(
    `${rules}
Read review-scope.md, then list each contract that the target adds or changes: signatures, types, errors, defaults,
settings, commands and stored or transmitted formats. Follow each from its producer to every consumer.

- Does a consumer still assume the old shape, order, unit or meaning? Can data written before the change still be read?
- Do the types admit what the code cannot handle, or hide what it can return?
- Does a failure reach someone who can act on it, with its cause?
- Do the documents, examples and defaults say what the code does?
- Would a test fail if the promise were broken?

For each finding, quote both the promise and the place that breaks it, with an input that shows the difference.
Write review-contracts.md, with ids from C-Q-001. Answer with its path and one line for each finding.

Workspace: ${workspace}
<request>\n${request}\n</request>`,
    { label: "contracts", title: "Review contracts", modelRole: "smol:xhigh" },
  );
}
