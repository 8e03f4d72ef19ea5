// Killable threads for work that a user's input can make slow.
import { Piscina } from "piscina";
import { Gate } from "../../protocol/gate.js";
import { duration } from "../../protocol/text.js";

const THREADS = 2;
/** Tasks wait here and not in the pool, so that one slow task does not use up the time of those behind it. */
const places = new Gate(THREADS);

let pool: Piscina | undefined;

/** Runs the export `name` of the built module `entry`, and kills it once `limitMs` is up. */
export function compute<T>(entry: string, name: string, input: unknown, limitMs: number): Promise<T> {
  return places.within(async () => {
    pool ??= new Piscina({
      minThreads: 0,
      maxThreads: THREADS,
      atomics: "disabled",
      idleTimeout: 60_000,
      execArgv: [],
    });
    const filename = new URL(`./${entry}.js`, import.meta.url).href;
    const overdue = new AbortController();
    const timer = setTimeout(() => overdue.abort(), limitMs);
    try {
      return await pool.run(input, { filename, name, signal: overdue.signal });
    } catch (error) {
      throw overdue.signal.aborted ? new Error(`it took over ${duration(limitMs)}`) : error;
    } finally {
      clearTimeout(timer);
    }
  });
}

export async function closeCompute(): Promise<void> {
  const closing = pool;
  pool = undefined;
  await closing?.destroy();
}
