// How to start a second Pi whose children are like this one's, and the check there that they are.
import type { ExtensionContext } from "@mariozechner/pi-coding-agent";
import { Refusal } from "../../common/errors.js";
import { listed } from "../../common/text.js";
import { awaitMcp, type Pi, parentSession, trustsProject } from "../../host/runners/pi/adapter.js";
import { NO_PROVIDER } from "../../host/runners/pi/runner.js";
import { idOf } from "../../host/runners/pi/turn.js";
import type { Inherited } from "../../protocol/bridge.js";

/** Pi's options that decide what a child has. */
const WITH_VALUE = /^(-e|--extension|-t|--tools|-xt|--exclude-tools|--skill|--(append-)?system-prompt)$/;
const PLAIN = /^(-n(e|t|bt|s|c)|--no-(extensions|mcp|tools|builtin-tools|skills|context-files)|--offline)$/;

export interface SamePi {
  cwd: string;
  args: string[];
  inherited: Inherited;
}

function inheritedIn(pi: Pi, { model }: ExtensionContext): Inherited {
  const parent = parentSession(pi);
  return {
    model: model && idOf(model),
    thinking: parent.thinkingLevel,
    extensions: parent.resourceLoader.getExtensions().extensions.map(({ resolvedPath }) => resolvedPath),
    tools: parent.getActiveToolNames(),
  };
}

export function samePi(pi: Pi, ctx: ExtensionContext): SamePi {
  const inherited = inheritedIn(pi, ctx);
  const { model, thinking } = inherited;
  const trusted = trustsProject(ctx);
  const ofExtensions = [...parentSession(pi).extensionRunner.getFlagValues()];
  const args = [
    ...process.argv.flatMap((word, at, all) =>
      WITH_VALUE.test(word) ? all.slice(at, at + 2) : PLAIN.test(word) ? word : [],
    ),
    ...ofExtensions.flatMap(([name, value]) =>
      value === false ? [] : value === true ? `--${name}` : `--${name}=${value}`,
    ),
    ...(trusted === undefined ? [] : [trusted ? "--approve" : "--no-approve"]),
    ...(model && ctx.model?.provider !== NO_PROVIDER ? ["--model", model] : []),
    ...["--thinking", thinking],
  ];
  return { cwd: ctx.cwd, args, inherited };
}

/** The second Pi would give such a key to its own model's provider, which may be another by now. */
export function assertNoKeyGiven(): void {
  if (!process.argv.includes("--api-key")) return;
  const fix = "Use /login, or the provider's environment variable.";
  throw new Refusal("runner_prestart_failed", `A key given with --api-key is not passed to another process. ${fix}`);
}

/** In the second Pi, which may have more extensions than the first, but no fewer. */
export async function becomeSame(pi: Pi, ctx: ExtensionContext, wanted: Inherited, rehearse = false): Promise<void> {
  const { model, thinking, extensions } = inheritedIn(pi, ctx);
  const missing = wanted.extensions.filter((path) => !extensions.includes(path));
  const problem =
    (missing.length > 0 && `does not load ${listed(missing)}`) ||
    (!rehearse && model !== wanted.model && `cannot use the model ${wanted.model}`) ||
    (!rehearse && thinking !== wanted.thinking && `cannot think at the level ${wanted.thinking}`);
  if (problem) throw new Refusal("runner_prestart_failed", `A new Pi ${problem}, so its children would differ.`);
  if (!rehearse) await awaitMcp(pi, parentSession(pi), ctx);
  pi.api.setActiveTools(wanted.tools);
}
