import { rmSync } from "node:fs";
import { join } from "node:path";
import { planResume } from "pi-workflow-host";
import { expect, test } from "vitest";
import { startHost } from "../support/crashes.js";
import { repository } from "../support/git.js";
import { journalOf, SCRIPT } from "../support/library.js";
import { driftOf, refusalOf, resume } from "../support/resume.js";
import { scratch, writeFiles } from "../support/scratch.js";
import { until } from "../support/until.js";
import { fileOf, person, runTrusted, script } from "./support.js";

const TRUST = { trust: true };

test("a resume does not run a finished command again, and a plan runs none", async () => {
  const first = 'const a = await sh({ label: "a", check: false })´echo a | tee -a log; exit 1´;';
  const run = await runTrusted(`${first} throw 1;`);
  writeFiles(run.cwd, { [SCRIPT]: script(`${first} await sh´echo b >> log´; return a;`) });
  const plan = await planResume({ resumeFromRunId: run.runId }, run.cwd);
  expect([plan.fresh.map(({ name }) => name), fileOf(run, "log")]).toEqual([["sh echo b >> log"], "a\n"]);
  const again = await resume(run, TRUST);
  expect([again.result.stdout, fileOf(run, "log")]).toEqual(["a\n", "a\nb\n"]);
  expect(journalOf(again, "step_end")[0]).toMatchObject({
    replayed: true,
    setback: "exit 1",
    subject: "echo a | tee -a log; exit 1",
  });
  await resume(again, { ...TRUST, redo: ["a"] });
  expect(fileOf(run, "log")).toBe("a\nb\na\nb\n");
});

/** Its command notes each start in a folder outside the project, and hangs the first time. */
function hanging(options) {
  const marks = { cwd: scratch() };
  const body = `await sh({ ${options} })´cd §{${JSON.stringify(marks.cwd)}}; echo x >> log; [ -e once ] || { touch once; sleep 600; }´; return 1;`;
  const begun = () => until(() => fileOf(marks, "once") === "");
  return { body, begun, starts: () => fileOf(marks, "log").length / 2 };
}

async function stopped(options = "") {
  const { body, begun, starts } = hanging(options);
  const stop = new AbortController();
  const running = runTrusted(body, { cwd: repository(), signal: stop.signal });
  await begun();
  stop.abort();
  return { run: await running, starts };
}

test("one that a stop cut short is named in a refusal, until --redo or a person covers it", async () => {
  const { run, starts } = await stopped();
  const named = /Cut short.*echo x >> log.*--redo step-0001/;
  for (const options of [{}, { operator: person(0).operator }])
    expect(await refusalOf(resume(run, { ...TRUST, ...options }))).toMatch(named);
  expect((await planResume({ resumeFromRunId: run.runId }, run.cwd)).notices).toEqual([expect.stringMatching(named)]);
  expect(starts()).toBe(1);
  expect([(await resume(run, { ...TRUST, redo: ["step-0001"] })).ok, starts()]).toEqual([true, 2]);

  const other = await stopped();
  expect([(await resume(other.run, { ...TRUST, operator: person(1).operator })).ok, other.starts()]).toEqual([true, 2]);
});

test.each(["repeatable: true", 'workspaceHandle: await dsl.workspace("w", "HEAD")'])(
  "one with %s runs again unasked",
  async (options) => {
    const { run, starts } = await stopped(options);
    expect([(await resume(run, TRUST)).ok, starts()]).toEqual([true, 2]);
  },
);

test("after a crash, its processes are ended and it is named too", async () => {
  const { body, begun, starts } = hanging('label: "deploy"');
  const cwd = repository({ [SCRIPT]: script(body) });
  const host = startHost(cwd);
  host.launch({ target: SCRIPT, trust: true });
  const run = { cwd, runId: await host.next("started") };
  await begun();
  host.child.kill("SIGKILL");
  await host.exited;
  expect(await refusalOf(resume(run, TRUST))).toMatch(/Cut short.*echo x/);
  expect([(await resume(run, { ...TRUST, redo: ["deploy"] })).ok, starts()]).toEqual([true, 2]);
});

test("drift is what a reused step could have seen: any file for a command, less for a read or a glob", async () => {
  const files = { "a.txt": "", "b.txt": "", "src/x.js": "", "src/y.js": "" };
  const reads = await runTrusted('await readFile("a.txt"); await glob("src/*.js"); throw 1;', {
    cwd: repository(files),
  });
  writeFiles(reads.cwd, { "a.txt": "2", "b.txt": "2", "src/x.js": "2", "src/new.js": "", "src/new.md": "" });
  rmSync(join(reads.cwd, "src/y.js"));
  expect(await driftOf(resume(reads))).toBe("src/y.js (deleted), a.txt (changed), src/new.js (added)");

  const command = await runTrusted("await sh´true´; throw 1;", { cwd: repository(files) });
  writeFiles(command.cwd, { "b.txt": "2" });
  expect(await driftOf(resume(command, TRUST))).toBe("b.txt (changed)");
});

test("one that was skipped at work needs --redo too, unless its failure is kept", async () => {
  const cwd = scratch();
  const body = 'return said(sh({ label: "deploy" })´echo x >> log; test -e again || sleep 60´).then(() => "done");';
  const onStart = (controls) => void until(() => fileOf({ cwd }, "log")).then(() => controls.skip("deploy"));
  const run = await runTrusted(body, { cwd, onStart });
  writeFiles(cwd, { again: "" });
  expect(await refusalOf(resume(run, TRUST))).toMatch(/Cut short.*--redo step-0001/);
  await resume(run, { ...TRUST, keepFailures: true });
  expect(fileOf(run, "log")).toBe("x\n");
  await resume(run, { ...TRUST, redo: ["deploy"] });
  expect(fileOf(run, "log")).toBe("x\nx\n");
});
