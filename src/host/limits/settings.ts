// Defaults for budgets and limits. A cloned repository is not the user, so a project's file can only lower them.
import { statSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import * as z from "zod";
import { codeOf, messageOf, Refusal } from "../../common/errors.js";
import { parseTypedJson, readText, STATE_DIR } from "../../common/files.js";
import { oneLine, pick } from "../../common/text.js";
import { check, positiveAmount, positiveInt, text } from "../../common/validate.js";
import { type Budget, budgetSchema, type GivenBudget, type LaunchRequest } from "../../model/launch.js";
import type { HoldPoints } from "../../model/result.js";
import { queueName } from "../../model/worker.js";

const MIB = 2 ** 20;

const DEFAULT_LIMITS = {
  memoryBytes: 256 * MIB,
  computeMs: 10_000,
  scriptBytes: 2 * MIB,
  messageBytes: 64 * MIB,
  outputBytes: 1024 * MIB,
  idleMs: 5 * 60_000,
  toolIdleMs: 30 * 60_000,
  retries: 8,
  backoffMs: 1000,
  workerSilenceMs: 15_000,
  workerWaitMs: 120_000,
};

/** The tools by which popular extensions start, supervise and wait for agents of their own. */
const AGENT_TOOLS = ["*subagent*", "agent", "spawn_agent", "contact_supervisor", "bg_wait", "ask"];

const limitsSchema = z.strictObject({
  ...Object.fromEntries(Object.keys(DEFAULT_LIMITS).map((name) => [name, positiveInt])),
  // The engine is 32-bit, and a message must fit in one string.
  memoryBytes: positiveInt.min(4 * MIB).max(2048 * MIB - 1),
  messageBytes: positiveInt.min(MIB / 16).max(256 * MIB),
  retries: z.int().nonnegative(),
});

const settingsSchema = z
  .strictObject({
    budget: budgetSchema,
    limits: limitsSchema.partial(),
    holds: z.strictObject({ agents: positiveInt, costUsd: positiveAmount }).partial(),
    agentTools: z.array(text),
    notify: text,
    remote: queueName,
    carryOn: z.enum(["ask", "always", "never"]),
  })
  .partial();

export type Limits = typeof DEFAULT_LIMITS;

export interface Settings {
  budget: Budget;
  /** The part of it that the user set. */
  userBudget: Partial<Budget>;
  /** The concurrency of a run that by default has `usual`. */
  concurrencyFor(usual: number): number;
  holds: HoldPoints;
  limits: Limits;
  /** Tools that start agents outside a run's budgets; children do not get them. */
  agentTools: string[];
  htmlTranscripts: boolean;
  /** Only the user's counts: it is a command. */
  notify: string | undefined;
  /** Only the user's counts: it sends the project elsewhere. */
  remote: string | undefined;
}

function read(dir: string): z.infer<typeof settingsSchema> {
  const path = join(dir, STATE_DIR, "settings.json");
  try {
    // A repository can link it to a device, which would be read for ever.
    if (!statSync(path).isFile()) throw new Error("it is not a file");
    const content = readText(path).trimEnd();
    return check(settingsSchema, parseTypedJson(content || "{}"));
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return {};
    throw new Refusal("invalid_settings", `Fix or remove ${path}: ${oneLine(messageOf(error), 400)}.`);
  }
}

function lower<T extends Record<string, number | undefined>>(values: T, ceilings: Partial<T> = {}): T {
  const lowered = Object.entries(ceilings).filter(
    ([name, ceiling]) => ceiling < (values[name] ?? Number.POSITIVE_INFINITY),
  );
  return { ...values, ...Object.fromEntries(lowered) };
}

/** Whether live runs outlive their Pi session. Only the user's file counts, since it means spending. */
export const carryOnSetting = () => read(homedir()).carryOn ?? "ask";

export function readSettings(projectRoot: string, headless: boolean): Settings {
  const user = read(homedir());
  const project = read(projectRoot);
  // Nobody is watching a headless run, so it has a cap by default.
  const budget: Budget = { concurrency: 4, totalAgents: headless ? 10_000 : undefined, ...user.budget };
  return {
    budget: lower(budget, project.budget),
    userBudget: user.budget ?? {},
    concurrencyFor: (usual) =>
      Math.min(user.budget?.concurrency ?? usual, project.budget?.concurrency ?? Number.POSITIVE_INFINITY),
    holds: lower({ agents: 200, costUsd: 25, ...user.holds }, project.holds),
    limits: lower({ ...DEFAULT_LIMITS, ...user.limits }, project.limits),
    agentTools: [...(user.agentTools ?? AGENT_TOOLS), ...(project.agentTools ?? [])],
    notify: user.notify,
    remote: user.remote,
    htmlTranscripts: !["", "0"].includes(process.env.LOCUS_PI_HTML_TRANSCRIPTS ?? ""),
  };
}

const HELD_AXES = ["totalAgents", "costUsd"] as const;

/** The limits that a person has set, in this launch or in one that it inherits. */
export function personalLimits(given: LaunchRequest, byModel: boolean, inherited?: GivenBudget): GivenBudget {
  const own = byModel ? [] : HELD_AXES.filter((axis) => given.budget?.[axis] !== undefined);
  return { ...inherited, ...pick(given.budget ?? {}, ...own) };
}

/** Where an attended run stops to ask. Only a person can lift a hold, by setting a limit of their own. */
export function holdPoints(settings: Settings, budget: Budget, personal: GivenBudget): HoldPoints {
  const lifted = (axis: (typeof HELD_AXES)[number]) => {
    const own = personal[axis] ?? settings.userBudget[axis] ?? -1;
    return own === "none" || (budget[axis] ?? Number.POSITIVE_INFINITY) <= own;
  };
  return {
    agents: lifted("totalAgents") ? undefined : settings.holds.agents,
    costUsd: lifted("costUsd") ? undefined : settings.holds.costUsd,
  };
}
