import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { SCRIPT, workflow } from "../support/library.js";
import { PI, piProject, until } from "../support/pi.js";
import { writeFiles } from "../support/scratch.js";
import { TMUX, terminal } from "../support/tmux.js";

/** Asks about each `bash` command, in a screen of its own or in Pi's editor, and blocks it with the reply. */
const GUARD = `export default (pi) => pi.on("tool_call", async ({ input: { command } }, { ui }) => {
  const screen = () => ({ render: () => ["gate screen"], invalidate() {} });
  const reply = await (command.includes("custom") ? ui.custom(screen) : ui.editor("gate editor", command));
  return reply === undefined ? undefined : { block: true, reason: "edited: " + reply };
});`;
const ARGS = ["-e", "./guard.ts"];

const gated = () =>
  piProject({
    files: { "guard.ts": GUARD, [SCRIPT]: workflow("return agent(input);") },
    script: ({ prompt, turn, toolResults }) =>
      turn > 0 ? toolResults[0] : { calls: [["bash", { command: `touch ${prompt}` }]] },
  });

describe(PI.name, () => {
  TMUX.test("a stop closes a gate's own screen or editor, and the tool does not run", async () => {
    const project = await gated();
    const tty = await terminal(project, { args: ARGS, rows: 60 });
    for (const [kind, shown] of Object.entries({ custom: "gate screen", editor: "gate editor" })) {
      await tty.command(`/workflows run ${SCRIPT} ${kind}`);
      await tty.sees(shown);
      expect((await project.cli(["stop", "last"])).code).toBe(0);
      await tty.loses(shown);
      await tty.sees(`/workflows resume`);
      expect(existsSync(join(project.cwd, kind))).toBe(false);
    }
    await tty.command(`/workflows run ${SCRIPT} again`);
    await tty.sees("gate editor", "touch again");
    await tty.press("!", "Enter");
    await tty.sees("edited: touch again!");
    await tty.press("C-d");
  });

  TMUX.test("keys meant for the editor approve neither a hold nor a gate", async () => {
    const confirming = `export default (pi) => pi.on("tool_call", async (_call, { ui }) =>
      (await ui.confirm("gate asks", "Allow it?")) ? undefined : { block: true, reason: "refused" });`;
    const held = [];
    const project = await piProject({
      files: { "guard.ts": confirming, [SCRIPT]: workflow('await agent("first"); return agent("second");') },
      script: ({ prompt, turn }) => {
        if (prompt === "first") return new Promise((resolve) => held.push(resolve));
        return turn > 0 ? "all done" : { calls: [["bash", { command: "touch made" }]] };
      },
    });
    writeFiles(project.home, { ".locus-pi/settings.json": { holds: { agents: 1 } } });
    const tty = await terminal(project, { args: ARGS, rows: 60, columns: 146 });
    await tty.command(`/workflows run ${SCRIPT}`);
    const release = await until(() => held[0]);
    await tty.type("half a");
    await tty.sees("half a");
    release("ok");
    for (const asked of ["The run is paused", "gate asks"]) {
      await tty.sees(asked);
      await sleep(350);
      // Its "j" and "k" move in the list, and back.
      await tty.type(" joke");
      await tty.press("Enter");
      await sleep(350);
      await tty.sees(asked, "chose nothing");
      expect(existsSync(join(project.cwd, "made"))).toBe(false);
      await tty.answer();
    }
    await tty.sees("all done", "half a");
    expect(existsSync(join(project.cwd, "made"))).toBe(true);
    await tty.quit();
  });

  test("over RPC, a stopped run's editor does not hold up the next dialog", async () => {
    const rpc = (await gated()).rpc(ARGS);
    const editors = () => rpc.events.filter(({ method }) => method === "editor");
    const ends = () => rpc.receipts.filter(({ eventKind }) => eventKind === "workflow_end");
    rpc.prompt(`/workflows run ${SCRIPT} first`);
    await until(() => editors()[0]);
    rpc.prompt("/workflows stop");
    await until(() => ends()[0]);
    rpc.prompt(`/workflows run ${SCRIPT} second`);
    const { id } = await until(() => editors()[1]);
    rpc.send({ type: "extension_ui_response", id, value: "ls" });
    expect((await until(() => ends()[1])).content).toContain("edited: ls");
    rpc.child.stdin.end();
    await rpc;
  });
});
