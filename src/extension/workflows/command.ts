// The verbs of `/workflows`, and what can follow each. `/workflow-stop` is its `stop`.
import { findProject } from "../../common/files.js";
import { oneLine } from "../../common/text.js";
import { listWorkflows } from "../../host/catalog/listing.js";
import { runsThatAsk } from "../../host/run/answers.js";
import { openHandoffs } from "../../host/store/reader.js";
import { listRuns } from "../../host/store/runs.js";
import type { RunSummary } from "../../model/result.js";
import { BADGES, describe } from "../../views/catalog.js";
import { table, word } from "../../views/layout.js";
import { statusWord } from "../../views/status.js";
import type { Choice, Choices, Command } from "../slash/dispatch.js";
import { menu } from "../slash/menu.js";
import { controlVerbs } from "./control.js";
import { check, clean, info, list, result, status } from "./look.js";
import { roles } from "./roles.js";
import { continueRequest, LAUNCH_FLAGS, launching, resumeRequest, runRequest } from "./run.js";
import { skills } from "./skills.js";

const RUNS_OFFERED = 20;

const workflowNames: Choices = (cwd) =>
  listWorkflows(findProject(cwd))
    .filter(({ path, problem, shadowedBy }) => path && !problem && !shadowedBy)
    .map((each) => ({ value: word(each.name), description: `${BADGES[each.source]} ${describe(each)}` }));

function runIds(wanted: (run: RunSummary) => unknown = () => true): Choices {
  return (cwd) => {
    const runs = listRuns(findProject(cwd).root, RUNS_OFFERED);
    const choice = (run: RunSummary, value = run.runId): Choice => ({
      value,
      description: `${run.workflow} · ${statusWord(run)}`,
    });
    const last = runs.slice(0, 1).filter(wanted);
    return [...last.map((run) => choice(run, "last")), ...runs.filter(wanted).map((run) => choice(run))];
  };
}

const liveIds = runIds(({ status }) => status === "running");

const handoffIds: Choices = async (cwd) =>
  (await openHandoffs(findProject(cwd).root)).map(({ originRunId, title, target }) => ({
    value: originRunId,
    description: oneLine(`${target.ref} · ${title}`, 120),
  }));

const askingIds = (cwd: string): Choice[] =>
  runsThatAsk(findProject(cwd).root).map(({ runId, workflow, waitingOn, summary }) => ({
    value: runId,
    description: oneLine(`${workflow} · ${waitingOn ?? summary}`, 120),
  }));

export const WORKFLOWS: Command = {
  name: "workflows",
  bare: (invocation) => menu(WORKFLOWS, invocation),
  verbs: [
    {
      verb: "run",
      usage: "<name|path> [options] [--] [input]",
      description: "Run a workflow",
      choices: workflowNames,
      flags: LAUNCH_FLAGS.run,
      fromMenu: "prefill",
      handler: launching(runRequest),
    },
    { verb: "list", usage: "[query]", description: "Browse the workflows and their source", handler: list },
    {
      verb: "info",
      usage: "[name]",
      description: "Describe a workflow, or how workflows work",
      choices: workflowNames,
      fromMenu: "pick",
      handler: info,
    },
    {
      verb: "status",
      usage: "[run|last] [--all] [--events]",
      description: "Watch, steer and look into runs",
      choices: runIds(),
      handler: status,
    },
    { verb: "dashboard", usage: "", description: "The same as status", handler: status },
    {
      verb: "result",
      usage: "[run|last]",
      description: "Read a run's result",
      choices: runIds(({ durationMs, foreign }) => durationMs !== undefined || foreign),
      fromMenu: "pick",
      handler: result,
    },
    {
      verb: "resume",
      usage: "<run> [options] [--] [new input]",
      description: "Go on with a run, reusing its answers",
      choices: runIds(({ status, foreign, refused }) => status !== "running" && !foreign && !refused),
      flags: LAUNCH_FLAGS.resume,
      fromMenu: "prefill",
      handler: launching(resumeRequest),
    },
    {
      verb: "continue",
      usage: "<run> [options] [--answer <text>]",
      description: "Answer a run's questions, live or ended",
      choices: async (cwd) => [...(await handoffIds(cwd)), ...askingIds(cwd)],
      flags: LAUNCH_FLAGS.continue,
      fromMenu: "pick",
      handler: launching(continueRequest),
    },
    {
      verb: "stop",
      usage: "[run|last]",
      description: "Stop a run, here or in another process",
      choices: liveIds,
      fromMenu: "pick",
      handler: ({ runs, rest, ctx }) => runs.stop(rest.trim(), ctx.cwd),
    },
    ...controlVerbs(liveIds, runIds()),
    {
      verb: "detach",
      usage: "[run]",
      description: "Have this session's runs carry on without Pi",
      choices: liveIds,
      fromMenu: "pick",
      handler: ({ runs, rest, ctx }) => runs.hold(ctx, () => runs.detach(rest.trim(), ctx.cwd)),
    },
    {
      verb: "clean",
      usage: "<run>",
      description: "Remove a run's worktrees, and keep their work under git refs",
      choices: runIds(({ status, foreign }) => status !== "running" && !foreign),
      fromMenu: "prefill",
      handler: clean,
    },
    {
      verb: "check",
      usage: "<name|path>... [--mode compatibility|orchestration-only|dataflow-v1]",
      description: "Check scripts without running them",
      choices: workflowNames,
      fromMenu: "pick",
      handler: check,
    },
    {
      verb: "roles",
      usage: "[role [provider/id[:thinking]|none]]",
      description: "Show the model roles, or assign one",
      handler: roles,
    },
    {
      verb: "skills",
      usage: "<sync|status|remove> [--host codex|claude|all] [--scope user|project]",
      description: "Link the workflow skills for Codex and Claude Code",
      fromMenu: "status",
      handler: skills,
    },
  ],
  notes: [
    "",
    "Options of run:",
    ...table(LAUNCH_FLAGS.run.map(({ name, value, help }) => [`  ${name}${value ? ` <${value}>` : ""}`, help])),
  ],
};
