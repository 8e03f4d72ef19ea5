// Ending a run with questions for a person, and starting the run that gets their answers.
import { DslError, messageOf, Refusal } from "../../protocol/errors.js";
import { sha256 } from "../../protocol/files.js";
import {
  type Declaration,
  type Handoff,
  type HandoffQuestion,
  handoffSchema,
  sameRef,
} from "../../protocol/handoff.js";
import type { LaunchRequest } from "../../protocol/launch.js";
import { fieldsOf } from "../../protocol/outcome.js";
import { breathe } from "../../protocol/pace.js";
import type { Ref } from "../../protocol/result.js";
import { cut } from "../../protocol/text.js";
import type { Question, Response } from "../agents/runner.js";
import { claim, claimant } from "../evidence/claim.js";
import { makeFolder } from "../evidence/disk.js";
import { redact } from "../evidence/error-log.js";
import { resolveRun, summaryOf } from "../evidence/history.js";
import { allRunIds, findFolder, type RunFolder } from "../evidence/layout.js";
import { newestFirst, readRun } from "../evidence/stored.js";
import { findProject } from "../source/catalog.js";
import type { Closing } from "./conclude.js";
import { verifyInput } from "./inputs.js";

const VERSION = "locus.workflow.operator-handoff.v1";
const DETAIL = { chars: 4096, lines: 12 };

/** Checks a declaration against what the run published, and binds it to the run's script. */
export function sealHandoff(
  { evidence, facts }: Closing,
  { operatorHandoff: asked }: Declaration,
): Handoff | undefined {
  const { target, scriptIdentity } = facts;
  if (!asked || !target || !scriptIdentity) return undefined;
  const among = (refs: Ref[], ref: Ref | undefined) => !ref || refs.some((each) => sameRef(each, ref));
  if (!asked.continuationArtifactRefs.every((ref) => among(evidence.artifacts.published, ref))) {
    throw new DslError("awaitOperator() may name only artifacts that this run published");
  }
  if (!asked.questions.every(({ detailArtifactRef }) => among(asked.continuationArtifactRefs, detailArtifactRef))) {
    throw new DslError("a question's detailArtifactRef must be one of the continuationArtifactRefs");
  }
  const { runId } = evidence.folder;
  const { schemaVersion, identityPolicy, scriptSha256, identityCoverage, executionSource } = scriptIdentity;
  return {
    version: VERSION,
    handoffId: `handoff-${sha256(`${VERSION}\0${runId}`).slice(0, 24)}`,
    originRunId: runId,
    ...asked,
    target: { kind: target.kind, ref: target.ref, source: target.source },
    scriptIdentity: { schemaVersion, identityPolicy, scriptSha256, identityCoverage, executionSource },
  };
}

/** The questions that a run ended with, if it did. */
export function handoffOf(folder: RunFolder): Handoff | undefined {
  const { status, result } = readRun(folder);
  const stored = result?.operatorHandoff;
  // A saved child that asks has failed its parent, and nothing could start it again on its own.
  if (status !== "awaiting_operator" || stored === undefined || folder.isChild) return undefined;
  const { version, originRunId, scriptIdentity } = fieldsOf(stored);
  const whole =
    version === VERSION && originRunId === folder.runId && fieldsOf(scriptIdentity).scriptSha256 !== undefined;
  if (whole && handoffSchema.loose().safeParse(stored).success) return stored;
  throw new Refusal("continue_refused", `The handoff of run ${folder.runId} is damaged. Start a fresh run.`);
}

/** The run that claimed a handoff, while it counts. One that failed or was stopped reopens the handoff. */
function holderOf(origin: RunFolder, runId = claimant(origin.runtime("claims"))) {
  const folder = runId === undefined ? undefined : findFolder(origin.projectRoot, runId);
  if (!folder) return undefined;
  const { status } = readRun(folder);
  const resolved = status === "completed" || status === "awaiting_operator";
  if (!resolved && status !== "running") return undefined;
  const taken = `Run ${origin.runId} ${resolved ? "was already" : "is being"} continued by run ${runId}.`;
  return { groupId: folder.groupId, resolved, taken };
}

/** `undefined` while the handoff can still be answered. */
export function handoffTaken(origin: RunFolder): string | undefined {
  return holderOf(origin)?.taken;
}

/** Runs that are known to have ended without a question, which never changes. */
const unasking = new Set<string>();

/** The handoffs of a project that can be answered, oldest first. */
export async function openHandoffs(projectRoot: string): Promise<Handoff[]> {
  const open = new Map<RunFolder, Handoff>();
  for (const runId of allRunIds(projectRoot).filter((id) => !unasking.has(id))) {
    await breathe();
    const folder = findFolder(projectRoot, runId);
    const { status, foreign } = folder ? summaryOf(folder) : { status: "unknown", foreign: true };
    if (foreign || !["awaiting_operator", "running"].includes(status)) unasking.add(runId);
    try {
      if (folder && !unasking.has(runId)) open.set(folder, openHandoff(folder));
    } catch {
      // It is taken or damaged. Asking for it by name says which.
    }
  }
  return newestFirst([...open.keys()])
    .reverse()
    .flatMap((folder) => open.get(folder) ?? []);
}

