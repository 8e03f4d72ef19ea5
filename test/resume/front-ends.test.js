import { existsSync, readFileSync } from "node:fs";
import { answerHandoff, runWorkflow } from "pi-workflow-host";
import { describe, expect, test } from "vitest";
import { pathIn } from "../support/layout.js";
import { fakeRunner, storedResult, workflow } from "../support/library.js";
import { PI, piProject, until } from "../support/pi.js";
import { writeFiles } from "../support/scratch.js";

const asks = (questions) =>
  workflow(`if (dsl.continuationArtifacts().length > 0) return input;
    const plan = dsl.publishArtifact("plan.md", "The plan.");
    const note = { id: "note", kind: "text", prompt: "Why?", detailArtifactRef: plan };
    const region = { id: "region", kind: "select", prompt: "Where?", options: [{ label: "north" }, { label: "south" }], recommended: "south" };
    dsl.awaitOperator({ reason: "Approve", operatorHandoff: { title: "Deploy", questions: ${questions}, continuationArtifactRefs: [plan] } });
    return "asked";`);

const files = {
  "one.workflow.mjs": asks("[note]"),
  "two.workflow.mjs": asks("[region, note]"),
  "catches.workflow.mjs": workflow(
    `return [await agent("first"), await agent("second").catch(() => "caught"), await agent("second")];`,
  ),
  "steps.workflow.mjs": workflow(`return [await agent("first"), await agent("second")];`),
};
const both = (region, note) =>
  `1. Where?\n   id: region\n   answer: ${region}\n2. Why?\n   id: note\n   answer: ${note}`;

/** An earlier run, made without Pi. That of `steps` fails at its second call. */
function earlier({ cwd }, name) {
  const runner = fakeRunner(({ prompt }) => (prompt === "second" ? { error: "broken" } : "kept"));
  return runWorkflow({ target: `${name}.workflow.mjs`, cwd, runner, noOperator: false });
}

/** The result of each run that ended, and the text of each refusal. */
const outcomes = ({ receipts }) =>
  receipts
    .filter(({ eventKind }) => ["workflow_end", "workflow_rejected"].includes(eventKind))
    .map((receipt) => (receipt.eventKind === "workflow_end" ? storedResult(receipt).result : receipt.content));

describe(`in ${PI.name}`, () => {
  test("continue and resume work headless, by command and by tool", async () => {
    const calls = [];
    const script = ({ prompt, tools }) =>
      prompt === "second" || !tools.includes("workflow") || calls.length === 0
        ? "fresh"
        : { calls: [["workflow", calls.shift()]] };
    const project = await piProject({ files, script });
    const [one, two, steps, flagged, toolOne, toolSteps, redone] = await Promise.all(
      ["one", "two", "steps", "steps", "one", "steps", "steps"].map((name) => earlier(project, name)),
    );
    const continuation = { originRunId: toolOne.runId, artifactRefs: toolOne.artifactRefs };
    calls.push({ continuation, input: "by tool" }, { resumeFromRunId: toolSteps.runId });
    const commands = [
      [`continue ${one.runId}`, expect.stringContaining("--answer <text>  Why?")],
      [`continue ${one.runId} --answer --detach`, expect.stringContaining("--answer needs a value")],
      ...["--args-file a.json", "--items-file a.txt", "--arg a=1", "--plan", "--rehearse"].map((option) => [
        `continue ${one.runId} ${option} --answer x`,
        expect.stringContaining("but not of continue"),
      ]),
      [`continue ${one.runId} --answer --keep\n--answer "this" `, '--keep\n--answer "this"'],
      [`continue ${one.runId} --answer again`, expect.stringContaining("already continued")],
      [`continue ${two.runId} --answer region=north`, expect.stringContaining("--answer region=<north | south>")],
      [`continue ${two.runId} --answer region=east --answer note=x`, expect.stringContaining("not one of the options")],
      [`continue ${two.runId} --answer "note=a = b" --answer region="east"`, expect.stringContaining("not one of")],
      [`continue ${two.runId} --answer note=a = b --answer region="North"`, both("north", "a = b")],
      [`continue ${steps.runId} --answer x`, expect.stringContaining("no question to answer")],
      ["resume", expect.stringContaining("Name the run")],
      [`resume ${steps.runId} --resume ${flagged.runId}`, expect.stringContaining("but not of resume")],
      [`resume --plan ${steps.runId}`],
      [`resume ${steps.runId}`, ["kept", "fresh"]],
      [`resume ${steps.runId} --redo call-0009`, expect.stringContaining("matches no step")],
      [`resume ${redone.runId} --redo call-0001 --keep-answers a new input`, ["fresh", "fresh"]],
      ["run --resume zzzz", expect.stringContaining("zzzz")],
      [`run --resume ${flagged.runId}`, ["kept", "fresh"]],
    ];
    const done = await project.headless([...commands.map(([line]) => `/workflows ${line}`), "Go on."]);
    expect(outcomes(done)).toEqual(commands.flatMap((command) => command.slice(1)));
    expect(done.stdout + done.stderr).toContain("would reuse 1 of 2 recorded calls");
    const tools = done.events.filter(({ type }) => type === "tool_execution_end");
    expect(tools.map(({ result }) => storedResult(result.details).result)).toEqual(["by tool", ["kept", "fresh"]]);
    expect(project.model.requests.filter(({ prompt }) => prompt === "first")).toHaveLength(1);
    for (const digest of [done.receipts.at(-1).content, tools[1].result.content[0].text])
      expect(digest).toMatch(/↻.*\[replayed\].*1 answer replayed.*1 call ran again: it failed/s);
  });

  test("continue asks over RPC, and only a person can decline", async () => {
    const project = await piProject({ files });
    const [answered, declined, left, elsewhere, changed] = await Promise.all(
      ["two", "two", "two", "two", "one"].map((name) => earlier(project, name)),
    );
    writeFiles(project.cwd, { "one.workflow.mjs": workflow("return 1;") });
    const rpc = project.rpc();
    const dialogs = () => rpc.events.filter(({ method }) => ["select", "input"].includes(method));
    let shown = 0;
    const answer = async ({ runId }, ...replies) => {
      const before = outcomes(rpc).length;
      rpc.prompt(`/workflows continue ${runId}`);
      for (const reply of replies) {
        const { id } = await until(() => dialogs()[shown]);
        shown++;
        rpc.send({ type: "extension_ui_response", id, ...reply });
      }
      return until(() => outcomes(rpc)[before]);
    };
    expect(await answer(answered, { value: "2. south (recommended)" }, { value: " because " })).toBe(
      both("south", "because"),
    );
    expect(dialogs()[1].title).toMatch(/Question 2 of 2 · Deploy.*Why\?\n\nThe plan\./s);
    expect(await answer(declined, { value: "1. north" }, { cancelled: true })).toBe(
      `The operator declined to answer.\n\n${both("north", "none — the operator declined")}`,
    );
    expect(await answer(changed)).toContain("The script has changed");
    // Questions that were answered elsewhere are taken down, or the next dialog would wait behind them.
    const withdrawn = answer(elsewhere);
    await until(() => dialogs()[shown]);
    shown++;
    const request = answerHandoff(project.cwd, elsewhere.runId, ["region=north", "note=x"]);
    await runWorkflow({ ...request, cwd: project.cwd, runner: fakeRunner() });
    expect(await withdrawn).toContain("continued by run");
    rpc.prompt(`/workflows continue ${left.runId}`);
    await until(() => dialogs()[shown]);
    rpc.child.stdin.end();
    expect((await rpc).stderr).toBe("");
    expect(existsSync(pathIn(left, "claims"))).toBe(false);
  });
});

