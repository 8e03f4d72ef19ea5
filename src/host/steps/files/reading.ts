// What glob() and readFile() share: a step that only reads, in the project or a worktree, under the user's gates.
import type * as z from "zod";
import { attempted, DslError, messageOf } from "../../../common/errors.js";
import type { Project } from "../../../common/files.js";
import { oneLine } from "../../../common/text.js";
import { check } from "../../../common/validate.js";
import type { FileOptions } from "../../../model/commands.js";
import type { Effects } from "../../../model/effects.js";
import type { ReadHost, ReadRequest } from "../../../protocol/runner.js";
import { placeIn, treeOf } from "../folders.js";
import type { Attempt, Ended, Kind, Step } from "../kind.js";

interface Reading {
  place: Project;
  /** Tells a resume what the answer depends on. */
  saw(effects: Effects): void;
  /** The gates may block it, rewrite `input` before `perform` gets it, and redact what that gives. */
  gated(tool: ReadRequest["tool"], input: ReadRequest["input"], perform: ReadHost["perform"]): Promise<string>;
}

export function readingKind<Args extends FileOptions>(
  method: string,
  schema: z.ZodType<Args>,
  subjectOf: (args: Args) => string,
  read: (args: Args, reading: Reading) => Promise<unknown>,
): Kind {
  function argsOf({ args: given, at }: Step) {
    const args = check(schema, given, DslError.of(method));
    return { args, fields: { subject: oneLine(subjectOf(args), 300), phase: args.phase ?? at.phase } };
  }

  async function run(args: Args, attempt: Attempt): Promise<Ended> {
    const { step, origin: attemptId } = attempt;
    const { project, runner } = step.script.launch;
    const worktree = await treeOf(step, args.workspaceHandle, method);
    const place = placeIn(project, worktree);
    const reading: Reading = {
      place,
      // A worktree is no part of the checkout that a resume compares.
      saw: (effects) => worktree || attempt.did(effects),
      gated: (tool, input, perform) =>
        runner.read?.({ attemptId, cwd: place.cwd, tool, input }, attempt.signal, { perform }) ?? perform(input),
    };
    let value: unknown;
    const startedAt = performance.now();
    if (!attempt.failure) attempt.start({ worktreePath: worktree && place.root }, true);
    try {
      if (!attempt.failure) value = await attempt.unlessAbandoned(read(args, reading));
    } catch (error) {
      const message = messageOf(error);
      if (!attempt.failure) throw new DslError(message.startsWith(`${method}(`) ? message : `${method}(): ${message}`);
    }
    if (attempt.failure) throw new DslError(attempt.failure.message);
    return { reply: { value }, line: { durationMs: Math.round(performance.now() - startedAt) }, worktree };
  }

  return {
    describesTree: true,
    prepare(step) {
      const { args, fields } = argsOf(step);
      return { fields, run: (attempt) => run(args, attempt) };
    },
    subjectOf: (step) => attempted(() => `${method} ${argsOf(step).fields.subject}`),
    replay: (step) => ({ fields: attempted(() => argsOf(step).fields) }),
  };
}
