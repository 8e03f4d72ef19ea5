import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { checkSource, runWorkflow } from "pi-workflow-host";
import { expect, test } from "vitest";
import { repository } from "../support/git.js";
import { isAlive } from "../support/leaks.js";
import { fakeRunner, journalOf, runSource, verifiedArtifacts } from "../support/library.js";
import { scratch, writeFiles } from "../support/scratch.js";
import { until } from "../support/until.js";
import { fileOf, js, runTrusted, script } from "./support.js";

const like = (pattern) => expect.stringMatching(pattern);
const codes = async (source, mode) => (await checkSource(source, "a.js", mode)).diagnostics.map(({ code }) => code);

test("a command gives its exit code and each stream, and leaves them as evidence", async () => {
  const run = await runTrusted(
    'return sh({ label: "try", phase: "p", check: false })´echo §{"a b"}; echo no >&2; exit 3´;',
  );
  expect(run.result).toEqual({ exitCode: 3, stdout: "a b\n", stderr: "no\n" });
  const subject = "echo 'a b'; echo no >&2; exit 3";
  expect(journalOf(run, "step_end")).toMatchObject([
    { step: "sh", label: "try", phase: "p", subject, exitCode: 3, setback: "exit 3", durationMs: expect.any(Number) },
  ]);
  expect(verifiedArtifacts(run)).toMatchObject([
    { kind: "answer", callId: "step-0001", text: like(/echo 'a b'.*Exit code 3.*a b.*stderr.*no/s) },
  ]);
  expect(run.totals).toMatchObject({ lost: 0, fresh: 0 });
});

test("a non-zero exit throws, with the output, and counts as lost", async () => {
  const run =
    await runTrusted(`return [await sh´echo out; no-such-program´.catch((error) => ({ ...error, message: error.message })),
    await said(sh´kill -9 $$´)];`);
  expect(run.result).toMatchObject([
    {
      name: "WorkflowCommandError",
      exitCode: 127,
      stdout: "out\n",
      message: like(/code 127: .*no-such-program.*not found/),
    },
    like(/code 137/),
  ]);
  expect(run.totals.lost).toBe(2);
});

test("it is in Claude Code's dialect and under full access, and a script's own names win", async () => {
  const cwd = repository();
  const uses = "return [(await sh´echo hi´).stdout, await glob('*.txt'), await readFile('a.txt')];";
  const inline = (source) => runWorkflow({ cwd, source: js(source), runner: fakeRunner() });
  const all = ["hi\n", ["a.txt"], "one\n"];
  expect((await inline(uses)).result).toEqual(all);
  expect((await runSource(`import "node:os";\n${script(uses)}`, { cwd, trust: true })).result).toEqual(all);
  writeFiles(cwd, {
    "own.js": js(`const sh = ([stdout]) => ({ stdout }), glob = () => 1; function readFile() { return 2; } ${uses}`),
  });
  expect((await runWorkflow({ cwd, target: "own.js", runner: fakeRunner() })).result).toEqual(["echo hi", 1, 2]);
});

test("cwd, env and stdin apply, and a worktree keeps a command out of the checkout", async () => {
  const cwd = repository({ "-sub dir/a.txt": "" });
  const run = await runTrusted(
    `const there = sh({ workspaceHandle: await dsl.workspace("w", "HEAD"), cwd: "-sub dir" });
    return [await there({ env: { A: "$(x) 'y'", N: 2 }, stdin: "in\\0put" })´touch made; ls; echo "$A" $N; cat´,
      await sh({ stdin: "x".repeat(1e6) })´wc -c´, await sh({ stdin: "x".repeat(1e6) })´true´, await sh´cat´].map(({ stdout }) => stdout.trim());`,
    { cwd },
  );
  expect(run.result).toEqual(["a.txt\nmade\n$(x) 'y' 2\nin\0put", "1000000", "", ""]);
  expect(fileOf(run, "-sub dir/made")).toBeUndefined();
});

test("bad options are refused by name, and nothing runs", async () => {
  const cwd = scratch({ file: "" });
  symlinkSync(scratch(), join(cwd, "link"));
  const cases = [
    [{ cwd: ".." }, /leads outside/],
    [{ cwd: "link" }, /leads outside/],
    [{ cwd: "absent" }, /does not exist/],
    [{ cwd: "file" }, /not a folder/],
    [{ workspaceHandle: "x" }, /"x" is not a handle/],
    [{ timeout: 5 }, /"timeout"/],
    [{ env: { "A;B": "" } }, /env/],
  ];
  const options = JSON.stringify(cases.map(([each]) => each));
  const run = await runTrusted(`return parallel(${options}.map((each) => () => said(sh(each)´touch hit´)));`, { cwd });
  expect(run.result).toEqual(cases.map(([, message]) => like(message)));
  expect(fileOf(run, "hit")).toBeUndefined();
  expect((await runTrusted('await sh("ls");')).error).toMatch(/template tag/);
});

