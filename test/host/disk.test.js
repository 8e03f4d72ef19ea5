import { execFile } from "node:child_process";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { runWorkflow } from "pi-workflow-host";
import { describe, expect, it } from "vitest";
import { BACKLINKS, folderOf, IN_RUN, pathIn, pattern, RUNS, STATE, WORKSPACES } from "../support/layout.js";
import { fakeRunner, runBody, SCRIPT, workflow } from "../support/library.js";
import { PACKAGE_ROOT } from "../support/pi-versions.js";
import { scratch } from "../support/scratch.js";

const THREE = `for (const n of "abc") await agent(n).catch(() => {}); return "done";`;
const listing = (dir) => readdirSync(dir, { recursive: true }).sort();

function link(target, path) {
  mkdirSync(dirname(path), { recursive: true });
  symlinkSync(target, path);
}

/** The message of a launch that did not succeed, whether or not it got a folder. */
function problemOf(launch) {
  return launch.then(
    ({ error }) => error,
    ({ message }) => message,
  );
}

describe.each([
  ["a link", /symbolic link/, (path, outside) => link(outside, path)],
  ["a broken link", /symbolic link|ENOENT/, (path, outside) => link(join(outside, "gone"), path)],
  ["a file", /is a file|ENOTDIR/, (path) => writeFileSync(path, "")],
])("%s in place of a folder", (_title, cause, spoil) => {
  it.each([STATE, RUNS, WORKSPACES])("at %s refuses the launch", async (place) => {
    const [cwd, outside, runner] = [scratch(), scratch(), fakeRunner()];
    mkdirSync(dirname(join(cwd, place)), { recursive: true });
    spoil(join(cwd, place), outside);
    const problem = await problemOf(runBody(THREE, { cwd, runner }));
    expect(problem).toMatch(/symbolic link|is a file/);
    expect(problem).toContain(`Evidence cannot be written: ${join(cwd, place)} `);
    expect([runner.prompts, listing(outside)]).toEqual([[], []]);
  });

  it.each([".", IN_RUN.answers])("at %s in mid-run starts no further child", async (place) => {
    const [cwd, outside] = [scratch(), scratch()];
    let runId;
    let before;
    const run = await runBody(THREE, {
      cwd,
      onLine: (line) => ({ runId } = line),
      answer({ prompt }) {
        if (prompt !== "b") return "ok";
        const path = join(folderOf({ cwd, runId }), place);
        renameSync(path, join(outside, "moved"));
        spoil(path, join(outside, "moved"));
        before = listing(outside);
        return "ok";
      },
    });
    expect(run).toMatchObject({ ok: false, exitCode: 1, error: expect.stringMatching(/^Evidence cannot be written/) });
    expect(run.error).toMatch(cause);
    expect(run.resultPersistence.ok).toBe(place !== ".");
    expect([run.runner.prompts, listing(outside)]).toEqual([["a", "b"], before]);
  });

  it("late in a wide run, whose files another thread writes, fails it with the cause", async () => {
    const cwd = scratch();
    let runId;
    const run = await runBody(`await parallel(Array.from({ length: 2000 }, (_, n) => () => agent("" + n)));`, {
      cwd,
      budget: { concurrency: 8 },
      onLine: (line) => ({ runId } = line),
      async answer({ prompt }) {
        if (prompt !== "850") return setTimeout(2, "ok");
        // The other thread can come between the two changes, and make the folder again.
        for (;;) {
          const [path, moved] = [pathIn({ cwd, runId }, "answers"), join(scratch(), "moved")];
          renameSync(path, moved);
          try {
            spoil(path, moved);
            return "ok";
          } catch (error) {
            if (!["EEXIST", "EISDIR"].includes(error.code)) throw error;
          }
        }
      },
    });
    // It can also find nothing there.
    expect(run.error).toMatch(new RegExp(`${cause.source}|ENOENT.*answers`));
    expect(run.runner.prompts.length).toBeLessThan(900);
  });
});

