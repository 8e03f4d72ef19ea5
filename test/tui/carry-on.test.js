// One run, from Pi's TUI to a process of its own, and back into another Pi's panel.
import { expect } from "vitest";
import { workflow } from "../support/library.js";
import { piProject, until } from "../support/pi.js";
import { TMUX, terminal } from "../support/tmux.js";
import { panelOf } from "./session.js";

const SCRIPT = workflow(`
  await agent("first", { label: "first" });
  const long = await agent("long", { label: "long" });
  return long + " " + (await agent("last", { label: "last" }));`);

const ASKING = workflow(`
  await agent("first", { label: "first" });
  const [long, name] = await parallel([() => agent("long", { label: "long" }), () => dsl.ask("Which name?", { label: "name" })]);
  return [long, name, await agent("last", { label: "last" })];`);

/** The child called `long` finishes one turn, and its second waits for `release()`. */
async function waitingProject(source, home) {
  let release;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  const script = async ({ prompt, turn, body }) => {
    if (JSON.stringify(body.messages.at(-1)).includes("Be brief")) return "finished briefly";
    if (prompt !== "long") return `re: ${prompt}`;
    if (turn === 0) return { calls: [["bash", { command: "echo once" }]] };
    await released;
    return "finished";
  };
  const project = await piProject({ files: { "w.mjs": source }, home, script });
  const turns = () => project.model.requests.map(({ prompt, turn }) => `${prompt} ${turn}`);
  const shell = async (...args) => JSON.parse((await project.cli([...args, "--json"])).stdout);
  return { ...project, release, turns, shell };
}

TMUX.test("a run outlives Pi, takes commands from elsewhere and repeats no finished turn", async () => {
  const project = await waitingProject(ASKING, { ".locus-pi/settings.json": { carryOn: "always" } });
  const { turns, shell } = project;

  // It starts in the TUI, with too few agents for its last call, and Pi quits.
  const first = await terminal(project, { columns: 146 });
  await first.command("/workflows run w.mjs --max-agents 2");
  await until(() => turns().includes("long 1"));
  const { runId: oldId } = await shell("status", "last");
  await first.sees("Which name?", "submit");
  await first.press("Escape");
  await first.loses("submit");
  await first.command("/quit");
  const [, runId] = await until(() => first.written().match(/carries on as run ([\w-]+)/));
  await first.quit();
  await until(() => turns().length === 4);

  // From elsewhere.
  expect(await shell("status", oldId)).toMatchObject({ status: "cancelled" });
  const watching = project.cli(["show", runId, "long", "--follow"]);
  expect((await project.cli(["show", runId, "long"])).stdout).toContain("echo once");
  expect(await shell("steer", runId, "long", "Be brief")).toMatchObject({ ok: true });
  expect(await shell("set", oldId, "--max-agents", "3")).toMatchObject({ ok: true });
  expect((await project.cli(["status", runId])).stdout).toContain("Which name?");
  expect((await project.cli(["continue", runId, "--answer", "Ada"])).code).toBe(0);

  // A new Pi shows it, and tells of its end.
  const second = await terminal(project, { columns: 146 });
  const screen = await second.sees(runId.slice(-4), "elsewhere", "continued after turn 1");
  expect(panelOf(screen)[0]).toMatch(/w\.mjs .* elsewhere · .*1 done · .*1 running/);
  project.release();
  await second.sees(/w\.mjs.* completed/);
  await second.loses("elsewhere");
  await second.quit();

  expect(await shell("result", runId)).toMatchObject({
    result: ["finished briefly", "Ada", "re: last"],
    budget: { totalAgents: 3 },
  });
  expect((await watching).stdout).toMatch(/echo once.*Be brief.*finished briefly/s);
  // Only the request that was open at the quit is made twice.
  expect(turns()).toEqual(["first 0", "long 0", "long 1", "long 1", "long 2", "last 0"]);
});

TMUX.test("/new asks, and the run carries on if the user says so", async () => {
  const project = await waitingProject(SCRIPT);
  const tty = await terminal(project, { columns: 146 });
  await tty.command("/workflows run w.mjs");
  await until(() => project.turns().includes("long 1"));
  await tty.command("/new");
  await tty.sees("This session has 1 live run: w.mjs");
  await tty.press("Escape");
  await tty.loses("This session has");
  await tty.command("/new");
  await tty.sees("This session has 1 live run");
  await tty.press("Down", "Enter");
  await tty.sees("carries on as run", "elsewhere");
  project.release();
  await tty.sees(/w\.mjs.* completed/);
  await tty.quit();
});

TMUX.test("/reload says where a run carries on", async () => {
  const project = await waitingProject(SCRIPT, { ".locus-pi/settings.json": { carryOn: "always" } });
  const tty = await terminal(project, { columns: 146 });
  await tty.command("/workflows run w.mjs");
  await until(() => project.turns().includes("long 1"));
  await tty.command("/reload");
  await tty.sees("Reloaded", "carries on as run", "elsewhere");
  project.release();
  await tty.sees(/w\.mjs.* completed/);
  await tty.quit();
});
