import { Piscina } from "piscina";

type Options = NonNullable<ConstructorParameters<typeof Piscina>[0]>;

/** Threads for the built module `entry`. Each task names its own where that is absent. */
export function threadPool(entry: string | undefined, options: Options): Piscina {
  const filename = entry && builtModule(entry);
  // Pi's own flags are not for our threads, and a thread that waits in `Atomics` would not hear its ports.
  const pool = new Piscina({ filename, atomics: "disabled", recordTiming: false, execArgv: [], ...options });
  // Without a listener, the death of an idle thread would be thrown in Pi's.
  return pool.on("error", () => {});
}

export function builtModule(entry: string): string {
  return new URL(`./${entry}.js`, import.meta.url).href;
}
