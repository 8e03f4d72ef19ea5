import { realpathSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { planResume, runWorkflow } from "pi-workflow-host";
import { describe, expect, test } from "vitest";
import { repository } from "../support/git.js";
import { IN_RUN } from "../support/layout.js";
import {
  fakeRunner,
  journalOf,
  runBody,
  SCRIPT,
  storedResult,
  untilAborted,
  verifiedArtifacts,
  workflow,
} from "../support/library.js";
import { scratch, writeFiles } from "../support/scratch.js";
import { until } from "../support/until.js";

/** A project with each body saved as `<name>.workflow.mjs`. */
const project = (bodies) =>
  scratch(Object.fromEntries(Object.entries(bodies).map(([name, body]) => [`${name}.workflow.mjs`, workflow(body)])));

/** Gives the body `invoke(name, key, more)`, whose failure is its message. */
const parent = (keys, body) => `const keys = ${JSON.stringify(keys)};
  const invoke = (name, key = name, more) => dsl.invokeWorkflow({ scriptPath: name + ".workflow.mjs", key, keys, ...more });
  const attempt = (name) => invoke(name).then(({ result }) => result, (error) => error.message);
  ${body}`;

const statuses = ({ childRuns }) => Object.fromEntries(childRuns.map(({ key, status }) => [key, status]));
const failing =
  (word) =>
  ({ prompt }) =>
    prompt.includes(word) ? { error: "broken" } : `re: ${prompt}`;

describe("invokeWorkflow", () => {
  test("finds a child by each kind of target, and gives it its own evidence", async () => {
    const saved = (name) => `.locus-pi/workflows/${name}.workflow.mjs`;
    const child = (name) =>
      workflow(`dsl.publishPrimaryArtifact("own.md", "${name}");
      return [await agent("${name}"), input ?? null, items(), dsl.workspaceDir()];`);
    const cwd = scratch({
      [saved("audit/audit")]: workflow(`const keys = ["a", "b", "c"];
        dsl.publishPrimaryArtifact("root.md", "root");
        return [
          await dsl.invokeWorkflow({ child: "lint", key: "a", keys, input: "in", items: ["x"] }),
          await dsl.invokeWorkflow({ name: "other", key: "b", keys }),
          await dsl.invokeWorkflow({ scriptPath: "loose.workflow.mjs", key: "c", keys }),
        ];`),
      [saved("audit/lint")]: child("lint"),
      [saved("other/other")]: child("other"),
      "loose.workflow.mjs": child("loose"),
    });
    const run = await runWorkflow({ target: "audit", cwd, input: "root's", items: ["r"], runner: fakeRunner() });
    const { workspaceDir, runId } = run;
    expect(run.error).toBeUndefined();
    expect(run.result).toEqual(
      [
        ["re: lint", "in", ["x"]],
        ["re: other", null, []],
        ["re: loose", null, []],
      ].map((result, n) => ({
        status: "completed",
        key: "abc"[n],
        workspaceDir,
        runId: run.childRuns[n].runId,
        result: [...result, workspaceDir],
      })),
    );
    expect(run.totals).toMatchObject({ completed: 3, lost: 0 });
    const [first] = run.childRuns;
    expect(realpathSync(first.runDir)).toBe(join(realpathSync(run.runDir), IN_RUN.savedChildren, first.runId));
    expect(storedResult(first)).toMatchObject({
      ok: true,
      workspaceDir,
      target: { kind: "name", ref: "audit/lint" },
      lineage: { rootRunId: runId, parentRunId: runId, depth: 1, parentItemKey: "a" },
      scriptIdentity: { scriptSha256: first.childScriptSha256 },
      totals: { completed: 1 },
    });
    expect(verifiedArtifacts(first).map(({ text }) => text)).toEqual(expect.arrayContaining(["lint", "re: lint"]));
    expect(verifiedArtifacts(run).map(({ text }) => text)).not.toContain("lint");
  });

  test("packageName passes over a project's workflow of the same name", async () => {
    const cwd = project({ ".locus-pi/workflows/live-smoke": `return "the project's";` });
    const body = `return dsl.invokeWorkflow({ packageName: "live-smoke", input: "mine", key: "a", keys: ["a"] });`;
    expect((await runBody(body, { cwd })).result.result).toMatchObject({ topic: "mine" });
  });

  test("refuses a bad call, and starts nothing for it", async () => {
    const ok = { scriptPath: "ok.workflow.mjs", key: "a", keys: ["a", "b"] };
    const to = (target) => ({ ...ok, scriptPath: undefined, key: "b", ...target });
    const cases = [
      [null, /object/],
      [{ ...ok, budget: 1 }, /budget/],
      [{ ...ok, name: "ok" }, /exactly one/],
      [to({}), /exactly one/],
      [{ ...ok, key: "a b" }, /key.*letters/],
      [{ ...ok, input: 3 }, /input/],
      [{ ...ok, items: [1] }, /items/],
      [{ ...ok, keys: ["a", "a"] }, /unique/],
      [{ ...ok, key: "c" }, /"c" is not one of keys/],
      [ok, /^ran$/],
      [ok, /already used/],
      [{ ...ok, key: "b", keys: ["b", "a"] }, /same order/],
      [to({ child: "ok" }), /saved name/],
      [to({ name: "missing" }), /missing/],
      [to({ packageName: "mine" }), /mine/],
      [to({ scriptPath: "../out.workflow.mjs" }), /out\.workflow/],
      [to({ scriptPath: SCRIPT }), /itself/],
      [to({ scriptPath: "broken.workflow.mjs" }), /broken\.workflow\.mjs/],
      [to({ scriptPath: "node.workflow.mjs" }), /needs full access/],
    ];
    const cwd = project({ ok: `return "ran";`, broken: "return (;", ".locus-pi/workflows/mine/mine": "return 1;" });
    writeFiles(cwd, { "node.workflow.mjs": `import "node:fs";\n${workflow("return 1;")}` });
    const run = await runBody(
      `const said = [];
      for (const call of ${JSON.stringify(cases.map(([call]) => call))})
        said.push(await dsl.invokeWorkflow(call).then(({ result }) => result, (error) => error.message));
      return said;`,
      { cwd },
    );
    expect(run.result).toEqual(cases.map(([, said]) => expect.stringMatching(said)));
    expect(statuses(run)).toEqual({ a: "completed" });
  });

  test("rejects with what went wrong in a child, and the parent goes on", async () => {
    const children = {
      throws: [`throw new Error("boom");`, /throws\.workflow\.mjs:2, .*failed: .*boom/],
      call: [`return agent("bad");`, /failed: .*broken/],
      verdict: [`return { ok: false, summary: "no good" };`, /failed: .*no good/],
      nothing: ["", /failed: .*undefined/],
      detached: [`Promise.reject(new Error("stray")); return agent("slow");`, /failed: .*stray/],
      timer: [`setTimeout(() => { throw new Error("late"); }); return agent("slow");`, /failed: .*late/],
      nested: [parent(["x"], `return invoke("throws", "x");`), /cannot invoke another/],
      asks: [`dsl.awaitOperator({ reason: "Why?" }); return 1;`, /awaiting_operator/],
      top: ["", /failed: .*at the top/],
      edited: [`return agent("edit");`, /was edited while it ran/],
    };
    const names = Object.keys(children);
    const cwd = project(Object.fromEntries(names.map((name) => [name, children[name][0]])));
    writeFiles(cwd, { "top.workflow.mjs": `throw new Error("at the top");\n${workflow("return 1;")}` });
    const answer = (request, signal) => {
      if (request.prompt === "edit") writeFiles(cwd, { "edited.workflow.mjs": workflow("return 2;") });
      return request.prompt === "slow" ? untilAborted(request, signal) : failing("bad")(request);
    };
    const run = await runBody(parent(names, "return parallel(keys.map((key) => () => attempt(key)));"), {
      cwd,
      answer,
      noOperator: false,
    });
    expect(run.result).toEqual(names.map((name) => expect.stringMatching(children[name][1])));
    expect(storedResult(run.childRuns[0]).failureDiagnostic).toMatchObject({ line: 2 });
  });

  test("ends what a child left behind, and a child that its parent left behind", async () => {
    const cwd = project({
      now: `agent("slow"); return "now";`,
      later: `agent("slow"); parallel([1, 2, 3].map((n) => () => agent("slow " + n)), { concurrency: 1 });
        setTimeout(() => log("too late"), 1e6); setInterval(() => {}, 5); return agent("quick");`,
      group: `parallel([() => agent("slow")]); return "group";`,
      left: `return agent("slow");`,
    });
    const answer = (request, signal) => (request.prompt.startsWith("slow") ? untilAborted(request, signal) : "quick");
    const body = `const said = [await attempt("now"), await attempt("later"), await attempt("group")];
      invoke("left"); return [...said, await agent("quick")];`;
    const run = await runBody(parent(["now", "later", "group", "left"], body), { cwd, answer });
    expect([run.error, run.result]).toEqual([undefined, ["now", "quick", "group", "quick"]]);
    expect(statuses(run)).toEqual({ now: "completed", later: "completed", group: "completed", left: "cancelled" });
    expect(run.runner.running).toBe(0);
  });

  test.for([
    ["computes for ever", "for (;;);", /wild\.workflow\.mjs.*computed/, "failed"],
    [
      "fills its memory",
      "const all = []; for (;;) all.push(new Uint8Array(2 ** 24));",
      /wild\.workflow\.mjs.*memory/,
      "failed",
    ],
    ["waits for nothing", "await new Promise(() => {});", /deadlock/, "cancelled"],
  ])("a child that %s fails the whole run", async ([, body, error, status]) => {
    const cwd = project({ wild: body });
    writeFiles(cwd, { ".locus-pi/settings.json": { limits: { computeMs: body === "for (;;);" ? 500 : undefined } } });
    const run = await runBody(parent(["wild"], `return attempt("wild");`), { cwd });
    expect([run.disposition.status, run.error]).toEqual(["failed", expect.stringMatching(error)]);
    expect([run.failureDiagnostic.line, storedResult(run.childRuns[0]).disposition.status]).toEqual([
      undefined,
      status,
    ]);
  });
});

describe("saved children share the root's", () => {
  const fan = { fan: `return parallel([1, 2, 3].map((n) => () => agent(input + n, { label: "same" })));` };
  const all = parent(["a", "b", "c"], `return parallel(keys.map((key) => () => invoke("fan", key, { input: key })));`);

  test("gate", async () => {
    const runner = fakeRunner(() => until(() => runner.peak >= 2).then(() => sleep(5, "done")));
    const run = await runBody(all, { cwd: project(fan), runner, budget: { concurrency: 2 } });
    expect([run.error, run.runner.prompts.length, run.runner.peak]).toEqual([undefined, 9, 2]);
  });

  test("budget, which a resume can raise", async () => {
    const cwd = project(fan);
    const run = await runBody(all, { cwd, budget: { totalAgents: 4 } });
    expect([run.disposition.status, run.runner.prompts.length]).toEqual(["failed", 4]);
    const again = await runBody(all, { cwd, resumeFromRunId: run.runId, budget: { totalAgents: 9 } });
    expect([again.error, again.runner.prompts.length, again.totals.replayed]).toEqual([undefined, 5, 4]);
  });

  test("stop", async () => {
    const stop = new AbortController();
    const answer = (request, signal) => {
      setImmediate(() => stop.abort());
      return untilAborted(request, signal);
    };
    const run = await runBody(all, { cwd: project(fan), answer, signal: stop.signal });
    expect(run.disposition.status).toBe("cancelled");
    expect(new Set(run.childRuns.map((child) => storedResult(child).disposition.status))).toEqual(
      new Set(["cancelled"]),
    );
  });

  test("totals, in which a call that a child lost is lost", async () => {
    const cwd = project({ lossy: `await agent("bad").catch(() => {}); return agent("good");` });
    const body = parent(["lossy"], `await agent("root"); return attempt("lossy");`);
    const run = await runBody(body, { cwd, answer: failing("bad") });
    expect(run).toMatchObject({ exitCode: 4, totals: { completed: 2, lost: 1 } });
    const kept = await runBody(body, { cwd, resumeFromRunId: run.runId, keepFailures: true });
    expect([kept.exitCode, kept.runner.prompts]).toEqual([4, []]);
  });
});

describe("a resume", () => {
  const children = {
    one: `const a = await agent("one " + dsl.random()); const ref = dsl.publishArtifact("a.md", a);
      return parallel([1, 2].map((n) => () => agent(a + n + ref.runId))).then(() => "one");`,
    two: `await agent("two a"); return agent("two b");`,
  };
  const both = (last) =>
    parent(["one", "two"], `const said = await parallel(keys.map((key) => () => invoke(key))); ${last}`);

  test("after a repair of the parent reruns no child, and after an edit of a child only what changed", async () => {
    const cwd = project(children);
    const run = await runBody(both(`throw new Error("slip");`), { cwd });
    const repaired = both(`return agent(said.map(({ status, result }) => status + " " + result).join());`);
    const again = await runBody(repaired, { cwd, resumeFromRunId: run.runId });
    expect(again.runner.prompts).toEqual(["completed one,completed re: two b"]);
    expect(again.totals.replayed).toBe(5);
    expect(storedResult(again.childRuns[0]).totals.replayed).toBe(3);

    writeFiles(cwd, { "two.workflow.mjs": workflow(children.two.replace("two b", "two c")) });
    expect(await planResume({ resumeFromRunId: again.runId }, cwd)).toMatchObject({
      reused: 4,
      fresh: [{ name: "two c" }],
    });
    const edited = await runBody(repaired, { cwd, resumeFromRunId: again.runId });
    expect(edited.runner.prompts).toEqual(["two c", "completed one,completed re: two c"]);
  });

  test("pays only for the call that failed inside a child, while a fresh run pays for all", async () => {
    const cwd = project(children);
    const body = both(`return "done";`);
    const run = await runBody(body, { cwd, answer: failing("two b"), runName: "same" });
    expect(statuses(run)).toEqual({ one: "completed", two: "failed" });
    const again = await runBody(body, { cwd, resumeFromRunId: run.runId });
    expect([again.result, again.runner.prompts]).toEqual(["done", ["two b"]]);
    expect((await runBody(body, { cwd, runName: "same" })).runner.prompts).toHaveLength(5);
    await expect(runBody(body, { cwd, resumeFromRunId: run.childRuns[1].runId })).rejects.toThrow(/saved child/);
  });

  test("gives each child the worktree that it had, in whatever order they ask", async () => {
    const cwd = repository({
      "tree.workflow.mjs": workflow(`const workspaceHandle = await dsl.workspace("work", "HEAD");
      return agent(input, { workspaceHandle });`),
    });
    const inOrder = (order) =>
      parent(["a", "b"], `return Promise.all(${order}.map((key) => invoke("tree", key, { input: key })));`);
    const run = await runBody(inOrder("keys"), { cwd });
    const again = await runBody(inOrder("[...keys].reverse()"), { cwd, resumeFromRunId: run.runId });
    expect([run.error, again.error, again.runner.prompts]).toEqual([undefined, undefined, []]);
  });
});

test("a continuation skips the children that completed with the same script, key and input", async () => {
  const cwd = project({ work: "return agent(input);" });
  const body = parent(
    ["same", "differs"],
    `const said = [await invoke("work", "same", { input: "fixed" }),
      await invoke("work", "differs", { input: input ?? "first" })];
    const continuationArtifactRefs = [dsl.publishArtifact("a.md", "a")];
    const questions = [{ id: "q", kind: "text", prompt: "Next?" }];
    if (!input) dsl.awaitOperator({ reason: "Ask", operatorHandoff: { title: "T", questions, continuationArtifactRefs } });
    return said;`,
  );
  const run = await runBody(body, { cwd, noOperator: false });
  const continuation = { originRunId: run.runId, artifactRefs: run.operatorHandoff.continuationArtifactRefs };
  const next = await runBody(body, { cwd, continuation, input: "second" });
  expect(next.runner.prompts).toEqual(["second"]);
  const sourceRunId = run.childRuns[0].runId;
  expect(next.result[0]).toEqual({
    status: "skipped",
    key: "same",
    workspaceDir: run.workspaceDir,
    sourceRunId,
    result: "re: fixed",
  });
  expect(statuses(next)).toEqual({ same: "skipped", differs: "completed" });
  expect(journalOf(next).map(({ message }) => message)).toContainEqual(
    expect.stringContaining("[workflow:child-skip]"),
  );
});
