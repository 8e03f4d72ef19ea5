// Opens the run that a resume goes on from, and checks that the files are as that left them.
import { Refusal } from "../../common/errors.js";
import { sortedJson } from "../../common/json.js";
import { listed } from "../../common/text.js";
import type { LaunchRequest } from "../../model/launch.js";
import type { Target } from "../../model/workflow.js";
import type { ThreadSetup } from "../../protocol/worker.js";
import type { Ask } from "../context/consent.js";
import type { Launch, Resumed, ScriptToRun } from "../context/launch.js";
import { authoredBy, type Script } from "../script/script.js";
import {
  driftOf,
  type Earlier,
  everyRunOf,
  latestResume,
  mendCallFiles,
  readSource,
  remakeCallFiles,
  type Source,
} from "../store/reader.js";
import { type RunFolder, summaryOf } from "../store/runs.js";
import { endLeftovers } from "../store/writer.js";
import { folderOf } from "../trees/place.js";
import { bringAlong, missingFrom, relink } from "../trees/stored.js";
import { checkCutShort } from "./cut-short.js";
import { attemptsToRedo } from "./redo.js";
import { attemptAt } from "./reuse.js";

const GO_ON = "Resume with these answers";

/** What the launch brings to the check for drift. */
interface Resuming {
  request: LaunchRequest;
  code: Script;
  target: Target | undefined;
  notices: string[];
  /** The inodes of the files that the front end's output goes to. */
  outputInodes: number[];
  ask: Ask;
}

/** Tests a key: every good answer, every step that goes on, and the failures that are kept, less what is redone. */
function mayBeReused({ record, redone }: Resumed, keepFailures = false): (key: string) => boolean {
  return (key) => {
    const answer = record.answers.get(key);
    if (redone.has(attemptAt(record, key)?.origin ?? "")) return false;
    if (!answer || answer.canGoOn) return true;
    return !answer.stopped && (!(answer.failed || answer.reply.error) || (keepFailures && record.caught.has(key)));
  };
}

const inputOf = ({ input, inputValue, items = [], args }: ScriptToRun["given"]) =>
  JSON.stringify([input, items, args, sortedJson(inputValue)]);

/** Reads the record to resume from, and checks that the files it speaks of are as it left them. */
export async function openSource(named: Earlier, resuming: Resuming): Promise<Resumed> {
  const { request, code, notices } = resuming;
  const earlier = await latestResume(
    named,
    (binding) => binding.scriptSha256 === code.sha256 && inputOf(binding) === inputOf(request),
  );
  const { folder } = earlier;
  if (earlier !== named)
    notices.push(`Run ${named.folder.runId} was already resumed, so this goes on from ${folder.runId}.`);
  if (inputOf(earlier.binding) !== inputOf(request)) {
    const unseen = code.fullAccess
      ? " Add --redo for a call that gets it only through a file that the script writes."
      : "";
    notices.push(
      `The input is not that of run ${folder.runId}, so the calls whose requests it changes run again.${unseen}`,
    );
  }
  if (!request.plan) notices.push(...(await endLeftovers(folder)));
  const read = await readSource(earlier);
  const redone = await attemptsToRedo(request.redo ?? [], named.folder, read);
  const { answers, asked } = read.record;
  // A rehearsal's merges are on no branch.
  const merges = [...answers.values()].filter(({ answer }) => !request.rehearse && asked.get(answer)?.kind === "merge");
  const missing = await missingFrom(folder.projectRoot, treesIn(read), merges);
  await checkCutShort({ ...read, redone, missing }, named.folder.runId, resuming);
  const source = await checkDrift({ ...read, redone, missing }, resuming);
  if (request.plan) return source;
  await remakeCallFiles(folder);
  if (summaryOf(folder).status === "interrupted") await mendCallFiles(folder);
  await relinkTrees(source);
  return source;
}

/** Throws unless there is none, or a person accepts it. Gives the source with the files as they are now. */
async function checkDrift(source: Resumed, resuming: Resuming): Promise<Resumed> {
  const { request, code, target, notices, outputInodes, ask } = resuming;
  if (!source.manifest) return source;
  const { runId } = source.folder;
  const reuses = mayBeReused(source, request.keepFailures);
  const own = { authored: new Set(target ? authoredBy(target, code) : []), outputInodes };
  const { outdating, inFlight, problem, found } = await driftOf(source, source.manifest, reuses, own);
  if (problem !== undefined || outdating.length > 0) {
    const told =
      problem === undefined
        ? `Files are no longer as run ${runId} left them, so its answers may be false: ${listed(outdating)}.`
        : `Git cannot tell whether the files are as run ${runId} left them, so its answers may be false (${problem}).`;
    const first = problem === undefined ? "Restore them, --redo the steps that saw them" : "Put that right";
    const fix = `${first}, start a fresh run, or add --allow-drift to keep the old answers.`;
    if (!request.allowDrift && !request.plan) {
      const question = { id: "drift", question: told, options: ["Do not resume", GO_ON], closed: true };
      const responses = request.noOperator ? undefined : await ask([question], "resume");
      if (responses?.[0]?.answer !== GO_ON) throw new Refusal("resume_refused", `${told} ${fix}`);
    }
    notices.push(request.plan && !request.allowDrift ? `${told} A resume will be refused. ${fix}` : told);
  }
  if (inFlight.length > 0)
    notices.push(`These files differ, perhaps through calls that were in flight at the crash: ${listed(inFlight)}.`);
  return { ...source, manifest: found };
}

const treesIn = ({ record }: Source) => [
  ...[...record.worktrees.values()].map(({ tree }) => tree),
  ...[...record.answers.values()].flatMap(({ worktree }) => worktree ?? []),
];

/** In a project that has moved, makes git work again in the family's trees. */
async function relinkTrees(source: Source): Promise<void> {
  const { projectRoot: root } = source.folder;
  const formerRoots = source.binding.aliases.roots.filter((each) => each !== root);
  for (const former of formerRoots)
    for (const { runId } of everyRunOf(source.folder)) await bringAlong(root, former, runId);
  if (formerRoots.length > 0)
    for (const dir of new Set(treesIn(source).map((tree) => folderOf(root, tree)))) relink(root, dir);
}

/** Run ids and project roots that differ between the runs of a family, so that keys must be blind to them. */
export function aliasesOf(
  { source, project }: Launch,
  runId: string,
  others: RunFolder[] = [],
): ThreadSetup["aliases"] {
  const { runIds = [], roots = [] } = source?.binding.aliases ?? {};
  return {
    runIds: [...runIds, runId, ...others.map((each) => each.runId)],
    roots: [...new Set([...roots, project.root])],
  };
}
