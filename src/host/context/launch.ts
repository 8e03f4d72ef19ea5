// What a launch request came to. It is complete before anything is written, and only its budget ever changes.
import type { Project } from "../../common/files.js";
import type { Budget, GivenBudget, LaunchRequest } from "../../model/launch.js";
import type { RunHeader } from "../../model/result.js";
import type { Target } from "../../model/workflow.js";
import type { Carried } from "../../protocol/bridge.js";
import type { Operator } from "../../protocol/control.js";
import type { RemoteRunner } from "../../protocol/remote-runner.js";
import type { ChildRunner } from "../../protocol/runner.js";
import type { Settings } from "../limits/settings.js";
import type { Script } from "../script/script.js";
import type { Origin, Source, VerifiedInput } from "../store/reader.js";
import type { Missing } from "../trees/stored.js";

export interface Resumed extends Source {
  /** The attempts that `--redo` names, each with its place where the journal has that. */
  redone: ReadonlyMap<string, string | undefined>;
  missing: Missing;
}

export interface Launch {
  readonly project: Project;
  /** With all that a resume or a continuation takes from the earlier run. */
  readonly request: Readonly<LaunchRequest>;
  readonly settings: Settings;
  /** The limits in force, which a `set` changes in place. */
  readonly budget: Budget;
  /** The limits that a person set, and not a model. */
  readonly personalLimits: GivenBudget;
  readonly carried: Carried | undefined;
  readonly runner: ChildRunner;
  /** Where there is one, it has the steps in worktrees. */
  readonly remote: RemoteRunner | undefined;
  /** The person who can be asked, if there is one. With `noOperator`, the script and its children may not. */
  readonly operator: Operator | undefined;
  readonly noOperator: boolean;
  /** The run that is being resumed. */
  readonly source: Resumed | undefined;
  /** The run whose questions are being answered, and the artifacts that it hands over. */
  readonly origin: Origin | undefined;
  readonly inputs: VerifiedInput[];
  /** Relative to the project. Absent where the run gets a new one. */
  readonly workspace: string | undefined;
  /** The folder that holds its evidence: the project, except in a plan. */
  readonly base: string;
}

/** One script to run: a launch's own, or a subworkflow. A launch that is refused may lack its target and its code. */
export interface ScriptToRun {
  header: RunHeader;
  /** Absent for inline source. */
  target: Target | undefined;
  script: Script | undefined;
  given: Pick<LaunchRequest, "input" | "inputValue" | "items" | "args">;
}

/** The first launch in a chain of resumes and continuations. */
export const lineageOf = ({ source, origin }: Launch, runId: string) => (source ?? origin)?.binding.lineageId ?? runId;
