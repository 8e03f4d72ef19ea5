export const meta = {
  name: "live-smoke",
  description: "Check that child agents start and can use tools.",
  profile: "standard",
};

export default async function run({ agent, phase }, input) {
  const topic = typeof input === "string" && input.trim() ? input.trim() : "runtime smoke test";
  phase("smoke");
  const first = await agent(
    `This is a smoke test (${topic}). List the working directory with a tool, change nothing, and say in one sentence what is there.`,
    { label: "list cwd entries 1", workspaceMode: "project" },
  );
  const second = await agent(
    `This is a smoke test (${topic}). List the working directory with a tool, change nothing, and say in one sentence how many entries it has.`,
    { label: "list cwd entries 2", workspaceMode: "project" },
  );
  return { topic, ok: true, notes: { first, second } };
}