describe("a full disk", () => {
  const PROGRAM = `
    import { runWorkflow } from "pi-workflow-host";
    let started = 0;
    const runner = { run: async () => ({ text: "answer " + ++started }) };
    const run = await runWorkflow({ target: "${SCRIPT}", cwd: process.argv[1], runner, trust: true, budget: { concurrency: 1 } })
      .catch(({ code, message }) => ({ code, error: message }));
    console.log(JSON.stringify({ ...run, started }));`;

  async function runWithin(blocks, cwd) {
    const shell = `ulimit -f ${blocks} && exec "$0" --input-type=module -e "$1" "$2"`;
    const options = { cwd: PACKAGE_ROOT };
    const { stdout, stderr } = await promisify(execFile)("sh", ["-c", shell, process.execPath, PROGRAM, cwd], options);
    expect(stderr).toBe("");
    return JSON.parse(stdout);
  }

  const project = () =>
    scratch({ [SCRIPT]: workflow(`return parallel(Array.from({ length: 40 }, (_, n) => () => agent("n" + n)));`) });

  it("refuses the launch, and leaves nothing that spoils the next", async () => {
    const cwd = project();
    const error = expect.stringMatching(/^Evidence cannot be written: EFBIG.*Raise the limit/);
    expect(await runWithin(0, cwd)).toEqual({ code: "runner_prestart_failed", error, started: 0 });
    await runWorkflow({ target: SCRIPT, cwd, runner: fakeRunner() });
    expect(readFileSync(join(cwd, RUNS, ".gitignore"), "utf8")).toBe("*\n");
  });

  it("ends a command whose output does not fit, and a resume does not run that again unasked", async () => {
    const cwd = scratch({
      [SCRIPT]: workflow("await dsl.sh`echo x >> log; yes`.catch(() => {}); await dsl.sh`touch next`;"),
    });
    const { runId, error } = await runWithin(200, cwd);
    expect(error).toMatch(/^Evidence cannot be written: EFBIG/);
    const resumed = runWorkflow({ cwd, resumeFromRunId: runId, runner: fakeRunner(), trust: true });
    await expect(resumed).rejects.toThrow(/Cut short.*echo x/);
    expect([readFileSync(join(cwd, "log"), "utf8"), existsSync(join(cwd, "next"))]).toEqual(["x\n", false]);
  });

  it("fails a run in its course, and a resume pays only for the rest", async () => {
    const cwd = project();
    const run = await runWithin(40, cwd);
    expect(run).toMatchObject({ ok: false, error: expect.stringMatching(/^Evidence cannot be written: EFBIG/) });
    expect(run.started).toBeGreaterThan(1);
    expect(run.started).toBeLessThan(40);
    const again = await runWorkflow({ cwd, resumeFromRunId: run.runId, runner: fakeRunner() });
    expect(again.ok).toBe(true);
    expect(again.totals.replayed).toBeGreaterThanOrEqual(run.started - 1);
  });
});

describe("workspaces", () => {
  const WHERE = "return dsl.workspaceDir();";

  it.each([
    [{}, pattern`^${WORKSPACES}/\d{8}-\d{6}-[\da-f]{4}-test$`],
    [{ runName: "Audit.1" }, pattern`^${WORKSPACES}/Audit\.1$`],
    [{ workspaceDir: "out/a b/" }, /^out\/a b$/],
  ])("places the workspace of %j", async (request, path) => {
    const run = await runBody(WHERE, request);
    expect(run.workspaceDirRelative).toMatch(path);
    expect([run.result, listing(run.result)]).toEqual([join(run.cwd, run.workspaceDirRelative), [BACKLINKS]]);
  });

  it("lists each group that used it once", async () => {
    const { cwd, runId, runner, workspaceDir } = await runBody(WHERE, { workspaceDir: "out" });
    const second = await runBody(WHERE, { cwd, workspaceDir: "out" });
    await runWorkflow({ cwd, runner, resumeFromRunId: runId });
    expect(readFileSync(join(workspaceDir, BACKLINKS), "utf8").match(/^- .*/gm)).toEqual(
      [runId, second.runId].map((id) => `- [Group ${id}](../${RUNS}/${id}/${IN_RUN.readme}).`),
    );
  });

  it.each([
    [{ workspaceDir: "../out" }, /outside the project/],
    [{ workspaceDir: "link/new" }, /outside the project/],
    [{ workspaceDir: "broken/new" }, /broken link/],
    [{ workspaceDir: "file/new" }, /is a file/],
    [{ workspaceDir: ".git/x" }, /git's own files/],
    [{ workspaceDir: `${RUNS}/x` }, /holds evidence/],
    [{ runName: "../x" }, /runName must/],
    [{ runName: "a", workspaceDir: "b" }, /one workspace/],
  ])("refuses %j", async (request, cause) => {
    const [cwd, outside] = [scratch({ file: "" }), scratch()];
    link(outside, join(cwd, "link"));
    link(join(outside, "gone"), join(cwd, "broken"));
    await expect(runBody(WHERE, { cwd, ...request })).rejects.toThrow(cause);
    expect(listing(outside)).toEqual([]);
  });

  it("refuses a resume whose workspace now leads out of the project", async () => {
    const { cwd, runId, runner } = await runBody(WHERE, { workspaceDir: "out" });
    rmSync(join(cwd, "out"), { recursive: true });
    link(scratch(), join(cwd, "out"));
    await expect(runWorkflow({ cwd, runner, resumeFromRunId: runId })).rejects.toThrow(/outside the project/);
  });
});
