import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import type { ThreadTask } from "./thread.js";

const EXTENSIONS = ["encoding", "structured-clone"];

let compiled: Promise<NonNullable<ThreadTask["wasm"]>> | undefined;

async function compile(file: string): Promise<WebAssembly.Module> {
  return WebAssembly.compile(await readFile(createRequire(import.meta.url).resolve(`quickjs-wasi/${file}`)));
}

/** QuickJS, compiled once. */
export function sandboxWasm(): Promise<NonNullable<ThreadTask["wasm"]>> {
  const extension = async (name: string) => ({ name, wasm: await compile(`${name}.so`) });
  compiled ??= Promise.all([compile("quickjs.wasm"), ...EXTENSIONS.map(extension)]).then(([engine, ...extensions]) => ({
    engine,
    extensions,
  }));
  return compiled;
}
