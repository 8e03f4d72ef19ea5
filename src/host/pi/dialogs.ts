import { setImmediate } from "node:timers/promises";
import type { ExtensionUIContext } from "@mariozechner/pi-coding-agent";

const DIALOGS = new Set<unknown>(["select", "confirm", "input", "editor", "custom"]);

let queue: Promise<unknown> = Promise.resolve();
let open = 0;
let screen: AbortController | undefined;

/** A tool that waits for a person is not hung. */
export function dialogIsOpen(): boolean {
  return open > 0;
}

/**
 * One dialog at a time, process-wide: in Pi 0.73 a second replaces the first, and the first child hangs.
 * An abort ends the wait at once; `show` is then called out of turn, and must show nothing.
 */
export async function inTurn<T>(show: () => Promise<T>, signal: AbortSignal): Promise<T> {
  const earlier = queue;
  open++;
  screen?.abort();
  const turn = new Promise<void>((resolve) => {
    const go = () => {
      signal.removeEventListener("abort", go);
      resolve();
    };
    if (signal.aborted) return resolve();
    signal.addEventListener("abort", go);
    void earlier.then(go);
  }).then(show);
  queue = Promise.allSettled([earlier, turn]).then(() => {});
  return turn.finally(() => open--);
}

/** Shows a screen once no dialog is waiting. `stepAside` aborts as soon as one is, or with `signal`. */
export async function betweenDialogs(
  signal: AbortSignal,
  show: (stepAside: AbortSignal) => Promise<void>,
): Promise<void> {
  while (open > 0) await queue.then(() => setImmediate());
  screen = new AbortController();
  if (!signal.aborted) await show(AbortSignal.any([signal, screen.signal]));
}

/** The parent's UI for one child. Its dialogs queue, and are declined once the child is aborted. */
export function queuedUi(ui: ExtensionUIContext, signal: AbortSignal): ExtensionUIContext {
  // Pi may copy this object's members, so they are its own and not a proxy's.
  const queued = [...DIALOGS].map((name) => {
    const show = async (args: unknown[]) => {
      if (signal.aborted) return undefined;
      if (name !== "editor" && name !== "custom") {
        const options = args[2] as { signal?: AbortSignal } | undefined;
        args[2] = { ...options, signal: options?.signal ? AbortSignal.any([options.signal, signal]) : signal };
      }
      return Reflect.get(ui, String(name)).apply(ui, args);
    };
    return [name, (...args: unknown[]) => inTurn(() => show(args), signal)];
  });
  return { ...ui, ...Object.fromEntries(queued) };
}
