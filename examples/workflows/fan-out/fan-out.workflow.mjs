export const meta = {
  name: "fan-out",
  description: "Look at the project from several angles at once, then merge the findings.",
  phases: [{ title: "look" }, { title: "merge" }],
};

export default async function run({ agent, items, parallel, phase }, input = "this project") {
  const angles = items().length > 0 ? items() : ["correctness", "tests", "documentation"];
  phase("look");
  const findings = await parallel(
    angles.map((angle) => () => agent(`Review ${input} for ${angle}. Change nothing.`, { label: angle })),
  );
  phase("merge");
  return agent(`Merge these reviews into one list, worst first.\n\n${findings.join("\n\n")}`, { label: "merge" });
}
