// A killable thread for work that a user's input can make slow.
import { Piscina } from "piscina";
import { duration } from "../../protocol/text.js";

let pool: Piscina | undefined;

/** Runs the export `name` of the built module `entry`. Rejects with an `AbortError` once `limitMs` is up. */
export async function compute<T>(entry: string, name: string, input: unknown, limitMs: number): Promise<T> {
  pool ??= new Piscina({ minThreads: 0, maxThreads: 2, atomics: "disabled", idleTimeout: 60_000, execArgv: [] });
  const filename = new URL(`./${entry}.js`, import.meta.url).href;
  // `AbortSignal.timeout` would keep its timer after the work is done.
  const overdue = new AbortController();
  const timer = setTimeout(() => overdue.abort(new Error(`it took over ${duration(limitMs)}`)), limitMs);
  return pool.run(input, { filename, name, signal: overdue.signal }).finally(() => clearTimeout(timer));
}

export async function closeCompute(): Promise<void> {
  const closing = pool;
  pool = undefined;
  await closing?.destroy();
}
