import { fieldsOf } from "../../common/text.js";
import type { Ending } from "../../protocol/messages.js";
import type { Branch, Context } from "./link.js";
import { describe, detachWhole } from "./values.js";

interface EntryCall {
  args: unknown[];
  /** The host found no `meta.inputSchema` in the module, and so checked no input. */
  untyped?: boolean;
  /** The result of an entry that returns nothing. */
  absent?: null;
  /** Awaited before the ending is reported. */
  lastWord?(): Promise<unknown>;
}

/** Calls the module's entry and reports how it ended. */
export async function runEntry(
  root: Branch,
  context: Context,
  module: Promise<unknown>,
  { args, untyped, absent, lastWord }: EntryCall,
): Promise<void> {
  let ending: Ending;
  try {
    const exported = fieldsOf(await module);
    const entry = typeof exported.default === "function" ? exported.default : exported.runWorkflow;
    if (typeof entry !== "function") {
      throw new Error("The script has no entry. Add: export default async function (dsl, input) { … }");
    }
    if (untyped && fieldsOf(exported.meta).inputSchema !== undefined) {
      const fix = "Spell it out in the entry's own file: export const meta = { inputSchema: { … } }";
      throw new Error(`meta.inputSchema is read without running the script, and this one could not be. ${fix}`);
    }
    const returned: unknown = await context.run(root, () => entry(...args));
    const result = detachWhole(returned === undefined ? absent : returned);
    ending =
      result.json === undefined ? { kind: "unsafe", message: result.problem } : { kind: "returned", json: result.json };
  } catch (error) {
    ending = { kind: "threw", error: describe(error) };
  }
  if (lastWord) await lastWord();
  if (ending.kind !== "returned") return root.link.send({ t: "end", branch: root.id, ending });
  root.link.waits.returned((waits) => root.link.send({ t: "unawaited", branch: root.id, waits }));
  root.link.bridge.returned(root.id, ending.json);
}
