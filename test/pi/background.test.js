import { existsSync } from "node:fs";
import { runStatus } from "pi-workflow-host";
import { describe, expect, test } from "vitest";
import { shared } from "../support/enclosure.js";
import { fileName, namesIn, pathIn, pattern } from "../support/layout.js";
import { storedResult, workflow } from "../support/library.js";
import { hangUp, PI, piProject, until } from "../support/pi.js";
import { TMUX, terminal } from "../support/tmux.js";

const files = {
  "ask.mjs": workflow('return "got " + await agent("child " + input);'),
  "huge.mjs": workflow('return "\\x1b[2J" + "x".repeat(1e7);'),
  "huge-failure.mjs": workflow('return { ok: false, rows: "x".repeat(1e7) };'),
  "huge-error.mjs": workflow('throw new Error("x".repeat(1e7));'),
  "broken.mjs": "export default (",
};
const call = (...each) => ({ calls: each.map((params) => ["workflow", params]) });
const behind = (input) => ({ script: "ask.mjs", input, background: true });
const toolResults = ({ events }) =>
  events.flatMap(({ type, message }) => (type === "message_end" && message.role === "toolResult" ? [message] : []));
const told = ({ receipts }) => receipts.filter(({ eventKind }) => eventKind === "workflow_background_end");
const isChild = ({ prompt }) => prompt.startsWith("child");

