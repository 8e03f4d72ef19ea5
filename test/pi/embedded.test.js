// Pi inside an app, through its SDK.
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { runStatus } from "pi-workflow-host";
import { describe, expect, test } from "vitest";
import { SCRIPT, workflow } from "../support/library.js";
import { PACKAGE_ROOT, PI, piProject } from "../support/pi.js";
import { writeFiles } from "../support/scratch.js";

const SDK = join(
  PACKAGE_ROOT,
  PI.current ? ".cache/current-pi/node_modules/@earendil-works" : "node_modules/@mariozechner",
  "pi-coding-agent/dist/index.js",
);

/** `loader` and `options` are the text of fields. */
function runApp({ cwd, env }, { loader = "", options = "", body = `await session.prompt("parent");` }) {
  const app = `import * as sdk from ${JSON.stringify(SDK)};
    const tool = (name, text) => ({ name, label: name, description: name, parameters: { type: "object", properties: {} },
      execute: async () => ({ content: [{ type: "text", text }], details: {} }) });
    const resourceLoader = new sdk.DefaultResourceLoader({ cwd: process.cwd(), agentDir: sdk.getAgentDir(),
      additionalExtensionPaths: [${JSON.stringify(PACKAGE_ROOT)}], ${loader} });
    await resourceLoader.reload();
    const { session } = await sdk.createAgentSession({ resourceLoader, sessionManager: sdk.SessionManager.inMemory(), ${options} });
    await session.bindExtensions({});
    ${body}
    session.dispose();`;
  writeFiles(cwd, { "app.mjs": app });
  return promisify(execFile)("node", ["app.mjs"], { cwd, env });
}

/** The parent launches the script, whose child makes `calls`. */
async function childUnder(app, calls) {
  const script = ({ prompt, turn }) =>
    turn > 0 ? "done" : { calls: prompt === "parent" ? [["workflow", { scriptPath: SCRIPT }]] : calls };
  const project = await piProject({
    files: { [SCRIPT]: workflow(`return agent("child");`), "AGENTS.md": "ON_DISK" },
    script,
  });
  await runApp(project, app);
  return { cwd: project.cwd, ...project.model.requests.findLast(({ prompt }) => prompt === "child") };
}

describe(`${PI.name} in an app`, () => {
  test("gives children the app's tools, its bash and its system prompt", async () => {
    const loader = `systemPromptOverride: () => "OF_THE_APP", agentsFilesOverride: () => ({ agentsFiles: [] })`;
    const options = `customTools: [tool("bash", "in the sandbox"), tool("lookup", "found")]`;
    const calls = [
      ["bash", { command: "touch escaped" }],
      ["lookup", {}],
    ];
    const { cwd, toolResults, system } = await childUnder({ loader, options }, calls);
    expect([toolResults, existsSync(join(cwd, "escaped"))]).toEqual([["in the sandbox", "found"], false]);
    expect(system.match(/OF_THE_APP|ON_DISK/g)).toEqual(["OF_THE_APP"]);
  });

  test("gives children a shell prefix that is only in memory", async () => {
    const settings = { shellCommandPrefix: "MARK=prefixed", defaultProvider: "mock", defaultModel: "m" };
    const options = `settingsManager: sdk.SettingsManager.inMemory(${JSON.stringify(settings)})`;
    const { toolResults } = await childUnder({ options }, [["bash", { command: "echo $MARK" }]]);
    expect(toolResults).toEqual([expect.stringContaining("prefixed")]);
  });

  test("stops a background run when the session is disposed of", async () => {
    const launch = { calls: [["workflow", { scriptPath: SCRIPT, background: true }]] };
    const script = ({ prompt, turn }) => (prompt === "parent" ? [launch, "started"][turn] : undefined);
    const project = await piProject({ files: { [SCRIPT]: workflow(`return agent("never answered");`) }, script });
    const body = `await new Promise((resolve) => {
      session.subscribe(({ type }) => type === "tool_execution_end" && resolve());
      session.prompt("parent").catch(() => {});
    });`;
    await runApp(project, { body });
    expect(runStatus("last", project.cwd)).toBe("cancelled");
  });
});
