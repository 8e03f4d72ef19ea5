// Starting Pi costs more than any flow, so the flows of a file share one terminal.
import { expect } from "vitest";
import { terminal } from "../support/tmux.js";

/** Would set the terminal's title. */
export const ESCAPE = "\x1b]0;pwned\x07";
export const INERT = "\ufffd]0;pwned";

/** Plays each flow in turn, and names the one that fails. None may have let an escape through. */
export async function play(project, flows) {
  const tty = await terminal(project, { columns: 146, rows: 40 });
  try {
    for (const [title, flow] of Object.entries(flows)) {
      await flow(tty, project).catch((cause) => {
        throw new Error(`In "${title}"`, { cause });
      });
    }
    expect(tty.written()).toContain(INERT);
    expect(tty.written().includes("\x1b]0;pwned")).toBe(false);
  } finally {
    await tty.quit();
  }
}

/** Closes a screen, and waits for the editor. */
export async function leave(tty) {
  await tty.press("q");
  await tty.loses(/esc (back|close)/);
}

/** The lines between the editor and Pi's footer. */
export function panelOf(screen) {
  const lines = screen.trimEnd().split("\n");
  return lines.slice(lines.findLastIndex((line) => line.startsWith("──")) + 1).filter((line) => line.startsWith(" "));
}
