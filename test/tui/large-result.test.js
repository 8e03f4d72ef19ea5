// Pi counts a session's messages as context, whatever a hook later shows the model.
import { expect } from "vitest";
import { workflow } from "../support/library.js";
import { piProject } from "../support/pi.js";
import { TMUX, terminal } from "../support/tmux.js";

const SIZES = `export default (pi) => pi.registerCommand("longest", { handler: async (_, ctx) => {
  const longest = Math.max(...ctx.sessionManager.getEntries().map(({ content }) => content?.length ?? 0));
  ctx.ui.notify("longest: " + longest + ".");
} });`;

TMUX.test("the session keeps only the start of a huge result, and says where the whole is", async () => {
  const files = { "w.mjs": workflow(`return "a line of the result\\n".repeat(50_000);`), "sizes.ts": SIZES };
  const project = await piProject({ files });
  const tty = await terminal(project, { columns: 146, args: ["-e", "./sizes.ts"] });
  await tty.command("/workflows run w.mjs");
  await tty.sees("a line of the result");
  await tty.command("/longest");
  const [, longest] = (await tty.sees(/longest: \d+\./)).match(/longest: (\d+)/);
  await tty.quit();
  expect(Math.floor(longest / 1000)).toBe(65);
  expect(tty.written()).toContain("The rest is in");
});
