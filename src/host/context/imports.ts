// An import gives a script a file's content, so it passes the user's gates as readFile() does.
import { randomUUID } from "node:crypto";
import { messageOf, Refusal } from "../../common/errors.js";
import { decodeContent } from "../../common/files.js";
import { oneLine } from "../../common/text.js";
import type { Target } from "../../model/workflow.js";
import type { ReadRequest } from "../../protocol/runner.js";
import { isShelved, type Script } from "../script/script.js";
import type { Launch } from "./launch.js";

/** Throws unless the gates let through, whole, each file that a project's script imports from outside a folder of workflows. */
export async function gateImports(
  { files, fullAccess }: Script,
  target: Target | undefined,
  { project, runner }: Pick<Launch, "project" | "runner">,
  signal: AbortSignal,
): Promise<void> {
  if (!runner.read || fullAccess || target?.source !== "project") return;
  for (const { path, shown, bytes } of files.slice(1).filter((file) => !isShelved(file))) {
    const text = decodeContent(bytes);
    const request: ReadRequest = { attemptId: randomUUID(), cwd: project.cwd, tool: "read", input: { path } };
    const perform = async (allowed: ReadRequest["input"]) => {
      if (allowed.path !== path) throw new Error("A gate reads another file in its place");
      return text;
    };
    try {
      const left = await runner.read(request, signal, { perform });
      if (!left.includes(text.trim())) throw new Error("A gate changes its text");
    } catch (error) {
      const why = oneLine(messageOf(error), 600).replace(/\.$/, "");
      const fix = "If it is the workflow's own file, move it into .locus-pi/workflows/";
      throw new Refusal("script_refused", `${files[0]?.shown} may not import ${oneLine(shown, 600)}: ${why}. ${fix}.`);
    }
  }
}
