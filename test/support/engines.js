// The same script on either engine. An import at its end asks for full access, and moves none of its lines.
import { runSource, workflow } from "./library.js";

const engine = (name, run) => ({ name, runSource: run, runBody: (body, options) => run(workflow(body), options) });

export const SANDBOX = engine("the sandbox", runSource);
export const V8 = engine("full access", (source, options) =>
  runSource(`${source}\nimport "node:os";`, { trust: true, ...options }),
);
export const ENGINES = [SANDBOX, V8];
