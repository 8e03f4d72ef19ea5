// The menu, the catalog, completions, questions and the tool's card, in real Pi.
import { readdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runWorkflow } from "pi-workflow-host";
import { describe, expect } from "vitest";
import { folderOf, pathIn, RUN_IDS } from "../support/layout.js";
import { fakeRunner, runBody, untilAborted, workflow } from "../support/library.js";
import { PI, piProject, until } from "../support/pi.js";
import { scratch, writeFiles } from "../support/scratch.js";
import { ESCAPE, INERT, leave, testFlows } from "./session.js";

const SHELF = ".locus-pi/workflows";
const meta = { description: `監査 of all${ESCAPE}`, phases: [{ title: "調査", detail: "look around" }] };
const AUDIT = `export const meta = ${JSON.stringify(meta)}; // ${ESCAPE}
${workflow(`return Array.from({ length: 1500 }, (_, n) => "行 " + (n + 1)).join("\\n") + ${JSON.stringify(ESCAPE)};`)}`;

const asking = (prompt) =>
  workflow(`if (input) return "Heard: " + input;
    await agent("prepare");
    const plan = dsl.publishArtifact("plan.md", "The plan" + ${JSON.stringify(ESCAPE)});
    const options = [{ label: "適用" }, { label: "Drop" }];
    const questions = [{ id: "q", kind: "select", prompt: "${prompt}", options, detailArtifactRef: plan }];
    dsl.awaitOperator({ reason: "Approval", operatorHandoff: { title: "承認", questions, continuationArtifactRefs: [plan] } });
    return "Planned.";`);

const files = {
  [`${SHELF}/audit/audit.workflow.mjs`]: AUDIT,
  [`${SHELF}/audit/deps.workflow.mjs`]: workflow("return 1;"),
  [`${SHELF}/empty/notes.txt`]: "",
  [`${SHELF}/gate.workflow.mjs`]: asking("Apply ours?"),
  [`.claude/workflows/odd${ESCAPE}.js`]: "return 1;",
  "old.mjs": asking("Apply the oldest?"),
  "newer.mjs": asking("Apply the newer?"),
  "slow.mjs": workflow(`phase("調査"); return agent("slow");`),
};

/** What the editor holds. */
const editing = (text) => new RegExp(`──\\n ?${text} *\\n──`);

function model() {
  const stage = { held: {} };
  const hold = (name, reply) => new Promise((resolve) => Object.assign(stage.held, { [name]: () => resolve(reply) }));
  stage.release = async (name) => {
    (await until(() => stage.held[name]))();
    delete stage.held[name];
  };
  stage.script = ({ prompt, userTexts, body }) => {
    if (prompt === "prepare") return hold("prepare", "ready");
    if (prompt === "slow") return hold("slow", `結果 is in${ESCAPE}`);
    if (body.messages.at(-1).role === "tool") return "The tool has answered.";
    if (userTexts.at(-1) === "think") return hold("think", "Thought it over.");
    return { calls: [["workflow", { scriptPath: userTexts.at(-1), input: `入力${ESCAPE}` }]] };
  };
  return stage;
}