test("a child starts in its cwd, which must be inside the project", async () => {
  const cwd = scratch({ "sub/a": "" });
  const body = 'return [await agent("a", { cwd: "sub" }), await said(agent("b", { cwd: "../" }))];';
  const run = await runTrusted(body, { cwd, answer: (request) => request.cwd });
  expect(run.result).toEqual([join(cwd, "sub"), like(/leads outside/)]);
});

test("long output keeps its start and end, and the whole is evidence", async () => {
  const run = await runTrusted("return (await sh´echo first; yes é😀 | head -n 600000; echo last´).stdout;");
  expect(run.result).toMatch(/^first\n[é😀\n]+\[… [\d,]+ characters left out …\]\n[é😀\n]+last\n$/u);
  expect(run.result.length).toBeLessThan(1.1e6);
  const whole = verifiedArtifacts(run).find(({ kind }) => kind === "output");
  expect([whole.callId, whole.text === `first\n${"é😀\n".repeat(600_000)}last\n`]).toEqual(["step-0001", true]);
});

test("endless output fails the command at the limit", async () => {
  const cwd = scratch({ ".locus-pi/settings.json": { limits: { outputBytes: 5e6 } } });
  expect((await runTrusted("return said(sh´yes´);", { cwd })).result).toMatch(/printed over 5,000,000 bytes/);
});

test("a timeout ends the whole process group, even one that ignores SIGTERM", async () => {
  const run =
    await runTrusted(`const failure = await said(sh({ timeoutMs: 300 })´trap '' TERM; sleep 600 & echo $! > pid; wait´);
    return [failure, (await sh({ check: false })´ps -o state= -p $(cat pid)´).stdout];`);
  expect(run.result).toEqual([like(/did not finish within 300ms/), like(/^(Z.*\n)?$/)]);
});

test("a stop ends a command, and the run's end what one left behind", async () => {
  const cwd = scratch();
  const stop = new AbortController();
  const body = "await sh´sleep 600 & echo $! > left´; await sh´sleep 600 & echo $! > pid; wait´;";
  const running = runTrusted(body, { cwd, signal: stop.signal });
  await until(() => fileOf({ cwd }, "pid"));
  expect(isAlive(fileOf({ cwd }, "left"))).toBe(true);
  stop.abort();
  expect(await running).toMatchObject({ disposition: { status: "cancelled" }, totals: { lost: 0 } });
  expect(["left", "pid"].map((name) => isAlive(fileOf({ cwd }, name)))).toEqual([false, false]);
});

test("commands have a gate of their own, and take no agent's place or budget", async () => {
  const body = `return parallel([() => agent("a"), ...[1, 2, 3, 4, 5, 6].map((n) => () =>
    sh´touch began§{n}; until [ $(ls began* | wc -l) -ge 3 ]; do sleep 0.02; done´)]);`;
  const answer = () => until(() => ended === 6).then(() => "done");
  let [running, peak, ended] = [0, 0, 0];
  const onLine = ({ kind }) => {
    if (kind === "step_start") peak = Math.max(peak, ++running);
    if (kind === "step_end") [running, ended] = [running - 1, ended + 1];
  };
  const run = await runTrusted(body, {
    commandConcurrency: 3,
    budget: { concurrency: 1, totalAgents: 1 },
    answer,
    onLine,
  });
  expect([run.ok, peak]).toEqual([true, 3]);
});

test("a budget stop lets a command finish, and starts no other", async () => {
  const cwd = scratch();
  const body = `await parallel([() => sh´touch began; until [ -e go ]; do sleep 0.02; done; touch ended´, () => sh´touch queued´,
    async () => { await agent("a"); await agent("b"); }]);`;
  const answer = () => until(() => fileOf({ cwd }, "began") === "").then(() => "done");
  const onLine = ({ message }) => message?.includes("stopped by budget") && writeFiles(cwd, { go: "" });
  const run = await runTrusted(body, { cwd, commandConcurrency: 1, budget: { totalAgents: 1 }, answer, onLine });
  expect([run.error, fileOf(run, "ended"), fileOf(run, "queued")]).toEqual([like(/limit of 1 agent/), "", undefined]);
});

