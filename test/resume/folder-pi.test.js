// A run that is resumed from another folder of its project than the one that it began in.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { initRepository } from "../support/git.js";
import { workflow } from "../support/library.js";
import { PI, piProject } from "../support/pi.js";

describe(PI.name, () => {
  test("the CLI gives its children that folder's context files, and a Pi that lacks them refuses", async () => {
    const files = { "w.mjs": workflow('return agent("go", { label: "go" });'), "pkg/AGENTS.md": "THE INNER RULES" };
    const project = await piProject({ files, script: () => "done" });
    const inner = join(initRepository(project.cwd), "pkg");
    const limit = ["--max-cost", "none"];
    expect((await project.cli(["run", "w.mjs", ...limit], { cwd: inner })).code).toBe(0);
    expect((await project.cli(["resume", "last", "--redo", "go", ...limit])).code).toBe(0);
    const refused = await project.headless("/workflows resume last --redo go");
    expect(JSON.stringify(refused.receipts)).toContain(`This run works in ${inner}`);
    expect(project.model.requests.map(({ system }) => system.includes("THE INNER RULES"))).toEqual([true, true]);
  });
});
