// Many children in one Pi process, each making the tool calls of its own case.
import { expect } from "vitest";
import { SCRIPT, storedResult, workflow } from "./library.js";
import { piProject } from "./pi.js";

export const bash = (command) => ["bash", { command }];

/**
 * `cases` maps a prompt to `{ options, calls }`. Each child makes its calls, one a turn, and answers with their results.
 * The script returns those results, or the failure, by prompt. Other settings are `piProject`'s.
 */
export async function toolProject(cases, { files, ...settings } = {}) {
  const calls = Object.entries(cases).map(([prompt, { options }]) => [prompt, options ?? {}]);
  const body = `return Object.fromEntries(await parallel(${JSON.stringify(calls)}.map(([prompt, options]) => async () =>
    [prompt, await agent(prompt, options).then(JSON.parse, (error) => error.result.failureCause + ": " + error.message)])));`;
  const script = ({ prompt, turn, toolResults }) => {
    const next = cases[prompt].calls?.[turn];
    return next ? { calls: [next] } : JSON.stringify(toolResults);
  };
  const project = await piProject({ files: { [SCRIPT]: workflow(body), ...files }, script, ...settings });
  const request = (prompt) => project.model.requests.find((each) => each.prompt === prompt);
  return {
    ...project,
    request,
    toolsOf: (prompt) => request(prompt).tools.toSorted(),
    async run(args) {
      const { end, stderr } = await project.headless(`/workflows run ${SCRIPT}`, args);
      expect(end?.runDir, end?.content ?? stderr).toBeDefined();
      return { ...storedResult(end), runDir: end.runDir };
    },
  };
}
