// What a model must know to write a script, or to give a rarer parameter. Only a conversation that needs it pays for it.
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { ExtensionContext, SessionEntry } from "@mariozechner/pi-coding-agent";
import { findProject } from "../../common/files.js";
import { fieldsOf } from "../../common/text.js";
import { resolveTarget } from "../../host/catalog/resolve.js";
import { checkFile, checkSource } from "../../host/check/file.js";
import type { LaunchRequest } from "../../model/launch.js";
import { diagnosticsText } from "../../views/diagnostics.js";
import { lines } from "../../views/layout.js";
import { type Result, reply } from "./call.js";

const PACKAGE = fileURLToPath(new URL("..", import.meta.url));

const GUIDE = `# Writing a workflow

source is sandboxed JavaScript (no Node or network) with top-level await; it returns the result:

export const meta = { name: "audit", description: "Find and verify bugs" }
const found = await parallel(args.dirs.map((dir) => () =>
  agent(\`List likely bugs in \${dir}\`, { label: dir, schema: { type: "array", items: { type: "string" } } })))
phase("verify")
return pipeline(found.filter(Boolean).flat(), (bug) => agent(\`Confirm or refute: \${bug}\`))

A child has your tools and sees only its prompt, so prompts must stand alone. Bound every loop. Try a script with rehearse: true.

- agent(prompt, options) gives the child's text, or the value that fits options.schema (JSON Schema), or null if the child died. Options: label, phase, schema, model, effort, agentType ("Explore" only reads), tools, cwd, isolation: "worktree".
- Sessions: the option session: name starts or adds to a conversation, one call at a time. fork: name starts from a copy of it.
- parallel(functions) runs them at once. pipeline(items, ...stages) takes each item through the stages on its own; a stage gets (previous, item, index). A branch that throws gives null.
- sh\`npm test -- \${file}\` gives { exitCode, stdout, stderr }, and throws unless the exit is 0. A value is one word: never quote it. sh({ label, check: false, cwd, timeoutMs })\`…\` gives any exit.
- glob(pattern) gives paths, and readFile(path) text. Await these, like all of the above.
- Worktrees, for edits in parallel: const workspaceHandle = await workspace(name), then give { workspaceHandle } to agent, sh, glob or readFile. await diff(workspaceHandle) gives the patch. await merge(workspaceHandle, { into: branch, message }) commits to a branch that is not checked out, and gives { merged, commit } or { merged: false, conflicts }.
- await ask(question, { choice: ["a", "b"], detail }) gives the user's answer.
- phase(title) and log(text) show progress. await workflow(name, args) runs a saved script.
- Typed input: meta.inputSchema, a literal JSON Schema, checks args before anything runs.
- Imports work only in the other form of script, export default async function ({ agent, parallel, sh }, input) { … }, where a failed call or branch throws. It may import { z } from "zod" for a schema, and in a file, relative .js, .mjs, .ts and .json files.

To save a script, copy it to .claude/workflows/NAME.js. workflow_check_source checks a file.

# More parameters

Put these in options, as one JSON object: {"budget":{"costUsd":5},"redo":["review"]}

- budget: concurrency, totalAgents, totalTokens, costUsd and runtimeMs for the run; timeoutMs, turns and toolCalls for each call.
- inputValue: the JSON value for a saved script's inputSchema. items: a list of strings, for its items().
- With resumeFromRunId, which reuses finished calls: redo, a list of labels (or label@key; * is a wildcard) to run again; keepAnswers: true keeps the answers behind those; keepFailures: true does not retry failures that the script caught; allowDrift: true resumes although files have changed, if the user agrees. A new source, input or args reruns only the calls that it changes.
- answers: with rehearse, what each label answers.
- remote: the name of a queue, whose workers run the steps in worktrees; or "off".
- runName: work in this named workspace. workspaceDir: work in this folder of the project. force: true takes a workspace from a run that has ended but still holds it.
- noOperator: true puts no question to the user.
- continuation: { originRunId, artifactRefs: [{ runId, artifactId, name, sha256 }] } goes on from a run's handoff, with the user's answer as input.
- script: a saved name or a path, in place of name or scriptPath.

The manual is in ${PACKAGE}docs: dsl.md, commands.md, worktrees.md, agents.md, input.md, modules.md, resume.md and running.md.`;

export const guide = (): Result => reply(GUIDE, { guide: true });

/** A compaction may have taken it out of the model's sight. */
function hasGuide(branch: SessionEntry[]): boolean {
  const gaveIt = (entry: SessionEntry) => entry.type === "message" && fieldsOf(fieldsOf(entry.message).details).guide;
  return branch.findLast((entry) => entry.type === "compaction" || gaveIt(entry))?.type === "message";
}

/** Checks the script if the model wrote it: inline, or with Pi's `write`. */
async function checkWritten({ source, target, targetKind }: LaunchRequest, branch: SessionEntry[], cwd: string) {
  if (source !== undefined) return checkSource(source, "source");
  const written = branch
    .flatMap((entry) => (entry.type === "message" && entry.message.role === "assistant" ? entry.message.content : []))
    .flatMap((part) =>
      part.type === "toolCall" && part.name === "write" ? resolve(cwd, String(part.arguments.path)) : [],
    );
  if (target === undefined || written.length === 0) return undefined;
  const project = findProject(cwd);
  const { path } = resolveTarget(project, target, targetKind).target;
  return written.includes(path) ? checkFile(project.root, path) : undefined;
}

/**
 * The refusal of a script that has mistakes and was written without the guide. It holds the guide, so it comes once, and a
 * script that the checker misjudges runs when it is sent again.
 */
export async function lesson(request: LaunchRequest, ctx: ExtensionContext): Promise<Result | undefined> {
  const branch = ctx.sessionManager.getBranch();
  if (hasGuide(branch)) return undefined;
  // The launch has its own words for a script that cannot be found or read.
  const report = await checkWritten(request, branch, ctx.cwd).catch(() => undefined);
  // A run does not ask for the strict grammar.
  if (!report?.errorCount || report.kind !== "ordinary") return undefined;
  const error = lines(
    "Nothing was run. Correct the script by the guide below, and send it again.",
    diagnosticsText(report),
  );
  return reply(`${error}\n\n${GUIDE}`, { guide: true, isError: true, status: "failed", code: "script_refused", error });
}
