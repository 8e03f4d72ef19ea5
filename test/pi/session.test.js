// What a run leaves in the session that it was started from.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { runStatus } from "pi-workflow-host";
import { describe, expect, test } from "vitest";
import { isSummary } from "../support/children.js";
import { SCRIPT, workflow } from "../support/library.js";
import { exchange, hangUp, PI, piProject, until } from "../support/pi.js";

const LAUNCH = { calls: [["workflow", { scriptPath: SCRIPT, background: true }]] };
const BACK = `export default (pi) => pi.registerCommand("back", { handler: async (how, ctx) => {
  const { id } = ctx.sessionManager.getBranch().find(({ message }) => message?.role === "user");
  await ctx.navigateTree(id, { summarize: how === "summarize" });
  ctx.ui.notify("went back");
} });`;

const ofType = (wanted) => (events) => events.find(({ type }) => type === wanted);
const wentBack = (events) => events.some(({ message }) => message === "went back");
const receipt = (pi, kind) => until(() => pi.receipts.find(({ eventKind }) => eventKind === kind));

function command(pi, type) {
  pi.send({ type });
  return until(() => pi.events.findLast((event) => event.command === type));
}

/** The parent's second turn gets `second`. The child answers once `release` is called. */
async function inBackground(second, args = []) {
  let release;
  const answer = new Promise((resolve) => (release = () => resolve("child's answer")));
  const script = ({ prompt, turn }) => (prompt === "child" ? answer : [LAUNCH, second, "more"][turn]);
  const project = await piProject({ files: { [SCRIPT]: workflow(`return agent("child");`), "back.ts": BACK }, script });
  const pi = project.rpc(args);
  await exchange(pi, "go", () => project.model.requests.length === 3);
  const startsNoTurn = async () => {
    await receipt(pi, "workflow_background_end");
    await command(pi, "get_state");
    await hangUp(pi);
    expect(pi.events.filter(({ type }) => type === "agent_start")).toHaveLength(1);
  };
  return { ...project, pi, release, startsNoTurn };
}

describe(PI.name, () => {
  test.each([
    ["compaction", (pi) => command(pi, "compact")],
    ["a move in the session's tree", (pi) => exchange(pi, "/back summarize", wentBack)],
  ])("a large result is cut in the request for a summary too: %s", async (_why, summarise) => {
    const settings = { compaction: { keepRecentTokens: 1 } };
    const project = await piProject({
      files: { [SCRIPT]: workflow(`return "x".repeat(50_000);`), ".pi/settings.json": settings, "back.ts": BACK },
    });
    const pi = project.rpc(["-e", "./back.ts", ...(PI.current ? ["--approve"] : [])]);
    await exchange(pi, "first", ofType("agent_end"));
    pi.prompt(`/workflows run ${SCRIPT}`);
    await receipt(pi, "workflow_end");
    for (const prompt of ["one", "two"]) await exchange(pi, prompt, ofType("agent_end"));
    await summarise(pi);
    await hangUp(pi);
    const sent = JSON.stringify(project.model.requests.filter(isSummary).map(({ body }) => body));
    expect([sent.includes("The whole result is in"), sent.length < 30_000]).toEqual([true, true]);
  });

  test.each([true, false])(
    "a background run's result starts no turn after Esc (it ends first: %s)",
    async (endsFirst) => {
      const { pi, cwd, release, startsNoTurn } = await inBackground(undefined);
      if (endsFirst) release();
      await until(() => !endsFirst || runStatus("last", cwd) === "completed");
      await command(pi, "abort");
      release();
      await startsNoTurn();
    },
  );

  test("nor on a branch of the session that did not launch it", async () => {
    const { pi, release, startsNoTurn } = await inBackground("started", ["-e", "./back.ts"]);
    await until(() => ofType("agent_end")(pi.events));
    await exchange(pi, "/back", wentBack);
    release();
    await startsNoTurn();
  });

  test("the model hears that a background run was stopped with its session", async () => {
    const script = ({ prompt, turn }) => (prompt === "child" ? undefined : [LAUNCH, "started"][turn]);
    const project = await piProject({ files: { [SCRIPT]: workflow(`return agent("child");`) }, script });
    const dir = join(project.home, "sessions");
    const pi = project.kept(["--session-dir", dir]);
    await exchange(pi, "go", ofType("agent_end"));
    await hangUp(pi);
    expect(readFileSync(join(dir, readdirSync(dir)[0]), "utf8")).toMatch(/A background run has ended.*cancelled/);
  });

  test.runIf(PI.current)("the session's totals count what a run has spent", async () => {
    const models = [{ id: "m", cost: { input: 1e5, output: 0, cacheRead: 0, cacheWrite: 0 } }];
    const project = await piProject({ files: { [SCRIPT]: workflow(`await agent("a"); return agent("b");`) }, models });
    const pi = project.rpc();
    pi.prompt(`/workflows run ${SCRIPT}`);
    await receipt(pi, "workflow_end");
    const { data } = await command(pi, "get_session_stats");
    await hangUp(pi);
    expect(data).toMatchObject({ cost: 2, tokens: { total: 30 } });
  });
});
