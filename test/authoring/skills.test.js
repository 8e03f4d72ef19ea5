import fs from "node:fs";
import { join } from "node:path";
import { runWorkflow } from "pi-workflow-host";
import { expect, test } from "vitest";
import { repository } from "../support/git.js";
import { PACKAGE_ROOT } from "../support/pi-versions.js";
import { NAMES } from "./skill-names.js";

test("the package ships the skills and every page that they link to", () => {
  const { files } = JSON.parse(fs.readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8"));
  const shipped = files.map((folder) => join(PACKAGE_ROOT, folder, "/"));
  for (const name of NAMES) {
    const dir = join(PACKAGE_ROOT, "skills", name);
    const links = fs.readFileSync(join(dir, "SKILL.md"), "utf8").match(/(?<=\]\()[^)#]+/g);
    for (const path of ["SKILL.md", ...links].map((link) => join(dir, link))) {
      expect([path, fs.existsSync(path), shipped.some((folder) => path.startsWith(folder))]).toEqual([
        path,
        true,
        true,
      ]);
    }
  }
});

test("the first example of the skill that creates has failures fixed, and leaves out what still fails", async () => {
  const skill = fs.readFileSync(join(PACKAGE_ROOT, "skills/locus-pi-workflow-create/SKILL.md"), "utf8");
  const [, source] = skill.match(/```js\n(.*?)```/s);
  const cwd = repository({ "port.workflow.mjs": source, "test/a.test.js": "old", "test/b.test.js": "old" });
  const rehearse = (answers) => runWorkflow({ cwd, target: "port.workflow.mjs", trust: true, answers });
  const dropped = await rehearse(JSON.parse(skill.match(/`(\{ "test".*?)`/)[1]));
  expect([dropped.result, dropped.warnings]).toEqual([{ ok: false, status: "dropped" }, undefined]);
  const run = await rehearse({ "test@test/b.test.js": { exitCode: 1 } });
  expect(run.result).toEqual({ ok: false, branch: "port", left: ["test/b.test.js"] });
  expect((await run.calls()).map(({ label }) => label).sort()).toEqual(["fix", "fix", "port", "port"]);
});
