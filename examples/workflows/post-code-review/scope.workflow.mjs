export const meta = {
  name: "post-code-review/scope",
  description: "Pin a review's target to files, symbols and Git object ids.",
  profile: "standard",
};

const SCOPE = {
  type: "object",
  required: ["outcome", "summary"],
  properties: { outcome: { type: "string", enum: ["pinned", "blocked"] }, summary: { type: "string" } },
};

export default async function run({ agent, promptFile, workspaceDir }, input) {
  const request = typeof input === "string" && input.trim() ? input.trim() : "No target was named.";
  const rules = await promptFile("rules.prompt.md");
  const workspace = workspaceDir();
  const scope = await agent(
    `${rules}
Pin the target, so that every later step looks at exactly the same code. Judge nothing, and run no build or test.

The target may be a function, a file, a commit, a range, a diff or a local branch. One revision, such as HEAD~1, means
that commit against its first parent. A branch means its commits since the merge base with the default branch. With no
target, take the uncommitted changes, untracked files included, or HEAD if there are none. Do not fetch.

Write review-scope.md: how you read the request; the full object ids of base and head, and git hash-object of each
uncommitted file; the command that shows the diff; each file and symbol in scope; their callers and tests; what the change
says it is for; the project instructions that apply; and what you left out, such as generated files.

The outcome is blocked, and you write nothing, if the target is missing, empty or could mean two things, or if any of the
other six reports already exists: that is an earlier review, and this one needs a new workspace or new paths.
The summary says in a few lines what you pinned and where the report is, or else what is wrong and how to put it right.

Workspace: ${workspace}
<request>\n${request}\n</request>`,
    { label: "scope", title: "Pin the target", modelRole: "smol:high", schema: SCOPE },
  );
  if (scope.outcome === "blocked") return { ok: false, status: "blocked", summary: scope.summary };
  return scope.summary;
}
