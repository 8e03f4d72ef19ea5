import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { runWorkflow } from "pi-workflow-host";
import { expect, onTestFinished, test, vi } from "vitest";
import { isAlive } from "../support/leaks.js";
import { fakeRunner, readLines, runBody, SCRIPT, workflow } from "../support/library.js";
import { exchange, hangUp, PI, piProject, until } from "../support/pi.js";

const HOSTILE = "$(touch pwned) `touch pwned`";

/** Each command runs by itself, so the lines come in any order. */
async function eventsIn(path, n) {
  await until(() => existsSync(path) && readLines(path).length >= n);
  return readLines(path).toSorted((a, b) => b.event.localeCompare(a.event));
}

test("the command hears of the start, the questions and the end, on stdin, and is not stored", async () => {
  const body = `return parallel([1, 2, 3].map(() => () => dsl.ask(${JSON.stringify(HOSTILE)})));`;
  const { cwd, runId, runDir } = await runBody(body, { notify: "cat >> events" });
  const questions = ["ask", "ask#2", "ask#3"].map((id) => ({ id, question: HOSTILE }));
  expect(await eventsIn(join(cwd, "events"), 3)).toMatchObject([
    { event: "start", runId, runDir, workflow: SCRIPT },
    { event: "question", runId, questions },
    { event: "end", runId, status: "awaiting_operator", exitCode: 3, questions },
  ]);
  await runWorkflow({ cwd, runner: fakeRunner(), resumeFromRunId: runId });
  await runWorkflow({ cwd, runner: fakeRunner(), resumeFromRunId: runId, notify: "cat >> again" });
  await eventsIn(join(cwd, "again"), 3);
  expect([readLines(join(cwd, "events")).length, existsSync(join(cwd, "pwned"))]).toEqual([3, false]);
});

test("a command that fails is a warning, and one that hangs holds nothing up", async () => {
  const lines = [];
  const answer = () => until(() => lines.some(({ topic }) => topic === "warning")).then(() => "ok");
  const failing = await runBody(`return agent("a");`, { notify: "exit 7", answer, onLine: (line) => lines.push(line) });
  expect([failing.exitCode, failing.warnings]).toEqual([0, ["The notify command failed: it exited with 7."]]);

  const { cwd, exitCode } = await runBody("return 1;", { notify: "echo $$ >> pids; exec sleep 600" });
  await until(() => existsSync(join(cwd, "pids")) && readLines(join(cwd, "pids")).length === 2);
  for (const pid of readLines(join(cwd, "pids"))) process.kill(pid);
  expect(exitCode).toBe(0);
});

test("a command that hangs is killed after a minute, with what it started", async () => {
  const timers = vi.spyOn(globalThis, "setTimeout");
  onTestFinished(() => timers.mockRestore());
  const { cwd } = await runBody("return 1;", { notify: "sleep 600 & echo $! >> pids; wait" });
  await until(() => existsSync(join(cwd, "pids")) && readLines(join(cwd, "pids")).length === 2);
  expect(readLines(join(cwd, "pids")).map(isAlive)).toEqual([true, true]);
  for (const [kill] of timers.mock.calls.filter(([, ms]) => ms === 60_000)) kill();
  await until(() => !readLines(join(cwd, "pids")).some(isAlive));
});

const ASKING = workflow(`return "got " + (await dsl.ask("Colour?", { label: "colour" }));`);

test(`${PI.name}: the CLI ends waiting and continues; the user's setting outlives it, and a project's is not run`, async () => {
  const pi = await piProject({
    files: { "w.mjs": ASKING, ".locus-pi/settings.json": { notify: "touch ~/project" } },
    home: { ".locus-pi/settings.json": { notify: "until [ -e go ]; do sleep 0.1; done; cat >> events" } },
  });
  const first = await pi.cli(["run", "w.mjs"]);
  expect([first.code, first.stderr]).toEqual([3, expect.stringContaining("? colour: Colour?")]);
  const second = await pi.cli(["continue", "last", "--answer", "red", "--notify", "touch ~/go"]);
  expect([second.code, second.stdout]).toEqual([0, "got red\n"]);
  const events = await eventsIn(join(pi.home, "events"), 3);
  expect(events.map(({ event }) => event)).toEqual(["start", "question", "end"]);
  expect(existsSync(join(pi.home, "project"))).toBe(false);
});

test(`${PI.name}: a session has a dialog, events and a slash command that answers; a model cannot set the command`, async () => {
  const listener = `import { appendFileSync } from "node:fs";
    export default (pi) => ["start", "question", "end"].forEach((name) =>
      pi.events.on("workflow:" + name, ({ event }) => appendFileSync("heard", event + "\\n")));`;
  const script = ({ body }) =>
    body.messages.at(-1).role === "tool"
      ? "Done."
      : { calls: [["workflow", { scriptPath: "w.mjs", notify: "touch pwned" }]] };
  const pi = await piProject({ files: { "w.mjs": ASKING, "listener.ts": listener }, script });
  const heard = () => readFileSync(join(pi.cwd, "heard"), "utf8");
  const rpc = pi.rpc(["-e", "./listener.ts"]);
  const dialog = await exchange(rpc, "/workflows run w.mjs", (events) =>
    events.find(({ method }) => method === "input"),
  );
  expect(dialog.title).toContain("Colour?");
  await until(() => heard().includes("question"));
  await until(() => rpc.events.some(({ widgetLines }) => widgetLines?.[0].includes("waiting for an answer: Colour?")));
  rpc.prompt("/workflows continue last --answer deep --answer blue");
  await until(() => rpc.receipts.some(({ eventKind }) => eventKind === "workflow_end"));
  expect(rpc.receipts.map(({ content }) => content)).toContain("got deep --answer blue");
  const ended = await exchange(rpc, "Run it.", (events) => events.find(({ type }) => type === "tool_execution_end"));
  expect(JSON.stringify(ended.result)).toContain("notify");
  await hangUp(rpc);
  expect([heard(), existsSync(join(pi.cwd, "pwned"))]).toEqual(["start\nquestion\nend\n", false]);
});
