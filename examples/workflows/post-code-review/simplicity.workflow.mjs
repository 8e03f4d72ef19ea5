export const meta = {
  name: "post-code-review/simplicity",
  description: "Find what can be deleted or inlined, with evidence from production callers.",
  profile: "standard",
};

export default async function run({ agent, promptFile, workspaceDir }, input) {
  const request = typeof input === "string" && input.trim() ? input.trim() : "No target was named.";
  const rules = await promptFile("rules.prompt.md");
  const workspace = workspaceDir();
  return agent(
    `${rules}
Read review-scope.md, then find what the target could lose and still do its job.

- Code, parameters and options that no production caller uses. A test is not a production caller.
- Wrappers that only forward, and abstractions with one use that hide nothing.
- A second copy of what the project, its dependencies or the standard library already has.
- Guards and fallbacks for states that cannot arise, and stored state that could be derived.

For each finding, show the search that you ran and every production caller. Allow for exports, registries and lookups by
name before you call anything unused. Sketch the simpler form, with a count before and after of lines, branches or
concepts, and say why behaviour is the same. Shorter but harder to read is not simpler.
Write review-simplicity.md, with ids from S-Q-001. Answer with its path and one line for each finding.

Workspace: ${workspace}
<request>\n${request}\n</request>`,
    { label: "simplicity", title: "Review simplicity", modelRole: "smol:high" },
  );
}
