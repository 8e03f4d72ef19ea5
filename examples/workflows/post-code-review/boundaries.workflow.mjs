export const meta = {
  name: "post-code-review/boundaries",
  description: "Review ownership, layering, the direction of dependencies and coupling.",
  profile: "standard",
};

export default async function run({ agent, promptFile, workspaceDir }, input) {
  const request = typeof input === "string" && input.trim() ? input.trim() : "No target was named.";
  const rules = await promptFile("rules.prompt.md");
  const workspace = workspaceDir();
  return agent(
    `${rules}
Read review-scope.md, then review the target's boundaries. First learn the layers that this project really has, from its
documents, import rules and neighbouring modules. Hold it to those, not to an architecture that you prefer.

- Does each new rule or piece of state have one owner, and is it the module that has the knowledge?
- Does an import point the wrong way, close a cycle or reach past a public interface?
- Does a detail of storage, transport or display leak into a layer that should not know it?
- Must two places now change together, or be called in a certain order, with nothing to enforce it?

For each finding, name both sides of the boundary and a likely change that it makes harder.
Write review-boundaries.md, with ids from B-Q-001. Answer with its path and one line for each finding.

Workspace: ${workspace}
<request>\n${request}\n</request>`,
    { label: "boundaries", title: "Review boundaries", modelRole: "smol:high" },
  );
}