test("a runner's exec() gets each command as JSON, and one that ignores its abort cannot hang the run", async () => {
  const requests = [];
  const exec = async (request, _signal, host) => {
    requests.push(request);
    await host.started();
    await host.output("stdout", "far");
    return request.command === "hang" ? new Promise(() => {}) : { exitCode: 0 };
  };
  const body = 'return [(await sh({ env: { A: "a b" } })´touch hit´).stdout, await said(sh({ timeoutMs: 1 })´hang´)];';
  const run = await runTrusted(body, { runner: { ...fakeRunner(), exec } });
  expect([...run.result, fileOf(run, "hit")]).toEqual(["far", like(/did not finish/), undefined]);
  expect(requests[0]).toMatchObject({ command: "export A='a b'\ntouch hit", cwd: run.cwd });
});

test("a pause holds commands back", async () => {
  const order = [];
  let controls;
  const onStart = (given) => {
    controls = given;
    controls.pause();
  };
  const onLine = ({ kind, step }) => {
    if (kind !== "step_end") return;
    order.push(step);
    if (step === "glob") controls.goOn();
  };
  await runTrusted('await Promise.all([sh´true´, glob("*")]);', { cwd: repository(), onStart, onLine });
  expect(order).toEqual(["glob", "sh"]);
});

test("a rehearsal runs none and needs no consent; answers script it by label", async () => {
  const body = `return [await sh({ cwd: "later" })´touch hit´, await sh({ label: "a" })´touch hit´,
    await sh({ label: "b", check: false })´touch hit´, await said(sh({ label: "b" })´touch hit´), await said(sh({ label: "c" })´touch hit´)];`;
  const run = await runSource(script(body), {
    answers: { a: "text", b: { exitCode: 2, stderr: "no" }, c: { code: 1 } },
  });
  expect(run.result).toEqual([
    { exitCode: 0, stdout: "", stderr: "" },
    { exitCode: 0, stdout: "text", stderr: "" },
    { exitCode: 2, stdout: "", stderr: "no" },
    like(/code 2: no/),
    like(/scripted answer must be/),
  ]);
  expect([fileOf(run, "hit"), run.warnings]).toEqual([undefined, undefined]);
});

test("the checker finds what a run would refuse", async () => {
  for (const [body, code] of [
    ["await sh({ chek: false })´ls´;", "WF_OPTION_UNKNOWN"],
    ['await glob("*", { cwd: "a" });', "WF_OPTION_UNKNOWN"],
    ['await sh({ timeoutMs: "5s" })´ls´;', "WF_POLICY"],
    ['await sh("ls");', "WF_CALL"],
    ["sh´ls´;", "WF_AWAIT_MISSING"],
    ["return sh´ls´.stdout;", "WF_AWAIT_MISSING"],
    ['await sh´ls §{glob("*")}´;', "WF_AWAIT_MISSING"],
    ["await parallel([sh´ls´]);", "WF_THUNK"],
  ])
    for (const source of [script(body), js(body)]) expect(await codes(source), source).toEqual([code]);
  expect(await codes(js("const quiet = sh({ check: false }); return quiet´ls §{args}´;"))).toEqual([]);
});

test("the standard grammar takes them, and decides on an exit code but not on output", async () => {
  const standard = (test) =>
    js(`export const meta = { profile: "standard" };
    export default async function ({ agent, glob, readFile, sh, workspace }, input) {
      const workspaceHandle = await workspace("w", "HEAD");
      const files = await glob(["*.js", input], { workspaceHandle });
      const ran = await sh({ check: false, workspaceHandle, stdin: await readFile(input) })´npm test -- §{files}´;
      if (§TEST) return agent(´Fix: §{ran.stdout}´, { label: "fix" });
      return sh´true´;
    }`).replace("§TEST", test);
  expect(await codes(standard("ran.exitCode !== 0"))).toEqual([]);
  expect(await codes(standard('ran.stdout === ""'))).toEqual(["WF_DATA_FLOW"]);
  expect(await codes(standard("ran.exitCode !== 0"), "orchestration-only")).toEqual(
    Array(5).fill("WF_AUTHORING_SUBSET"),
  );
});

test("in a git hook, a command in a worktree does not get the checkout's index", async () => {
  const cwd = repository();
  process.env.GIT_INDEX_FILE = join(cwd, ".git/index");
  const body = `await sh({ workspaceHandle: await dsl.workspace("w") })´touch new; git add new´;
    return (await sh´git ls-files; echo "$GIT_INDEX_FILE"´).stdout;`;
  const run = await runTrusted(body, { cwd }).finally(() => delete process.env.GIT_INDEX_FILE);
  expect(run.result).toBe(`a.txt\n${cwd}/.git/index\n`);
});

test("a value that starts with = is quoted, since Pi's shell may be zsh", async () => {
  const run = await runTrusted('await sh´echo §{"=ls"} --a=b´;');
  expect(journalOf(run, "step_end")[0].subject).toBe("echo '=ls' --a=b");
});