describe(PI.name, () => {
  describe("headless, with runs in the background,", () => {
    shared(async () => {
      let release;
      const released = new Promise((resolve) => {
        release = resolve;
      });
      const idOf = (text) => text.match(/^workflow (\S+)/)[1];
      const turns = [
        () => call(behind("slow"), behind("never"), { script: "broken.mjs", background: true }),
        ([slow]) => call({ action: "status", runId: idOf(slow) }, { action: "result", runId: idOf(slow).slice(-4) }),
        ([, never]) => call({ action: "stop", runId: idOf(never) }, { action: "stop" }, { runId: "last" }),
        () => call({ script: "huge.mjs" }),
        () => call({ action: "result" }, { action: "status", runId: "nope" }),
        () => call({ script: "huge-failure.mjs" }, { script: "huge-error.mjs" }),
        () => "I will wait.",
        () => "Seen.",
      ];
      const script = (request) =>
        isChild(request) ? request.prompt === "child slow" && released : turns[request.turn](request.toolResults);
      const project = await piProject({ files, script });
      const running = project.headless("go");
      await until(() => JSON.stringify(running.events.at(-1) ?? "").includes("I will wait."));
      release("late");
      const exit = await running;

      const results = toolResults(exit);
      const last = project.model.requests.at(-1);
      return { exit, results, last };
    });

    test("the model can ask for their status and results, and stop them", ({ results }) => {
      expect(results).toMatchObject(
        [
          [false, /running in the background/],
          [false, /running in the background/],
          [true, /broken\.mjs/],
          [false, /^workflow \S+ · running\n/],
          [false, /^workflow \S+ · running\n/],
          [false, /^workflow \S+ · cancelled\n[\s\S]*resume/],
          [true, /Give the runId/],
          [true, /runId starts nothing/],
          [false, /The start of the result:\n�\[2Jxxx/],
          [false, pattern`result: \S+${fileName("resultText")}[\s\S]*The start of the result:\n�\[2Jxxx`],
          [true, /no run nope/],
          [true, pattern`result: \S+${fileName("result")}`],
          [true, /xxx/],
        ].map(([isError, text]) => ({ isError, content: [{ text: expect.stringMatching(text) }] })),
      );
    });

    test("no answer of the tool is large, whatever the result", ({ results }) => {
      expect(Math.max(...results.map((result) => JSON.stringify(result).length))).toBeLessThan(30_000);
    });

    test("Pi waits for the one that is left running, and tells the model how it ended", ({ exit, results, last }) => {
      expect(told(exit)).toMatchObject([{ runId: results[0].details.runId, workflowStatus: "completed" }]);
      expect(last.userTexts.at(-1)).toMatch(/background run has ended[\s\S]*got late$/);
      expect(exit).toMatchObject({ code: 0, stderr: "" });
    });
  });

  describe("over RPC", () => {
    shared(async () => {
      let finishTurn;
      const turns = [
        () => call(behind("quick")),
        () =>
          new Promise((resolve) => {
            finishTurn = resolve;
          }),
        () => "Seen.",
        () => call(behind("never")),
        () => "Started.",
      ];
      const script = (request) => (isChild(request) ? request.prompt === "child quick" && "it" : turns[request.turn]());
      const project = await piProject({ files, script });
      const parentTurns = () => project.model.requests.filter((request) => !isChild(request));
      const rpc = project.rpc();
      const idle = (turnsEnded) =>
        until(() => rpc.events.filter(({ type }) => type === "agent_end").length === turnsEnded);
      const notices = () => rpc.events.filter(({ method }) => method === "notify").map(({ message }) => message);
      rpc.prompt("go");
      const { details } = await until(() => finishTurn && toolResults(rpc)[0]);
      await until(() => existsSync(pathIn(details, "result")));
      rpc.prompt("/workflows status last");
      await until(() => notices().length > 0);
      const toldMidTurn = told(rpc);
      finishTurn("Thought.");
      await idle(2);
      const order = rpc.events.filter(
        ({ type, message }) => type === "agent_end" || (type === "message_end" && message.role === "custom"),
      );

      rpc.prompt("/workflows run huge.mjs");
      await until(() => rpc.receipts.some(({ eventKind }) => eventKind === "workflow_end"));
      rpc.prompt("again");
      await idle(3);
      const turnsSent = parentTurns();

      const left = toolResults(rpc)[1].details;
      rpc.send({ type: "new_session" });
      await until(() => notices().some((text) => text.includes(`/workflows resume ${left.runId}`)));
      const { disposition } = storedResult(left);
      project.model.script = () => "at last";
      await until(() => rpc.events.some(({ command }) => command === "new_session"));
      rpc.prompt(`/workflows resume ${left.runId}`);
      await until(() => rpc.receipts.some(({ content }) => content === "got at last"));
      return { details, toldMidTurn, order, turnsSent, disposition, exit: await hangUp(rpc) };
    });

    test("a background run that ends during a streaming turn is told to the model after that turn", ({
      details,
      toldMidTurn,
      order,
      turnsSent,
    }) => {
      expect([storedResult(details).ok, toldMidTurn]).toEqual([true, []]);
      expect(order.map(({ type }) => type)).toEqual(["agent_end", "message_end", "agent_end"]);
      expect(turnsSent[2].userTexts.at(-1)).toMatch(/background run has ended[\s\S]*got it$/);
    });

    test("a huge result is cut for the model", ({ turnsSent }) => {
      expect(turnsSent.map(({ body }) => JSON.stringify(body).length < 60_000)).toEqual(Array(5).fill(true));
      expect(turnsSent[3].userTexts.join()).toMatch(pattern`xxx…\nThe whole result is in \S+${fileName("resultText")}`);
    });

    test("a new session stops a background run, which resumes as its notice says", ({ disposition, exit }) => {
      expect(disposition).toEqual({ status: "cancelled", reason: "session_shutdown" });
      expect(exit.receipts).toContainEqual(expect.objectContaining({ content: "got at last" }));
      expect(exit).toMatchObject({ code: 0, stderr: "" });
    });
  });

  TMUX.test("/reload, /new and quitting each say how to resume the run that they stop", async () => {
    const project = await piProject({ files, script: () => undefined });
    const tty = await terminal(project, { columns: 146, rows: 50 });
    await tty.tmux("set-option", "remain-on-exit", "on");
    for (const [n, command] of ["/reload", "/new", "/quit"].entries()) {
      await tty.command("/workflows run ask.mjs");
      await until(() => project.model.requests.length > n);
      const runId = namesIn(project.cwd).find((id) => runStatus(id, project.cwd) === "running");
      await tty.command(command);
      if (command === "/new") await tty.sees("1 live run").then(() => tty.press("Enter"));
      await tty.sees(`its answers are kept. Go on with: /workflows resume ${runId}`);
      if (command === "/reload") await tty.sees("Reloaded");
    }
    await tty.tmux("kill-server");
  });
});
