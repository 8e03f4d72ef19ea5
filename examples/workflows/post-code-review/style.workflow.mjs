export const meta = {
  name: "post-code-review/style",
  description: "Review comments, and style for which the project gives evidence.",
  profile: "standard",
};

export default async function run({ agent, promptFile, workspaceDir }, input) {
  const request = typeof input === "string" && input.trim() ? input.trim() : "No target was named.";
  const rules = await promptFile("rules.prompt.md");
  const workspace = workspaceDir();
  const criteria = await agent(
    `Does this request for a code review name a file of style criteria? The code to review and the reports' paths are not one.
If it does, inspect that path without following links, and change nothing.

- ready: it names none, or names a regular file that you can read, even an empty one.
- failed: the file is missing, unreadable, not a regular file, or a symbolic link. Do not look for a substitute.

<request>\n${request}\n</request>`,
    {
      label: "admit style criteria",
      title: "Look for style criteria",
      modelRole: "smol:high",
      choice: ["ready", "failed"],
    },
  );
  if (criteria === "failed") {
    return {
      ok: false,
      status: "failed",
      reason: "style_criteria_unavailable",
      summary: "The style criteria must be a readable, regular file and not a link. Correct the path or leave it out.",
    };
  }
  return agent(
    `${rules}
Read review-scope.md, and the style criteria file if the request names one. Then review the target's comments and style.

- Comments that are false or stale, repeat the code, or tell the history of the change.
- A workaround or surprising choice whose reason is written nowhere.
- Names that mislead, and a new word for something that the project has already named.
- Departures from the criteria, or from the project's conventions.

A convention needs evidence: quote the written rule, or cite three places outside the target that follow it. Leave alone
whatever the project's formatter or linter decides. Report a repeated slip once, with all its places.
Write review-style.md, with ids from ST-Q-001. Answer with its path and one line for each finding.

Workspace: ${workspace}
<request>\n${request}\n</request>`,
    { label: "style", title: "Review style", modelRole: "smol:high" },
  );
}
