import { describe, expect } from "vitest";
import { workflow } from "../support/library.js";
import { PI, piProject, until } from "../support/pi.js";
import { TMUX, terminal } from "../support/tmux.js";
import { leave } from "../tui/session.js";

const files = {
  "w.mjs": workflow(`const call = (label) => () => agent(label, { label }).catch(() => "nothing");
    return (await parallel([call("first"), call("second")])).join(" and ");`),
};

describe(PI.name, () => {
  TMUX.test("retry and skip close a child's open request, and a wider run starts a queued call", async () => {
    const sent = (prompt) => project.model.requests.filter((request) => request.prompt === prompt).length;
    // Only a second try is ever answered, and not under the viewer, which would push the receipt off the screen.
    let release;
    const released = new Promise((resolve) => {
      release = resolve;
    });
    const project = await piProject({ files, script: ({ prompt }) => sent(prompt) > 1 && released });
    const tty = await terminal(project, { columns: 120 });
    await tty.command("/workflows run w.mjs --concurrency 1");
    await until(() => sent("first"));
    await tty.command("/workflows status last");
    await tty.sees("+/- 1 at once");
    expect(sent("second")).toBe(0);
    await tty.press("+");
    await until(() => sent("second"));

    await tty.choose("calls");
    await tty.choose("second");
    await tty.sees("s skip");
    await tty.press("s");
    await tty.sees("Give up second?");
    await tty.press("y");
    await until(() => project.model.open === 1);
    await tty.press("Escape");
    await tty.sees("at once", "first");

    await tty.choose("first");
    await tty.sees("t try again");
    await tty.press("t");
    await tty.sees("Start first again?");
    await tty.press("y");
    await until(() => sent("first") === 2 && project.model.open === 1);
    await leave(tty);
    release("again");
    await tty.sees("completed with 1 lost call", "again and nothing");
    await tty.press("C-d");
  });
});
