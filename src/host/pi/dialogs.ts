import type { ExtensionUIContext } from "@mariozechner/pi-coding-agent";

const DIALOGS = new Set<unknown>(["select", "confirm", "input", "editor", "custom"]);

let queue: Promise<unknown> = Promise.resolve();

/** One dialog at a time, process-wide: in Pi 0.73 a second replaces the first, and the first child hangs. */
export function inTurn<T>(show: () => Promise<T>): Promise<T> {
  const turn = queue.then(show);
  queue = turn.catch(() => {});
  return turn;
}

/** The parent's UI for one child. Its dialogs queue, and are declined once the child is aborted. */
export function queuedUi(ui: ExtensionUIContext, signal: AbortSignal): ExtensionUIContext {
  return new Proxy(ui, {
    get(target, name) {
      const member = Reflect.get(target, name);
      if (!DIALOGS.has(name)) return member;
      return (...args: unknown[]) =>
        inTurn(async () => {
          if (signal.aborted) return undefined;
          if (name !== "editor" && name !== "custom") {
            const options = args[2] as { signal?: AbortSignal } | undefined;
            args[2] = { ...options, signal: options?.signal ? AbortSignal.any([options.signal, signal]) : signal };
          }
          return member.apply(target, args);
        });
    },
  });
}
