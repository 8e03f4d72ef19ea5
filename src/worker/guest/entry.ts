import type { Ending } from "../../protocol/messages.js";
import { fieldsOf } from "../../protocol/outcome.js";
import type { Branch, Context } from "./link.js";
import { describe, detach } from "./values.js";

/** Calls the module's entry and reports how it ended. */
export async function runEntry(
  root: Branch,
  context: Context,
  module: Promise<unknown>,
  args: unknown[],
): Promise<void> {
  let ending: Ending;
  try {
    const exported = fieldsOf(await module);
    const entry = typeof exported.default === "function" ? exported.default : exported.runWorkflow;
    if (typeof entry !== "function") {
      throw new Error("The script has no entry. Add: export default async function (dsl, input) { … }");
    }
    const result = detach(await context.run(root, () => entry(...args)));
    ending =
      result.json === undefined ? { kind: "unsafe", message: result.problem } : { kind: "returned", json: result.json };
  } catch (error) {
    ending = { kind: "threw", error: describe(error) };
  }
  root.link.send({ t: "end", branch: root.id, ending });
}
