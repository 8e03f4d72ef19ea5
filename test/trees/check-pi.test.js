// The copy in which `repository_check` runs.
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commitAll, git, initRepository, repository } from "../support/git.js";
import { PI } from "../support/pi.js";
import { writeFiles } from "../support/scratch.js";
import { bash, toolProject } from "../support/tool-cases.js";
import { has, shell, treesOf } from "./support.js";

test(`in ${PI.name}, a check sees the child's own packages, submodule, secrets and the hook's work`, async () => {
  const check = ["repository_check", { script: "test" }];
  const edit = bash("echo broken | tee packages/lib/index.txt sub/s.txt");
  const cases = { main: { calls: [check] }, tree: { options: { workspaceMode: "worktree" }, calls: [edit, check] } };
  const files = {
    "package.json": { scripts: { test: "cat node_modules/lib/index.txt sub/s.txt .env hook.log" } },
    "packages/lib/index.txt": "whole\n",
    ".gitignore": "node_modules\n.env\n*.log\n.worktreeinclude",
  };
  const project = await toolProject(cases, { files });
  const cwd = initRepository(project.cwd);
  git(cwd, "-c", "protocol.file.allow=always", "submodule", "add", "--quiet", repository({ "s.txt": "" }), "sub");
  commitAll(cwd);
  writeFiles(cwd, { ".worktreeinclude": ".env", ".env": "secret\n", "sub/s.txt": "edited\n", "node_modules/a": "" });
  writeFiles(cwd, { ".git/hooks/post-checkout": "#!/bin/sh\necho hooked > hook.log" });
  shell(cwd, "chmod +x .git/hooks/post-checkout");
  symlinkSync("../packages/lib", join(cwd, "node_modules/lib"));
  const { result } = await project.run();
  expect([result.main[0], result.tree[1]]).toEqual([
    has("whole\nedited\nsecret\nhooked"),
    has("broken\nbroken\nsecret\nhooked"),
  ]);
  expect(treesOf(cwd)).toHaveLength(1);
});

test(`in ${PI.name}, a check has a .venv of its own, whose scripts and editable packages lead into its copy`, async () => {
  const files = { "package.json": { scripts: { test: ".venv/bin/install-more" } }, ".gitignore": ".venv\n" };
  const project = await toolProject({ main: { calls: [["repository_check", { script: "test" }]] } }, { files });
  const cwd = initRepository(project.cwd);
  const editable = ".venv/lib/python3.12/site-packages/__editable__.app.pth";
  writeFiles(cwd, {
    [editable]: `${cwd}/src\n`,
    ".venv/bin/install-more": `#!/bin/sh\ntouch .venv/near "${cwd}/.venv/far"; ls .venv; grep -cx "$PWD/src" ${editable}`,
  });
  shell(cwd, "chmod 555 .venv/bin/install-more");
  const { result } = await project.run();
  expect([result.main[0], shell(cwd, "ls .venv")]).toEqual([has("bin\nfar\nlib\nnear\n1"), "bin\nlib\n"]);
});

test(`in ${PI.name}, started from a git hook, neither a child in a tree nor a check gets the checkout's index`, async () => {
  const calls = [bash("touch new; git add new; git ls-files new"), ["repository_check", { script: "test" }]];
  const files = { "package.json": { scripts: { test: "touch checked; git add checked; git ls-files checked" } } };
  const project = await toolProject({ tree: { options: { workspaceMode: "worktree" }, calls } }, { files });
  const cwd = initRepository(project.cwd);
  project.env.GIT_INDEX_FILE = join(cwd, ".git/index");
  expect([(await project.run()).result.tree, git(cwd, "status", "-s")]).toEqual([[has("new"), has("\nchecked")], ""]);
});
