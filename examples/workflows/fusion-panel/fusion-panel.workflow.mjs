export const meta = {
  name: "fusion-panel",
  description: "Example: two models answer a question apart, and a third writes the answer from theirs.",
};

export default function run({ fusion }, input = "When should a small team split a monolith into services?") {
  return fusion(input, {
    mode: "tool-free",
    strategy: "roles",
    // Choose each role's model with /workflows roles.
    members: [
      { label: "builder", modelRole: "default", lens: "The simplest thing that would work" },
      { label: "sceptic", modelRole: "smol", lens: "What goes wrong, and what it costs to undo" },
    ],
    judge: { modelRole: "slow" },
    output: "A recommendation, its reasons, and what would change it.",
  });
}
