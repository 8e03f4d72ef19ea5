// What a runner is asked for.
import { humanId } from "human-id";
import { oneLine } from "../../../common/text.js";
import type { Worktree } from "../../../model/worktree.js";
import type { ChildRequest, Scripted } from "../../../protocol/runner.js";
import type { RunContext } from "../../context/run.js";
import { snapshotFor } from "../away.js";
import { confined, placeIn } from "../folders.js";
import type { Attempt } from "../kind.js";
import type { Call, ChildSetup } from "./call.js";
import { instructions, shapeOf } from "./shaped.js";

export function requestOf(
  context: RunContext,
  { options, name }: Call,
  setup: ChildSetup,
  attempt: Attempt,
  tree: Worktree | undefined,
  scripted: Scripted | undefined,
): ChildRequest {
  const { project, settings } = context.launch;
  const { text: prompt = "" } = attempt.step;
  const place = placeIn(project, tree);
  const shape = shapeOf(options);
  const petname = humanId({ separator: "-", capitalize: false });
  return {
    callId: attempt.id,
    attemptId: attempt.origin,
    prompt: shape ? prompt + instructions(shape) : prompt,
    label: options.label,
    displayName: `${oneLine(options.title ?? options.label ?? name, 60)} (${petname})`,
    cwd: options.cwd === undefined ? place.cwd : confined(place, options.cwd, "folder", "agent"),
    worktree: tree && place.root,
    snapshot: snapshotFor(attempt.step, tree),
    model: setup.model,
    thinking: setup.thinking,
    persona: setup.persona?.prompt,
    tools: setup.tools,
    shape,
    scripted,
    ask: options.ask,
    idleMs: settings.limits.idleMs,
    toolIdleMs: settings.limits.toolIdleMs,
    mark: context.processes.mark,
    html: settings.htmlTranscripts,
  };
}
