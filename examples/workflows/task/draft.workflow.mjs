export const meta = {
  name: "task/draft",
  description: "Turn a raw request into a brief for a workflow, which you edit and pass to task/plan.",
  profile: "standard",
  phases: [{ title: "recon" }, { title: "draft" }, { title: "publish" }],
};

export default async function run({ agent, log, phase, publishPrimaryArtifact }, input) {
  const request = typeof input === "string" && input.trim() ? input.trim() : "No request was given.";
  phase("recon");
  const context = await agent(
    `Someone wants a workflow of agents for the request below. Find what its author must know about this project. Do not
carry out the request or design the workflow.

Report the files and symbols that it concerns, the commands that build and test them, the project's rules that apply,
any saved workflow in .locus-pi/workflows/ that comes close, and how the work divides: into which units, about how many,
and which of them touch the same files. Give a path for each fact. Keep facts apart from guesses, and say where the
project contradicts the request. If there is no request, describe the project in a few lines.

<request>\n${request}\n</request>`,
    { label: "draft-context", title: "Inspect the project", readOnly: true },
  );

  phase("draft");
  const brief = await agent(
    `Write a brief for a workflow of agents. A person will edit it, and then an author who sees nothing else will build from
it. Keep every requirement, path and name of the request. Invent no requirement, model, budget or limit on size.
If there is no request, say so under Task and Unclear, and leave the rest for the person to fill in.

Answer with the brief alone, under exactly these headings:

Task: the request, in its own words
Draft goal: what exists after a good run, and how to tell
Context: the facts about the project that the author needs, with paths
Workflow direction:
- Input: what the operator passes
- Primary output: the one result, and where it goes
- Pattern: one from the list below, and why
- Brief detail: how much each agent must be told, and what is left to its judgment
- Task context: what every agent must receive
- Agents: each one's job, and whether it may write
- Handoffs: what passes between them, as text, a choice, fields or a file
- Reflection/review: who checks what, against which evidence
- Concurrency: what runs at once. Agents that write the same files do not
- Failure and bounds: the limit of each loop, and each way to give up
Draft direction:
- In scope:
- Out of scope:
Unclear: questions whose answers would change the design, each with what you assumed. Omit it if there are none

Patterns: fixed graph (the steps are known; prefer it), adaptive slices (each result decides the next piece), bounded
refinement (correct and review, a few times at most), decomposition (find the units, then fan out), human continuation
(stop for a person's answer), or a mix that you justify. Use the fewest agents that can do the job.

<request>\n${request}\n</request>
<context>\n${context}\n</context>`,
    { label: "task-draft", title: "Write the brief", readOnly: true },
  );

  phase("publish");
  log("Edit a copy of draft.md, then pass all of it on: /workflows run task/plan --input-file <the copy>");
  return publishPrimaryArtifact("draft.md", brief);
}