const flows = (stage) => ({
  async "the menu describes each verb, and its pickers prefill or act"(tty) {
    await tty.command("/workflows");
    await tty.seesAtEachWidth(/→ run +Run a workflow/, ...["list", "info", "status", "result", "continue", "stop"]);
    await tty.choose(/ stop +Stop/);
    await tty.sees("There is nothing to choose from.");
    await tty.after("Escape", "Run a workflow");
    await tty.choose(/ run +Run/);
    expect(await tty.sees(/→ audit +\[P\] 監査/, "audit/deps")).not.toContain("empty");
    await tty.after("Enter", editing("/workflows run audit"));
    await tty.after("Enter", "行 1000", /The rest is in \S+/);
    await tty.command("/workflows");
    await tty.choose(/ skills +Link/);
    await tty.sees("locus-pi-workflow-create");
  },

  async "result scrolls through the whole text"(tty) {
    await tty.command("/workflows");
    await tty.choose(/ result +Read/);
    await tty.choose("audit · completed");
    await tty.seesAtEachWidth(/^ 行 1 *$/m, "of 1500");
    await tty.after("End", `行 1500${INERT}`);
    await tty.after("Home", /^ 行 1 *$/m);
    expect(await tty.after("PageDown", /^ 行 40 *$/m)).not.toMatch(/^ 行 1 *$/m);
    await leave(tty);
  },

  async "info describes a workflow, or workflows"(tty) {
    await tty.command("/workflows info audit");
    await tty.seesAtEachWidth("audit [P]", `監査 of all${INERT}`, /調査 +look around/, "audit/deps");
    await leave(tty);
    await tty.command("/workflows info");
    await tty.sees("About workflows", "Trust");
    await leave(tty);
  },

  async "the catalog has tabs, and names the cause of a broken workflow"(tty) {
    await tty.command("/workflows list");
    await tty.seesAtEachWidth("[Project 5]", /→ audit +\[P\] +監査/, "  audit/deps", /empty .*broken: empty/);
    await tty.sees("broken: empty holds no workflow.", `odd${INERT}`);
    await tty.after("Tab", "[User 0]", "None yet.");
    await tty.after("Right", /\[Package \d+\]/, /fan-out +\[PKG\]/);
    await tty.after("Left", "[User 0]");
    await tty.after("Left", "[Project 5]");
    await tty.choose(/ empty +\[P\]/);
    expect(await tty.sees("› Back", "holds no workflow")).not.toContain("Start");
    await tty.after("Enter", /→ empty/);
  },

  async "a source shows its identity, and Copy takes the folder but never overwrites"(tty, { home }) {
    await tty.choose(/ audit +\[P\]/);
    await tty.seesAtEachWidth("export const meta", /Back +Start +Edit +Review/, "Copy to User");
    await tty.after("i", `${SHELF}/audit/audit.workflow.mjs`, /sha256 [0-9a-f]{64}/);
    await tty.after("Escape", "› Back");
    await tty.after("Left", "enter Copy to User");
    await tty.after("Enter", "Copied to");
    const copy = join(home, SHELF, "audit/deps.workflow.mjs");
    expect(readFileSync(copy, "utf8")).toBe(files[`${SHELF}/audit/deps.workflow.mjs`]);
    writeFileSync(copy, "// mine");
    await tty.after("Enter", "already exists");
    expect(readFileSync(copy, "utf8")).toBe("// mine");
    await tty.after("Escape", "User 2");
    await leave(tty);
  },

  async "Start, Edit and Review only fill in the editor"(tty, { model }) {
    const request = (verb) =>
      `Request: ${verb} the workflow gate at ${SHELF}/gate.workflow.mjs *\\n ?Skill: locus-pi-workflow-create *\\n ?Additional instructions:`;
    for (const [n, text] of ["/workflows run gate", request("Edit"), request("Review")].entries()) {
      await tty.command("/workflows list GATE");
      await tty.choose(/ gate +\[P\]/);
      await tty.press(...Array(n + 1).fill("Tab"), "Enter");
      await tty.sees(editing(text));
      await tty.press(...Array(5).fill("C-u"));
      await tty.sees(editing(""));
    }
    expect(model.requests).toEqual([]);
  },

  async "a source shows its imports, and Copy takes those that the copy can reach"(tty, { cwd, home }) {
    const helper = "export const word: string = 'from the helper';";
    const importing = (path) => `import { word } from "${path}";\n${workflow("return word;")}`;
    writeFiles(cwd, {
      [`${SHELF}/typed-near.workflow.ts`]: importing("./lib/word.js"),
      [`${SHELF}/typed-far.workflow.ts`]: importing("../../word.js"),
      [`${SHELF}/lib/word.ts`]: helper,
      [`${SHELF}/typed-broken.workflow.ts`]: "// from the helper\nlet = ;",
      "word.ts": helper,
    });
    writeFiles(home, { [`${SHELF}/lib/word.ts`]: "// mine" });
    const open = async (name) => {
      await tty.command(`/workflows list ${name}`);
      await tty.choose(new RegExp(` ${name} +\\[P\\]`));
      await tty.sees("from the helper");
      await tty.after("Left", "enter Copy to User");
    };
    await open("typed-broken");
    await tty.after("Enter", "Copied without its imports");
    expect(readdirSync(join(home, SHELF))).toContain("typed-broken.workflow.ts");
    await leave(tty);
    await open("typed-far");
    await tty.after("Enter", "typed-far cannot be copied: it imports word.ts");
    await leave(tty);
    await open("typed-near");
    await tty.after("Enter", "typed-near cannot be copied");
    expect(readdirSync(join(home, SHELF))).not.toContain("typed-near.workflow.ts");
    rmSync(join(home, SHELF, "lib"), { recursive: true });
    await tty.after("Enter", "Copied to");
    expect(readFileSync(join(home, SHELF, "lib/word.ts"), "utf8")).toBe(helper);
    await leave(tty);
  },

  async "Copy takes prompt files and what a link leads to, and gives no name a second script"(tty, { cwd, home }) {
    const named = 'export const meta = { name: "twin" }; // to copy\nreturn 1;';
    writeFiles(cwd, {
      [`${SHELF}/prompted.workflow.mjs`]: `// to copy\n${workflow('return dsl.promptFile("prompted.prompt.md");')}`,
      [`${SHELF}/prompted.prompt.md`]: "Look.",
      "library/linked/linked.workflow.mjs": `// to copy\n${workflow("return 1;")}`,
      ".claude/workflows/ours.js": named,
    });
    symlinkSync("../../library/linked", join(cwd, SHELF, "linked"));
    writeFiles(home, { ".claude/workflows/mine.js": named });
    for (const [name, said] of [
      ["prompted", "Copied to"],
      ["linked", "Copied to"],
      ["twin", "already exists"],
    ]) {
      await tty.command(`/workflows list ${name}`);
      await tty.choose(new RegExp(` ${name} +\\[P\\]`));
      await tty.sees("to copy");
      await tty.after("Left", "enter Copy to User");
      await tty.after("Enter", said);
      await leave(tty);
    }
    const copied = ["prompted.prompt.md", "linked/linked.workflow.mjs"].map((path) =>
      readFileSync(join(home, SHELF, path), "utf8"),
    );
    expect(copied).toEqual(["Look.", expect.stringContaining("to copy")]);
  },

  async "History shows a run's own snapshot, unless it was changed"(tty, { cwd }) {
    const { runId, scriptIdentity } = await runBody("return 'as it was';", { cwd });
    await tty.command(`/workflows list ${runId}`);
    await tty.sees("[History 1]");
    await leave(tty);
    writeFileSync(join(cwd, "test.workflow.mjs"), "// edited since");
    await tty.command("/workflows list test.work");
    await tty.sees("[History 1]", "[R]");
    expect(await tty.after("Enter", "as it was", /› Back +Review/)).not.toMatch(/Start|Edit|Copy/);
    await tty.after("Escape", "[History 1]");
    rmSync(scriptIdentity.snapshotPath);
    writeFileSync(scriptIdentity.snapshotPath, "// forged");
    expect(await tty.after("Enter", /was\s+changed/)).not.toContain("forged");
    await leave(tty);
  },

  async "the list of runs shows a new run that takes a removed one's place"(tty, { cwd }) {
    const [removed, kept] = [await runBody("return 1;", { cwd }), await runBody("return 2;", { cwd: scratch() })];
    await tty.command("/workflows status");
    await tty.sees(removed.runId);
    rmSync(join(cwd, RUN_IDS, removed.runId));
    renameSync(kept.runDir, folderOf({ cwd, runId: kept.runId }));
    rmSync(removed.runDir, { recursive: true });
    await tty.sees(kept.runId);
    await leave(tty);
  },

  async "a page that damaged evidence keeps from being drawn says so, and Pi goes on"(tty, { cwd }) {
    const { runId, runDir } = await runBody('return agent("x", { label: "only" });', { cwd });
    const index = pathIn({ runDir }, "index");
    writeFileSync(index, readFileSync(index, "utf8").replace('"kind":"answer"', '"kind":77'));
    await tty.command(`/workflows status ${runId}`);
    await tty.sees("▸ calls");
    await tty.after("Enter", "✓ only");
    await tty.after("Enter", "→ 77");
    await tty.after("Enter", "This page cannot be drawn");
    await tty.after("Escape", "→ 77");
    await leave(tty);
  },

  async "verbs, names, flags and ids are completed"(tty, { cwd }) {
    const complete = async (typed, offered, line) => {
      await tty.type(typed);
      await tty.sees(offered);
      await tty.after("Tab", editing(line));
    };
    await complete("/workflows ru", /→ run +Run a workflow/, "/workflows run");
    await complete(" dep", /→ audit\/deps +\[P\]/, "/workflows run audit/deps");
    await complete(" --reh", /→ --rehearse/, "/workflows run audit/deps --rehearse");
    await tty.press("C-u");
    await tty.type("/workflows continue last --a");
    expect(await tty.sees("--allow-drift")).not.toContain("--arg");
    await tty.after("Tab", editing("/workflows continue last --answer"));
    await tty.press("C-u");
    const stop = new AbortController();
    const runner = fakeRunner(untilAborted);
    const running = runBody(`await agent("x");`, { cwd, runner, signal: stop.signal });
    try {
      await until(() => runner.running);
      await complete("/workflows status la", /→ last +test\S* · running/, "/workflows status last");
      await tty.press("C-u");
      await complete("/workflow-stop 20", /→ \d{8}-\S+ +test\S* · running/, "/workflow-stop \\d{8}-\\d{6}-\\w{4}");
      await tty.press("Enter");
      await tty.sees(/stop/i, editing(""));
      expect((await running).disposition.reason).toBe("operator_stop");
    } finally {
      stop.abort();
    }
  },

  async "this session's question opens once Pi is idle, and Esc declines it"(tty) {
    await tty.command("/workflows run gate");
    await until(() => stage.held.prepare);
    await tty.command("think");
    await until(() => stage.held.think);
    await stage.release("prepare");
    expect(await tty.loses(/^ gate #/m)).not.toContain("Question 1");
    await stage.release("think");
    await tty.seesAtEachWidth("Question 1 of 1 · 承認", "Apply ours?", `The plan${INERT}`, "1. 適用");
    await tty.after("Escape", "Heard: The operator declined to answer.");
  },

  async "another session's questions wait to be asked for, and come oldest first"(tty) {
    // They were there before Pi started, and through every turn since.
    expect(tty.written()).not.toMatch(/Apply the (oldest|newer)/);
    await tty.command("/workflows continue");
    await tty.sees("Question 1 of 1", "Apply the oldest?");
    await tty.command("/quit");
    await tty.sees("chose nothing");
    await tty.after("C-c", /questions stay open.*\/workflows continue \d+/);
    await tty.command("/workflows continue");
    await tty.sees("Question 1 of 1", "Apply the oldest?");
    await tty.answer("Heard: 適用");
    await tty.command("/workflows");
    await tty.choose(/ continue +Answer/);
    expect(await tty.sees("newer.mjs · 承認")).not.toContain("old.mjs · 承認");
    await tty.after("Enter", "Apply the newer?");
    await tty.press("Down");
    await tty.answer("Heard: Drop");
    await tty.command("/workflows continue");
    await tty.sees("No run is waiting for an answer.");
  },

  async "the tool's card shows progress, then the verdict, and the rest when it is expanded"(tty) {
    await tty.command("slow.mjs");
    await tty.sees(
      `workflow slow.mjs 入力${INERT}`,
      /run #\w{4} · 調査 · 0 done · 1 running.*\n.*call-0001 · 調査 · \d/,
    );
    await stage.release("slow");
    const [screen] = await tty.seesAtEachWidth(/workflow \S+ · completed/, `結果 is in${INERT}`, "has answered");
    expect(screen).not.toContain("workspaceDir");
    await tty.after("C-o", "Result:", "transcripts:");
    await tty.press("C-o");
    await tty.command("missing.mjs");
    await tty.sees("There is no script at missing.mjs");
  },
});

describe(`${PI.name}, browsing at 146, 80 and 48 columns`, () => {
  const stage = model();
  async function prepare() {
    const project = await piProject({ files, script: stage.script });
    for (const target of ["old.mjs", "newer.mjs"])
      await runWorkflow({ target, cwd: project.cwd, runner: fakeRunner(), noOperator: false });
    return project;
  }
  testFlows(prepare, flows(stage));
});
