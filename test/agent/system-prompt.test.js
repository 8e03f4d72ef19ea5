import { describe, expect, test } from "vitest";
import { SCRIPT, workflow } from "../support/library.js";
import { PI, piProject } from "../support/pi.js";

const skill = (name) => `---\nname: ${name}\ndescription: ${name.toUpperCase()}_MARK\n---\nText.`;
const FINDER = `export default (pi) => pi.on("resources_discover", ({ cwd }) => ({ skillPaths: [cwd + "/added"] }));`;

async function systemPrompts(...args) {
  const project = await piProject({
    files: {
      [SCRIPT]: workflow(`return agent("child");`),
      "AGENTS.md": "AGENTS_MARK",
      "given/SKILL.md": skill("given"),
      "added/SKILL.md": skill("added"),
      "finder.ts": FINDER,
    },
    home: { ".pi/agent/skills/found/SKILL.md": skill("found") },
  });
  await project.headless(["parent", `/workflows run ${SCRIPT}`], args);
  return project.model.requests.map(({ system }) => system);
}

describe(`${PI.name}: a child's system prompt`, () => {
  test.each([
    [[], "AGENTS FOUND"],
    [["--system-prompt", "OWN_MARK", "--append-system-prompt", "MORE_MARK"], "AGENTS FOUND MORE OWN"],
    [["--no-context-files", "--no-skills", "--skill", "given"], "GIVEN"],
    [["-e", "./finder.ts"], "ADDED AGENTS FOUND"],
  ])("has what the parent's has with %j", async (args, expected) => {
    const marks = (await systemPrompts(...args)).map((system) =>
      system
        .match(/[A-Z]+(?=_MARK)/g)
        .sort()
        .join(" "),
    );
    expect(marks).toEqual([expected, expected]);
  });

  test("leaves out this package's skills", async () => {
    expect((await systemPrompts()).map((system) => system.includes("locus-pi-workflow-run"))).toEqual([true, false]);
  });
});
