// QuickJS has no AsyncLocalStorage. The rewrite restores the branch after each `await`; this does the rest.
import { CONTEXT } from "../../protocol/thread.js";
import type { Branch, Context } from "./link.js";

type Method = (this: unknown, ...args: unknown[]) => unknown;

export function trackContext(root: Branch): Context {
  let current = root;
  const context: Context = {
    get: () => current,
    run(branch, body) {
      const outer = current;
      current = branch;
      try {
        return body();
      } finally {
        current = outer;
      }
    },
  };

  const restore = (branch: Branch, value: unknown) => {
    current = branch;
    return value;
  };
  Object.defineProperties(globalThis, {
    [CONTEXT.get]: { value: context.get },
    [CONTEXT.set]: { value: restore },
    [CONTEXT.saved]: { value: root },
  });

  const bind = (callback: unknown) => {
    const branch = current;
    return typeof callback === "function" ? (value: unknown) => callback(restore(branch, value)) : callback;
  };
  const promise = Promise.prototype as unknown as { then: Method };
  const { then } = promise;
  // biome-ignore lint/suspicious/noThenProperty: this replaces the real one
  promise.then = function (fulfilled, rejected) {
    return then.call(this, bind(fulfilled), bind(rejected));
  };
  const enqueue = queueMicrotask;
  globalThis.queueMicrotask = (callback) => enqueue(bind(callback) as () => void);

  // A generator's body restores its own branch as it resumes; its caller must get theirs back.
  const generator: Record<string, Method> = Object.getPrototypeOf(async function* () {}).prototype;
  for (const name of ["next", "return", "throw"]) {
    const method = generator[name];
    generator[name] = function (...args) {
      return context.run(current, () => method?.apply(this, args));
    };
  }
  return context;
}
