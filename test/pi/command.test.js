import { readFileSync } from "node:fs";
import { describe, expect, test, vi } from "vitest";
import { shared } from "../support/enclosure.js";
import { git, initRepository } from "../support/git.js";
import { pathIn, RUNS, WORKSPACES } from "../support/layout.js";
import { runBody, storedResult, workflow } from "../support/library.js";
import { PI, piProject } from "../support/pi.js";
import { inTrees } from "../trees/support.js";

const LOUD = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e";
const STEERING = /(?![\n\t])[\p{Cc}\u202e]/u;

const FILES = {
  "echo.mjs": workflow("return { input, items: items() };"),
  "my scripts/echo.mjs": workflow("return { input };"),
  "ask.mjs": workflow('return agent("hello", { label: "greet" });'),
  "throws.mjs": workflow('throw new Error("no good");'),
  "loses.mjs": workflow('await agent("fail").catch(() => {}); return "went on";'),
  "broken.mjs": workflow("return (;"),
  "imports.mjs": `import fs from "node:fs";\n${workflow("")}`,
  "loud.mjs": workflow(`const loud = ${JSON.stringify(LOUD)}; log(loud); await agent("loud");
    await agent("fail").catch(() => {}); if (input) throw new Error(loud); return "said " + loud;`),
  "items.txt": "a\nb\n",
  ".locus-pi/workflows/group/one.workflow.mjs": workflow(""),
  "probe.ts": `import { rmSync, writeFileSync } from "node:fs";
    export default (pi) => {
      pi.registerCommand("exit-code", { handler() {
        pi.sendMessage({ customType: "probe", content: "", display: true, details: { code: process.exitCode ?? 0 } });
        process.exitCode = undefined;
      } });
      pi.registerCommand("spoil-disk", { handler() {
        rmSync("${RUNS}", { recursive: true });
        writeFileSync("${RUNS}", "");
      } });
    };`,
};

const script = ({ prompt }) =>
  prompt === "fail" ? { status: 400, body: { error: { message: `bad ${LOUD}` } } } : `re: ${prompt} ${LOUD}`;

/** Gives each command's receipts, and the exit code that Pi would have had after it alone. */
async function each(project, commands) {
  const prompts = commands.flatMap((command) => [command, "/exit-code"]);
  const { receipts } = await project.headless(prompts, ["-e", "./probe.ts"]);
  return commands.map((command) => {
    const own = receipts.splice(0, receipts.findIndex(({ customType }) => customType === "probe") + 1);
    const { code } = own.pop();
    return { command, code, receipts: own, kinds: own.map(({ eventKind }) => eventKind), last: own.at(-1) };
  });
}

const runs = (project, rows) =>
  each(
    project,
    rows.map(([line]) => `/workflows run ${line}`),
  );

