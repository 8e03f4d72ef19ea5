// From how a script ended to what the run's result says about it.
import {
  attempted,
  DslError,
  isStorageError,
  messageOf,
  type StopReason,
  storageProblem,
} from "../../common/errors.js";
import { count, duration, oneLine } from "../../common/text.js";
import { MAX_RESULT_DEPTH } from "../../model/outcome.js";
import type { RunResult, StoppedBy } from "../../model/result.js";
import type { Ending, Thrown } from "../../protocol/messages.js";
import type { Limits } from "../limits/settings.js";

export interface Failure {
  origin: "script" | "runtime";
  message: string;
  stack?: string;
  evidencePath?: string;
}

export interface Outcome {
  result?: unknown;
  /** The result as the script's thread sent it. */
  json?: string;
  resultDiagnostic?: RunResult["resultDiagnostic"];
  failure?: Failure;
  stopped?: StopReason;
  stoppedBy?: StoppedBy;
  /** The script could go no further without an answer to this. */
  awaiting?: string;
  /** Whatever the result says of itself, it does not decide how the run ended. */
  resultIsData?: true;
  refused?: true;
}

function bytes(size: number): string {
  return size % 2 ** 20 === 0 ? `${count(size / 2 ** 20, "MiB", "MiB")}` : count(size, "byte");
}

function overLimit(what: string, setting: keyof Limits): string {
  return `${what}. Change the script, or raise limits.${setting} in ~/.locus-pi/settings.json.`;
}

function fits(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return true;
  return depth > 0 && (Array.isArray(value) ? value : Object.values(value)).every((each) => fits(each, depth - 1));
}

/** A batch's shape is checked on arrival, but not the JSON text inside it. */
function parsed(json: string): unknown {
  const value = attempted(() => JSON.parse(json));
  if (value === undefined) throw new Error("The worker sent a result that the host cannot read");
  return value;
}

const NODE_ONLY = /\b(process|Buffer|require|fetch|crypto|global|setImmediate|__dirname|__filename)'? is not defined\b/;
const FULL_ACCESS =
  'Scripts run in a sandbox without Node. Let an agent do that work, or ask for full access: import what you need from "node:…" in a script with an entry export, and run it with --trust.';
const NOT_A_MODULE = /^(Unexpected token 'export'|Cannot use import statement outside a module)/;
/** As QuickJS and V8 word a write to what is frozen. */
const WRITES_FROZEN = /^'.*' is read-only$|read only property|object is not extensible/;
const FROZEN = "Shaped answers and typed input are frozen. Change a copy, as from toSorted() or structuredClone().";

function told({ name, message, envelope }: Thrown, sandboxed: boolean): string {
  const text = name === "Error" || name.startsWith("Workflow") ? message : `${name}: ${message}`;
  if (!sandboxed && NOT_A_MODULE.test(message)) return `${text}. Node read a file as CommonJS; name it *.mjs.`;
  if (name === "TypeError" && WRITES_FROZEN.test(message)) return `${text}. ${FROZEN}`;
  // A failed group quotes its branches' errors.
  const needsNode = sandboxed && (name === "ReferenceError" || envelope) && NODE_ONLY.test(message);
  return needsNode ? `${text}. ${FULL_ACCESS}` : text;
}

function unsafe(problem: string): Outcome {
  const message = `The script must return a value that JSON can hold: ${problem}.`;
  const diagnostic = { kind: "workflow_result_diagnostic", code: "WORKFLOW_RESULT_NOT_JSON_SAFE", message };
  return { failure: { origin: "script", message }, result: diagnostic, resultDiagnostic: diagnostic };
}

/** `blame` finds the evidence of the one call that an error came from. */
export function outcomeOf(
  ending: Ending,
  limits: Limits,
  sandboxed: boolean,
  blame: (error: Thrown) => string | undefined,
): Outcome {
  const over = (what: string, setting: keyof Limits) => failed(overLimit(what, setting));
  const failed = (message: string, origin: Failure["origin"] = "script"): Outcome => ({
    failure: { origin, message, stack: "error" in ending ? ending.error?.stack : undefined },
  });
  switch (ending.kind) {
    case "returned": {
      const result = parsed(ending.json);
      if (fits(result, MAX_RESULT_DEPTH)) return { result, json: ending.json };
      return unsafe(`it is nested over ${MAX_RESULT_DEPTH} levels deep`);
    }
    case "unsafe":
      return unsafe(ending.message);
    case "threw":
    case "detached": {
      const { error } = ending;
      const message =
        ending.kind === "threw"
          ? told(error, sandboxed)
          : `A promise was rejected and nothing awaited it: ${told(error, sandboxed)}`;
      const failure: Failure = { origin: "script", message, stack: error.stack };
      if (error.envelope) return { result: parsed(error.envelope), failure };
      return { failure: { ...failure, evidencePath: blame(error) } };
    }
    case "memory":
      return over(`The script ran out of memory at its limit of ${bytes(limits.memoryBytes)}`, "memoryBytes");
    case "compute": {
      // Filling the memory takes seconds, so time often runs out first, and more of it would not help.
      const { memoryBytes = 0 } = ending;
      const hogging = memoryBytes > Math.max(limits.memoryBytes / 8, 4 * 2 ** 20);
      const grown = `, and its memory grew to ${Math.round(memoryBytes / 2 ** 20)} MiB on the way to its limit of ${bytes(limits.memoryBytes)}`;
      const spent = `The script computed for over ${duration(limits.computeMs)} without waiting`;
      return over(hogging ? spent + grown : spent, "computeMs");
    }
    case "message":
      return over(`A prompt, log, artifact or result is over ${bytes(limits.messageBytes)}`, "messageBytes");
    case "deadlock":
      return failed("The script is in a deadlock: it waits for a promise, but no call, group or timer can settle it.");
    case "planned":
      return {};
    case "crashed":
      return failed(`The script's thread died: ${ending.error?.message}.`, "runtime");
  }
}

export class OutputLimit extends Error {}

/** A failure that arose on the host, outside any one call. */
export function faultOf(error: unknown, limits: Limits): Failure {
  if (error instanceof OutputLimit) {
    const wrote = `The script wrote over ${bytes(limits.outputBytes)} of logs and artifacts`;
    return { origin: "script", message: overLimit(wrote, "outputBytes") };
  }
  if (error instanceof DslError) return { origin: "script", message: `The run failed: ${error.message}.` };
  if (isStorageError(error)) return { origin: "runtime", message: storageProblem(error) };
  const message = `The host could not go on: ${oneLine(messageOf(error), 400)}. Resume the run, and report it if it happens again.`;
  return { origin: "runtime", message };
}
