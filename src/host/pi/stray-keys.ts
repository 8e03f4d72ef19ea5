// A run's dialogs open by themselves and take the keyboard. Keys that were meant for something else must not answer them.
import { setTimeout } from "node:timers/promises";
import type { ExtensionUIContext } from "@mariozechner/pi-coding-agent";
import type { Pi } from "./adapter.js";

const TYPING_PAUSE_MS = 1000;
/** Nobody reads a question in less. */
const UNREAD_MS = 300;
const PASTE = "\x1b[200~";

async function typingPause(ui: ExtensionUIContext, signal: AbortSignal | undefined): Promise<void> {
  let before = "";
  while (!signal?.aborted && ui.getEditorText() !== before) {
    before = ui.getEditorText();
    await setTimeout(TYPING_PAUSE_MS, undefined, { signal }).catch(() => {});
  }
}

/** Pi's lists ignore text, and take the Enter that ends it as a choice. Returns the end of the guard. */
function guardEnter({ tui }: Pi, ui: ExtensionUIContext): () => void {
  const opened = performance.now();
  const keys = tui.getKeybindings();
  let typing = false;
  return ui.onTerminalInput((data) => {
    if (tui.isKeyRelease(data)) return;
    if (keys.matches(data, "tui.select.confirm") || data === "\n") {
      if (!typing && performance.now() - opened > UNREAD_MS) return;
      typing = false;
      ui.notify("That Enter may have been meant for something else, so it chose nothing. Choose with ↑, ↓ and Enter.");
      return { consume: true };
    }
    const key = tui.decodeKittyPrintable(data) ?? data;
    if (keys.matches(data, "tui.select.up") || keys.matches(data, "tui.select.down")) typing = false;
    // Alone, j and k move in the list.
    else typing ||= key.startsWith(PASTE) || /^[^\p{Cc}jk]/u.test(key);
    return undefined;
  });
}

export function withoutStrayKeys(pi: Pi, ui: ExtensionUIContext): ExtensionUIContext {
  const dialogs = (["select", "confirm", "input"] as const).map((name) => [
    name,
    async (title: string, body: unknown, options?: { signal?: AbortSignal }) => {
      await typingPause(ui, options?.signal);
      const unguard = name === "input" ? undefined : guardEnter(pi, ui);
      return Reflect.apply(ui[name], ui, [title, body, options]).finally(unguard);
    },
  ]);
  return { ...ui, ...Object.fromEntries(dialogs) };
}