describe("pi-workflows", () => {
  test("resume plans without Pi, and takes the end of an id or last", async () => {
    const project = await piProject({ files, script: () => "fresh" });
    const { runId } = await earlier(project, "steps");
    const withoutPi = { env: { ...project.env, PATH: project.home } };
    const [text, json, unknown] = await Promise.all(
      [["last"], [runId.slice(-4), "--json"], ["zzzz"]].map((args) =>
        project.cli(["resume", "--plan", ...args], withoutPi),
      ),
    );
    expect([text.code, text.stdout]).toEqual([0, expect.stringMatching(/reuse 1 of 2.*second: it failed/s)]);
    expect(JSON.parse(json.stdout)).toMatchObject({ sourceRunId: runId, reused: 1, fresh: [{ name: "second" }] });
    expect([unknown.code, unknown.stderr]).toEqual([2, expect.stringContaining("zzzz")]);
    const done = await project.cli(["resume", runId.slice(-4), "--json"]);
    expect([done.code, JSON.parse(done.stdout)]).toMatchObject([
      0,
      { resumeFromRunId: runId, result: ["kept", "fresh"], replay: { replayedCalls: 1, freshCalls: 1 } },
    ]);
    expect(done.stderr).toMatch(/1 answer replayed.*1 call ran again: it failed/s);
    expect(readFileSync(pathIn(JSON.parse(done.stdout), "summary"), "utf8")).toContain("1 answer replayed");
  });

  test("resume keeps caught failures if told to, and goes on with another model", async () => {
    const project = await piProject({
      files,
      script: ({ model }) => model,
      models: [{ id: "m" }, { id: "other" }],
    });
    await earlier(project, "catches");
    const done = await project.cli(["resume", "last", "--keep-failures", "--max-agents", "1", "--model", "mock/other"]);
    expect([done.code, JSON.parse(done.stdout)], done.stderr).toEqual([4, ["kept", "caught", "other"]]);
    expect(done.stderr).toContain("replayed");
  });

  test("run exits with 3 at a handoff, and continue answers it", async () => {
    const project = await piProject({ files });
    const run = await project.cli(["run", "two.workflow.mjs"]);
    expect([run.code, run.stderr]).toEqual([3, expect.stringContaining("pi-workflows continue")]);
    const bare = await project.cli(["continue", "last"]);
    expect([bare.code, bare.stderr]).toEqual([2, expect.stringContaining("--answer note=<text>  Why?")]);
    const done = await project.cli(["continue", "last", "--answer", "region=south", "--answer", "note=--soon"]);
    expect([done.code, done.stdout.trimEnd()]).toEqual([0, both("south", "--soon")]);
  });
});
