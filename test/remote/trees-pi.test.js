import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { git } from "../support/git.js";
import { journalOf, SCRIPT, storedResult, workflow } from "../support/library.js";
import { PI } from "../support/pi.js";
import { NO_VALKEY, QUEUE, remoteProject } from "../support/remote.js";

const BODY = `const workspaceHandle = await dsl.workspace("w", "HEAD");
await agent("build", { workspaceHandle });
return [await agent("go on", { workspaceHandle }), await agent("check", { workspaceHandle })];`;
const BUILD = `git switch -qc work; echo Second rule >> AGENTS.md; git commit -qam Mine; echo new > new.txt
mkdir dist; echo built > dist/out`;
const CALLS = {
  build: ["bash", { command: BUILD }],
  "go on": ["bash", { command: "git branch --show-current; git diff --name-only main; cat dist/out; ls .env" }],
  check: ["repository_check", { script: "test" }],
};

function script({ prompt, turn, toolResults, system }) {
  const call = Object.entries(CALLS).find(([name]) => prompt.startsWith(name))[1];
  return turn === 0 ? { calls: [call] } : `${toolResults[0]} ${system.match(/\w+ rule$/gm)}`;
}

test.skipIf(NO_VALKEY)(`children in ${PI.name} hand a tree on, with its AGENTS.md and its checks`, async () => {
  const files = {
    [SCRIPT]: workflow(BODY),
    "AGENTS.md": "First rule\n",
    "package.json": { scripts: { test: "cat new.txt node_modules/dep" } },
    ".gitignore": "dist\nnode_modules\n.env\n",
    ".env": "SECRET",
  };
  const project = await remoteProject({ files, script });
  try {
    const args = ["--setup", "mkdir node_modules; echo installed > node_modules/dep"];
    await project.worker("one", { args: [...args, "--once"] });
    const running = project.headless(`/workflows run ${SCRIPT} --remote ${QUEUE}`);
    await Promise.race([project.workers[0].exited, running]);
    await project.worker("two", { args });
    const { end } = await running;
    const { result, error, worktrees } = storedResult(end);
    expect(error).toBeUndefined();
    expect(result[0]).toMatch(/^work\nAGENTS.md\nbuilt\n.*No such file.*First rule,Second rule$/s);
    expect(result[1]).toMatch(/new\\?\ninstalled|new\\ninstalled/);
    expect([...new Set(journalOf(end).flatMap(({ worker }) => worker ?? []))]).toEqual(["one", "two"]);
    expect(git(project.cwd, "log", "-1", "--format=%an %s", "work")).toBe("Test Mine");
    expect(readFileSync(join(project.cwd, worktrees[0].path, "dist/out"), "utf8")).toBe("built\n");
  } finally {
    await project.close();
  }
});