describe(PI.name, () => {
  describe("the words after run", () => {
    shared(async () => {
      const taken = [
        ["echo.mjs", { items: [] }],
        ["echo.mjs   two  words  ", { input: "two  words", items: [] }],
        ["echo.mjs -- --rehearse  is\n input ", { input: "--rehearse  is\n input ", items: [] }],
        ["echo.mjs --", { items: [] }],
        ["echo.mjs it's \"half quoted", { input: "it's \"half quoted", items: [] }],
        ["echo.mjs\ttext --concurrency 0 more", { input: "text --concurrency 0 more", items: [] }],
        ['"my scripts/echo.mjs" -x', { input: "-x" }],
        ['--items-file "items.txt" echo.mjs go', { input: "go", items: ["a", "b"] }],
        ["echo.mjs --input-file items.txt", { input: "a\nb", items: [] }],
        ["echo.mjs --input-file absent.txt --input-file items.txt", { input: "a\nb", items: [] }],
        ["echo.mjs --concurrency 9 --max-time 1h30m --concurrency 2 --run-name a --run-name b", { items: [] }],
      ];
      const rows = [
        ["", "invalid_request", /Name the workflow/, ""],
        ["ask.mjs --reherse", "invalid_request", /Unknown option --reherse.*--rehearse/],
        ["ask.mjs --concurrency=2", "invalid_request", /Write "--concurrency 2"/],
        ["ask.mjs --concurrency 0", "invalid_request", /whole number/],
        ["ask.mjs --max-agents 1.5", "invalid_request", /whole number/],
        ["ask.mjs --max-time 90", "invalid_request", /unit/],
        ["ask.mjs --call-timeout", "invalid_request", /needs a value/],
        ["ask.mjs hello --rehearse", "invalid_request", /Put --rehearse before the input/],
        ["ask.mjs --run-name ../x", "invalid_request", /letter or digit/],
        ["ask.mjs --items-file absent.txt", "invalid_request", /absent.txt: there is no such file/],
        ["ask.mjs --input-file .", "invalid_request", /it is a folder/],
        ["ask.mjs --input-file items.txt more", "invalid_request", /input once/],
        ['"ask.mjs', "invalid_request", /Close the quotes/, ""],
        ["ask.mjs --resume", "missing_resume_id", /needs a value/],
        ["--rehearse ask.mjs --resume", "missing_resume_id", /needs a value/],
        ["--resume abcd", "run_not_found", /abcd/, ""],
        ["ask.mjs --run-name --rehearse", "missing_run_name", /needs a value/],
        ["ask.mjs --workspace-dir --detach", "missing_workspace_dir", /needs a value/],
        ["ask.mjs --notify --max-cost=5", "invalid_request", /needs a value/],
        ['ask.mjs --workspace-dir ""', "missing_workspace_dir", /needs a value/],
        ["ask.mjs --workspace-dir -- x", "missing_workspace_dir", /needs a value/],
        ["ask.mjs --output-dir x", "launch_policy_refused", /--workspace-dir/],
        ["ask.mjs --run-name a --workspace-dir b", "launch_policy_refused", /one workspace/],
        ["imports.mjs", "consent_required", /node:fs.*--trust/, "imports.mjs"],
        ["fan-ot", "workflow_not_found", /fan-out/, "fan-ot"],
        ["group", "workflow_group_only", /group\/one/, "group"],
      ];
      const project = await piProject({ files: FILES });
      const refused = await runs(project, [...taken, ...rows]);
      const ran = refused.splice(0, taken.length);
      return { project, taken, rows, ran, refused };
    });

    test("become a target, options and input", ({ taken, ran }) => {
      expect(ran.map(({ last }, i) => [taken[i][0], last.runDir ? storedResult(last).result : last.content])).toEqual(
        taken,
      );
    });

    test("give an option that is repeated its last value", ({ ran }) => {
      expect(storedResult(ran.at(-1).last)).toMatchObject({
        budget: { concurrency: 2, runtimeMs: 5_400_000 },
        workspaceDirRelative: `${WORKSPACES}/b`,
      });
    });

    test("that are wrong draw one receipt that names the cause, and exit code 2", ({ project, rows, refused }) => {
      for (const [i, told] of refused.entries()) {
        const [, code, message, target = "ask.mjs"] = rows[i];
        const content = expect.stringMatching(message);
        expect.soft(told, told.command).toMatchObject({
          code: 2,
          receipts: [{ customType: "locus-workflow-run", eventKind: "workflow_rejected", code, target, content }],
        });
      }
      expect(project.model.requests).toEqual([]);
    });
  });

  test("a run's receipts come in order, and its exit code says how it ended", async () => {
    const rows = [
      ["ask.mjs", 0, "completed", /✓ greet/, "workflow_result"],
      ["live-smoke", 0, "completed", /✓ list cwd entries 2/],
      ["throws.mjs", 1, "failed", /no good[\s\S]*throws.mjs:2/],
      ["loses.mjs", 4, "completed", /1 lost call/, "workflow_result"],
      ["absent.mjs", 2, "failed", /no script at absent.mjs/],
      ["../outside.mjs", 2, "failed", /outside the project/],
      ["broken.mjs", 2, "failed", /broken.mjs:2/],
    ];
    const project = await piProject({ files: FILES, script });
    const told = await runs(project, rows);
    for (const [i, [line, code, workflowStatus, message, ...result]] of rows.entries()) {
      expect.soft(told[i], line).toMatchObject({
        code,
        kinds: ["workflow_start", ...result, "workflow_end"],
        last: { workflowStatus, resultPersisted: true, content: expect.stringMatching(message) },
      });
    }
    const [start, result, end] = told[0].receipts;
    const { runId, runDir } = start;
    const paths = {
      runId,
      runDir,
      journalPath: pathIn(start, "journal"),
      resultPath: pathIn(start, "result"),
    };
    expect(start).toMatchObject({ ...paths, content: expect.stringContaining(`runDir: ${project.cwd}/`) });
    expect(result).toMatchObject({ customType: "locus-workflow-result", runId, content: `re: hello ${LOUD}` });
    expect(end).toMatchObject({ ...paths, lineCount: end.content.split("\n").length });
    expect(readFileSync(end.resultTextPath, "utf8")).toContain("re: hello");
    expect(storedResult(told[1].last).result).toMatchObject({ ok: true, topic: "runtime smoke test" });
  });

  test("result, check and clean say what the CLI says, and exit as it does", async () => {
    const files = { ...FILES, ".gitignore": "cache\n", "typo.mjs": workflow("return inptu;") };
    const project = await piProject({ files, script });
    const cwd = initRepository(project.cwd);
    const ended = await runs(project, [["throws.mjs"], ["loses.mjs"]]);
    const body = `await agent("echo work | tee cache b.txt", { workspaceMode: "temporary-worktree" });`;
    // Worktrees are kept under the home folder.
    vi.stubEnv("HOME", project.home);
    const { runId } = await inTrees(body, { cwd }).finally(() => vi.unstubAllEnvs());
    // Git cannot make a ref below one that exists, so the work cannot be kept.
    git(cwd, "update-ref", "refs/pi-workflows/kept", "HEAD");
    const rows = [
      [`result ${ended[0].last.runId}`, 1, /no good/],
      [`result ${ended[1].last.runId}`, 4, /went on/],
      ["check absent.mjs typo.mjs", 2, /(?=.*absent\.mjs)(?=.*"inptu" is not defined)/s],
      [`clean ${runId}`, 1, /Not removed/],
    ];
    const told = await each(
      project,
      rows.map(([line]) => `/workflows ${line}`),
    );
    for (const [n, [line, code, words]] of rows.entries()) {
      const expected = [code, expect.stringMatching(words)];
      const shell = await project.cli(line.split(" "));
      expect.soft([shell.code, shell.stdout + shell.stderr], `pi-workflows ${line}`).toEqual(expected);
      expect.soft([told[n].code, told[n].receipts.map(({ content }) => content).join()], line).toEqual(expected);
    }
  });

  test("a query may be quoted, and last is this session's run however it is written", async () => {
    const project = await piProject({ files: FILES });
    await runBody("return 1;", { cwd: project.cwd });
    const [list, ...stops] = await each(
      project,
      ['list "fan-out"', 'stop "last"', "stop #last"].map((line) => `/workflows ${line}`),
    );
    expect.soft(list.last.content).toMatch(/fan-out +\[PKG\]/);
    for (const { last } of stops) expect.soft(last.content).toBe("No run is active in this session.");
  });

  test("without a model a run is refused, a rehearsal works, and an unwritable disk is named", async () => {
    const home = { ".pi/agent/models.json": { providers: {} }, ".pi/agent/settings.json": {} };
    const project = await piProject({ files: FILES, home });
    const rehearse = "/workflows run fan-out --rehearse";
    const commands = ["/workflows run fan-out", rehearse, "/workflows walk", "/spoil-disk", rehearse];
    const [real, rehearsal, unknown, , unwritable] = await each(project, commands);
    expect(real).toMatchObject({ code: 2, receipts: [{ code: "no_model" }] });
    expect(rehearsal.code).toBe(0);
    for (const { content } of rehearsal.receipts) expect(content).toContain("rehearsal");
    expect(rehearsal.last.content.match(/^✓/gm)).toHaveLength(4);
    expect(unknown).toMatchObject({
      code: 2,
      receipts: [{ code: "invalid_request", content: expect.stringContaining("/workflows run <name|path>") }],
    });
    expect(unwritable).toMatchObject({
      code: 2,
      receipts: [{ code: "runner_prestart_failed", content: expect.stringContaining(RUNS) }],
    });
  });

  test("plain -p prints the receipts as inert text, and a later success does not hide a failure", async () => {
    const project = await piProject({ files: FILES, script });
    const lines = ["loud.mjs throw", "loud.mjs", JSON.stringify(LOUD), "fan-out --rehearse"];
    const { code, stdout, stderr } = await project.pi(["-p", ...lines.map((line) => `/workflows run ${line}`)]);
    expect(stdout).toMatch(/· started[\s\S]*· failed[\s\S]*\nsaid .*\n.*· finished[\s\S]*\[rehearsal\]/);
    expect(stdout + stderr).not.toMatch(STEERING);
    expect(project.model.requests.map(({ prompt }) => prompt)).toEqual(["loud", "fail", "loud", "fail"]);
    expect(code).toBe(1);
  });
});