export function claimHandoff(origin: RunFolder, by: RunFolder): void {
  const holder = holderOf(origin);
  // A resume of the run that resolved the handoff leaves the claim with it, or failing would reopen the handoff.
  if (holder?.resolved && holder.groupId === by.groupId) return;
  claim(makeFolder(origin.runtime(), "claims"), by.runId, (runId) => {
    const taken = holderOf(origin, runId)?.taken;
    if (taken) throw new Refusal("continue_refused", taken);
  });
}

export function openHandoff(folder: RunFolder): Handoff {
  const handoff = handoffOf(folder);
  if (!handoff)
    throw new Refusal(
      "continue_refused",
      `Run ${folder.runId} is ${readRun(folder).status.replace("_", " ")}, and has no question to answer.`,
    );
  const taken = handoffTaken(folder);
  if (taken) throw new Refusal("continue_refused", taken);
  return handoff;
}

/** An answer is meant for the script that asked. */
export function assertUnchanged(origin: RunFolder, { scriptIdentity }: Handoff, scriptSha256: string): void {
  if (scriptSha256 === scriptIdentity.scriptSha256) return;
  const fix = `Put back ${origin.snapshotPath(scriptIdentity.scriptSha256)}, or start a fresh run.`;
  throw new Refusal("continue_refused", `The script has changed since run ${origin.runId} asked its question. ${fix}`);
}

/** The questions as a person sees them, each with the start of its detail artifact. */
export async function questionsOf(projectRoot: string, { questions }: Handoff): Promise<Question[]> {
  const detailOf = async (ref: Ref) => {
    const { text } = await verifyInput(projectRoot, ref, true).catch((error) => {
      throw new Refusal("continue_refused", `The question cannot be shown: ${messageOf(error)}.`);
    });
    return `\n\n${redact(cut(text, DETAIL.chars)).split("\n").slice(0, DETAIL.lines).join("\n")}`;
  };
  return Promise.all(
    questions.map(async (question) => {
      const { id, prompt, detailArtifactRef } = question;
      const options = optionsOf(question);
      const select = question.kind === "select" && {
        recommended: options.indexOf(question.recommended ?? ""),
        closed: !question.allowCustom,
      };
      return {
        id,
        question: prompt + (detailArtifactRef ? await detailOf(detailArtifactRef) : ""),
        options,
        ...select,
      };
    }),
  );
}

function optionsOf(question: HandoffQuestion): string[] {
  return question.kind === "select" ? question.options.map(({ label }) => label) : [];
}

/** One answer for one question; `id=answer` for each of several. */
export function typedResponses({ questions }: Handoff, answers: string[]): Response[] {
  const several = questions.length > 1;
  const listed = questions.map((each) => {
    const options = optionsOf(each);
    return `\n  --answer ${several ? `${each.id}=` : ""}<${options.join(" | ") || "text"}>  ${each.prompt}`;
  });
  const refuse = (problem: string) => new Refusal("continue_refused", `${problem} The run asks:${listed.join("")}`);
  if (answers.length !== questions.length) throw refuse("Give one answer for each question.");
  return questions.map((question) => {
    const { id, prompt } = question;
    const typed = (
      several ? answers.find((each) => each.startsWith(`${id}=`))?.slice(id.length + 1) : answers[0]
    )?.trim();
    if (!typed) throw refuse(`The question "${id}" has no answer.`);
    const options = optionsOf(question);
    const alike = options.filter((label) => label.normalize().toLowerCase() === typed.normalize().toLowerCase());
    const option = options.includes(typed) ? typed : alike.length === 1 ? alike[0] : undefined;
    if (option === undefined && question.kind === "select" && !question.allowCustom)
      throw refuse(`"${typed}" is not one of the options.`);
    return { id, question: prompt, status: "answered", answer: option ?? typed };
  });
}

export function continuationOf(
  { questions, originRunId, continuationArtifactRefs }: Handoff,
  responses: Response[],
): LaunchRequest {
  const declined = responses.some(({ answer }) => answer === undefined);
  const list = questions
    .map(
      ({ id, prompt }, n) =>
        `${n + 1}. ${prompt}\n   id: ${id}\n   answer: ${responses[n]?.answer ?? "none — the operator declined"}`,
    )
    .join("\n");
  const input = declined
    ? `The operator declined to answer.\n\n${list}`
    : questions.length === 1
      ? responses[0]?.answer
      : list;
  return { input, continuation: { originRunId, artifactRefs: continuationArtifactRefs } };
}

/** The launch that answers a run's questions with what was typed. */
export function answerHandoff(cwd: string, runId: string, answers: string[]): LaunchRequest {
  const handoff = openHandoff(resolveRun(findProject(cwd).root, runId));
  return continuationOf(handoff, typedResponses(handoff, answers));
}
