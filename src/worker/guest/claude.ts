// The globals of a script in Claude Code's dialect: the same calls and groups, under that dialect's rule for failure.
import { fieldsOf, oneLine } from "../../common/text.js";
import { PHASE_HAS_NO_BODY } from "../../model/dsl.js";
import type { Setup } from "./dsl.js";
import { Groups } from "./groups.js";
import { type Context, log, setPhase } from "./link.js";
import { agentCaller, commandTag, runSubworkflow, stepMethods } from "./steps.js";
import { dataJson, refuseRestrictions, show } from "./values.js";

/** A child that died, or that the operator skipped, gives `null`. Any other failure throws. */
const GIVES_NULL: unknown[] = ["provider-error", "empty-answer", "tool-loop", "cancelled"];

function nullIfDied(error: unknown): null {
  if (GIVES_NULL.includes(fieldsOf(fieldsOf(error).result).failureCause)) return null;
  throw error;
}

export function claudeGlobals(context: Context, { args, totalTokens }: Setup): object {
  const groups = new Groups(context, true);
  const call = agentCaller(context, "agent", dataJson);
  const spent = () => context.get().link.bridge.read("spent");
  return {
    ...stepMethods(context, "claude"),
    sh: commandTag(context),
    args,
    agent(...given: Parameters<typeof call>) {
      const asked = call(...given);
      return context.get().link.waits.alias(asked, asked.catch(nullIfDied));
    },
    parallel(thunks: unknown, options?: unknown) {
      refuseRestrictions("in parallel()", options);
      // Claude Code takes no options here, but a script may count on this one to keep its edits apart.
      const most = Math.floor(Number(fieldsOf(options).concurrency));
      return groups.parallel(thunks, { concurrency: Number.isSafeInteger(most) && most > 0 ? most : undefined });
    },
    pipeline: (items: unknown, ...stages: unknown[]) => groups.pipeline(items, stages),
    phase(title: unknown, body?: unknown) {
      if (typeof body === "function") throw new TypeError(PHASE_HAS_NO_BODY);
      setPhase(context.get(), oneLine(show(title), 200) || "phase");
    },
    log: (...values: unknown[]) => log(context.get(), values.map(show).join(" ")),
    workflow: (target: unknown, given?: unknown) =>
      runSubworkflow(context, { target, args: given }).then((ended) => fieldsOf(ended).result),
    budget: Object.freeze({
      total: totalTokens ?? null,
      spent,
      remaining: () => (totalTokens === undefined ? Number.POSITIVE_INFINITY : Math.max(0, totalTokens - spent())),
    }),
  };
}
