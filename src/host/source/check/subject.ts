import type { AnyNode } from "acorn";
import type { Code } from "../../../protocol/diagnostics.js";
import type { Tree } from "./tree.js";
import type { Use } from "./uses.js";
import type { Values } from "./values.js";

export interface Extent {
  start: number;
  end: number;
}

/** `message` says what is wrong and how to fix it. `first` is an earlier place that this one clashes with. */
export type Report = (code: Code, at: Extent, message: string, first?: Extent) => void;

/** The script under check, as a rule sees it. */
export interface Subject {
  tree: Tree;
  values: Values;
  /** Every expression that yields a value of its own, rather than passing on those of its parts. */
  sources: AnyNode[];
  useOf(node: AnyNode): Use;
  /** Whether the standard grammar applies. */
  strict: boolean;
  error: Report;
  warning: Report;
}

export type Rule = (subject: Subject) => void;
