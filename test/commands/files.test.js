import { execFileSync } from "node:child_process";
import { rmSync, symlinkSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { answerRun, runWorkflow } from "pi-workflow-host";
import { expect, test } from "vitest";
import { git, repository } from "../support/git.js";
import { fakeRunner, journalOf, runSource } from "../support/library.js";
import { driftOf, refusalOf, resume } from "../support/resume.js";
import { scratch, writeFiles } from "../support/scratch.js";
import { fileOf, runTrusted, script } from "./support.js";

const like = (pattern) => expect.stringMatching(pattern);
const empty = (...names) => Object.fromEntries(names.map((name) => [name, ""]));
const each = (method, list) => script(`return parallel(${JSON.stringify(list)}.map((x) => () => said(${method}(x))));`);

test("glob gives sorted files, less what git ignores, what is gone and what leads outside", async () => {
  const cwd = repository({
    ".gitignore": "dist\n",
    ...empty("b.js", "gone.js", "src/.c.js", "src/(app)/[id].ts", "n\nl.js"),
  });
  git(cwd, "-c", "protocol.file.allow=always", "submodule", "add", "--quiet", repository(empty("in.js")), "lib");
  writeFiles(cwd, empty("a.js", "dist/out.js", "lib/new.js", "160000 t\tb.txt"));
  rmSync(join(cwd, "gone.js"));
  symlinkSync(join(scratch(empty("x")), "x"), join(cwd, "outside.js"));
  const cases = [
    ["**/*.js", ["a.js", "b.js", "lib/in.js", "lib/new.js", "n\nl.js", "src/.c.js"]],
    [
      ["./src/**", "{b,a}.js", "a.*", "!**/*.ts"],
      ["a.js", "b.js", "src/.c.js"],
    ],
    ["src/(app)/*", ["src/(app)/[id].ts"]],
    [`${cwd}/a.js`, ["a.js"]],
    ["*.txt", ["160000 t\tb.txt"]],
    ["lib/n?w.js", ["lib/new.js"]],
    ["[!a].js", ["b.js"]],
    [
      ["**/*.js", "!lib", "!src/", "!n*"],
      ["a.js", "b.js"],
    ],
    ["none/*", []],
    ["../*", like(/leads outside/)],
    ["/*", like(/leads outside/)],
    [1, like(/must be a pattern/)],
  ];
  const run = await runSource(
    each(
      "glob",
      cases.map(([patterns]) => patterns),
    ),
    { cwd },
  );
  expect(run.result).toEqual(cases.map(([, found]) => found));
  expect((await runTrusted('await glob("*");')).error).toMatch(/^glob\(\): .* is not a git repository.*git init/);
});

test("each glob finds the file that its branch has just made, while other branches are listing", async () => {
  const body = `return parallel([...Array(24).keys()].map((n) => async () => {
    await sh\`touch \${n + ".txt"}\`;
    return glob(n + ".*");
  }));`;
  const run = await runTrusted(body, { cwd: repository(empty("a.js")) });
  expect(run.result).toEqual(Array.from({ length: 24 }, (_, n) => [`${n}.txt`]));
});

test("readFile gives text as other files are read, and refuses the rest by name", async () => {
  const cwd = scratch({
    crlf: "\ufeffa\r\nb\r\n",
    mixed: "a\r\nb\n",
    nul: "a\0",
    latin: Buffer.from([0xe9]),
    huge: "",
    "d/e": "",
  });
  truncateSync(join(cwd, "huge"), 2 ** 30);
  symlinkSync(scratch({ x: "secret" }), join(cwd, "link"));
  execFileSync("mkfifo", [join(cwd, "pipe")]);
  const cases = {
    crlf: "a\nb\n",
    mixed: "a\r\nb\n",
    "d/e": "",
    nul: like(/not UTF-8 text/),
    latin: like(/not UTF-8 text/),
    huge: like(/over the limit/),
    d: like(/not a file/),
    pipe: like(/not a file/),
    absent: like(/^readFile\(\): "absent" does not exist/),
    "crlf\n": like(/"crlf\\n" does not exist/),
    "link/x": like(/leads outside/),
    "../x": like(/leads outside/),
  };
  expect((await runSource(each("readFile", Object.keys(cases)), { cwd })).result).toEqual(Object.values(cases));
});

test("they start where a child would, are real in a rehearsal, and read a worktree by its handle", async () => {
  const cwd = repository({ "pkg/a.txt": "committed", "top.txt": "" });
  writeFiles(cwd, { "pkg/a.txt": "edited", "pkg/new.txt": "" });
  const source = script(`const tree = { workspaceHandle: await dsl.workspace("w", "HEAD") };
    return [await glob(["*", "../*.txt"]), await readFile("a.txt"), await glob("*", tree), await readFile("a.txt", tree),
      await said(readFile(dsl.projectRoot() + "/top.txt", tree)), await said(glob("*", { workspaceHandle: "x" }))];`);
  const { result } = await runWorkflow({ source, cwd: join(cwd, "pkg"), rehearse: true });
  const refusals = [like(/leads outside/), like(/not a handle/)];
  expect(result).toEqual([["../top.txt", "a.txt", "new.txt"], "edited", ["a.txt"], "committed", ...refusals]);
});

test("they are recorded, so a resume sees what the run saw before it changed the files", async () => {
  const body =
    'const seen = [await glob("*.txt"), await readFile("a.txt")]; await sh´echo two | tee a.txt b.txt´; return seen;';
  const again = await resume(await runTrusted(body, { cwd: repository() }), { trust: true });
  expect(again.result).toEqual([["a.txt"], "one\n"]);
  expect(journalOf(again, "step_end").slice(0, 2)).toMatchObject([
    { step: "glob", subject: "*.txt", replayed: true },
    { step: "readFile", subject: "a.txt", replayed: true },
  ]);
});

test("glob finds what was written to the run's workspace", async () => {
  const body = `const dir = dsl.workspaceDir(); await sh´mkdir §{dir}/sub; echo found > §{dir}/sub/a.md´;
    return Promise.all((await glob(dir + "/**/*.md")).map((path) => readFile(path)));`;
  expect((await runTrusted(body, { cwd: repository() })).result).toEqual(["found\n"]);
});

test("--keep-answers does not keep the text of a file that a redone step has written anew", async () => {
  const body = `await sh({ label: "write" })´echo more >> a.txt´; const text = await readFile("a.txt");
    return [text, await agent("unchanged")];`;
  const earlier = await runTrusted(body, { cwd: repository() });
  const run = await resume(earlier, { trust: true, redo: ["write"], keepAnswers: true });
  expect([run.result[0], run.totals.fresh]).toEqual(["one\nmore\nmore\n", 0]);
});

test("but it keeps what was read before a later step changed it", async () => {
  const body = `await sh({ label: "first" })´true´; const seen = [await glob("*.txt"), await readFile("a.txt")];
    await sh´mv a.txt a.md; echo more >> b.txt´; return [seen, await agent(seen.join())];`;
  const earlier = await runTrusted(body, { cwd: repository() });
  const run = await resume(earlier, { trust: true, redo: ["first"], keepAnswers: true });
  expect([run.result, run.totals.fresh]).toEqual([earlier.result, 0]);
});

test("a workflow that a step wrote and a person has mended is no drift", async () => {
  const path = ".locus-pi/workflows/made.workflow.mjs";
  const cwd = repository({ [path]: "old" });
  const earlier = await runTrusted(`await readFile("${path}"); return "done";`, { cwd });
  writeFiles(cwd, { [path]: "mended" });
  expect((await resume(earlier)).ok).toBe(true);
});

test.each([".locus-pi/workflows/rules.md", ".claude/agents/rules.md"])(
  "an edit to %s is drift only where it was read",
  async (path) => {
    const cwd = repository({ [path]: "old" });
    const reader = await runTrusted(`await sh´true´; return readFile("${path}", { label: "rules" });`, { cwd });
    writeFiles(cwd, { [path]: "new" });
    expect(await driftOf(resume(reader, { trust: true }))).toBe(`${path} (changed)`);
    expect((await resume(reader, { trust: true, redo: ["rules"] })).result).toBe("new");
    const other = await runTrusted("return (await sh´echo hi´).stdout;", { cwd });
    writeFiles(cwd, { [path]: "newer" });
    expect((await resume(other, { trust: true })).ok).toBe(true);
  },
);

test("a resume and a continuation work where their run began, whichever folder they are typed in", async () => {
  const cwd = repository({ "notes.md": "root", "pkg/notes.md": "inner" });
  const source = script(`await sh({ label: "add" })´printf + >> notes.md´;
    if (!input) dsl.awaitOperator({ reason: "look", operatorHandoff: { title: "Look",
      questions: [{ id: "q", kind: "text", prompt: "Go?" }], continuationArtifactRefs: [dsl.publishArtifact("a.md", "a")] } });
    return "done";`);
  const first = await runWorkflow({ source, cwd: join(cwd, "pkg"), runner: fakeRunner(), noOperator: false });
  const { request } = await answerRun(cwd, first.runId, ["yes"]);
  const { runId } = await runWorkflow({ ...request, cwd, runner: fakeRunner() });
  await resume({ cwd, runId }, { redo: ["add"] });
  expect([fileOf({ cwd }, "notes.md"), fileOf({ cwd }, "pkg/notes.md")]).toEqual(["root", "inner+++"]);
  rmSync(join(cwd, "pkg"), { recursive: true });
  expect(await refusalOf(resume({ cwd, runId }))).toMatch(/pkg, which is gone/);
});
