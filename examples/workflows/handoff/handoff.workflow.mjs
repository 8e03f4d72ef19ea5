export const meta = {
  name: "handoff",
  description: "Example: plan a change, stop for your approval, and carry it out in a second run.",
};

export default async function run(dsl, input = "Correct what is out of date in the README.") {
  const { agent, awaitOperator, continuationArtifacts, publishArtifact } = dsl;

  // Answering runs the script again from the top, with the answer as its input.
  const [approved] = continuationArtifacts();
  if (approved) {
    if (input !== "Apply") return "Nothing was changed.";
    return agent(`Carry out this plan and nothing more. Do not commit.\n\n${approved.consumedArtifact.text}`, {
      label: "apply",
    });
  }

  const text = await agent(
    `Plan this change for someone who will see only your plan: goal, edits, checks.\n\n${input}`,
    {
      label: "plan",
      readOnly: true,
    },
  );
  const plan = publishArtifact("plan.md", text);
  const options = [{ label: "Apply" }, { label: "Drop" }];
  awaitOperator({
    reason: "The plan needs your approval",
    operatorHandoff: {
      title: "Approve the plan",
      questions: [{ id: "plan", kind: "select", prompt: "Apply this plan?", options, detailArtifactRef: plan }],
      continuationArtifactRefs: [plan],
    },
  });
  return text;
}
