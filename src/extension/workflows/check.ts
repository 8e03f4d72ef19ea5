// The checker inside Pi: the tool and `/workflows check`.
import type { AgentToolResult } from "@mariozechner/pi-coding-agent";
import { findProject } from "../../host/source/catalog.js";
import { checkFile, checkTarget } from "../../host/source/check/file.js";
import { CHECK_MODES, type CheckMode } from "../../protocol/diagnostics.js";
import { messageOf } from "../../protocol/errors.js";
import { EXIT } from "../../protocol/outcome.js";
import { inert } from "../../protocol/text.js";
import { diagnosticsText } from "../../views/diagnostics.js";
import type { Invocation } from "../slash/dispatch.js";
import { tokensOf } from "../slash/words.js";

/** What is printed enters a model's context. */
const MAX_PRINTED = 100;

/** A child in a worktree has that tree as its project. */
export async function runCheckTool(params: unknown, cwd: string): Promise<AgentToolResult<object>> {
  const { path, mode } = params as { path: string; mode?: CheckMode };
  const report = await checkFile(findProject(cwd).root, path, mode).catch((error) => {
    throw new Error(`workflow_check_source: ${inert(messageOf(error))}`);
  });
  const { errorCount, warningCount, diagnostics, omitted, sha256 } = report;
  const isError = errorCount > 0;
  const printed = diagnostics.length > 0 && {
    outputTruncated: omitted > 0 || diagnostics.length > MAX_PRINTED,
    outputRedacted: false,
  };
  return {
    content: [{ type: "text", text: diagnosticsText(report, MAX_PRINTED) }],
    details: {
      owner: "workflows",
      isError,
      path: report.path,
      errorCount,
      warningCount,
      diagnostics,
      sha256,
      ...printed,
    },
  };
}

export async function check({ ctx, receipts, rest }: Invocation): Promise<number> {
  const targets = tokensOf(rest);
  const flag = targets.indexOf("--mode");
  const [, typed] = flag < 0 ? [] : targets.splice(flag, 2);
  const mode = CHECK_MODES.find((each) => each === typed);
  if (flag >= 0 && !mode) throw new Error(`--mode takes ${CHECK_MODES.join(" or ")}.`);
  if (targets.length === 0 || targets.some((target) => target.startsWith("--"))) {
    throw new Error("Give names or paths, and at most one --mode, as in /workflows check review --mode compatibility.");
  }
  const project = findProject(ctx.cwd);
  const reports = await Promise.all(targets.map((target) => checkTarget(project, target, mode)));
  const failed = reports.some(({ errorCount }) => errorCount > 0);
  const text = reports.map((report) => diagnosticsText(report, MAX_PRINTED)).join("\n");
  await receipts.tell(text, failed ? "warning" : "info");
  return failed ? EXIT.failed : 0;
}
