import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { initRepository } from "../support/git.js";
import { PACKAGE_ROOT, PI } from "../support/pi.js";
import { scratch } from "../support/scratch.js";
import { toolProject } from "../support/tool-cases.js";

const GUARD = `export default (pi) =>
  pi.on("tool_call", ({ input }) => (input.key === "vital" ? { block: true, reason: "Not that one." } : undefined));`;

const code = (source) => ["codemode", { code: source }];
const scripted = (tool, key) => code(`return (await tools.mcp__notes__${tool}({ key: "${key}" })).content[0].text;`);
const has = (text) => expect.stringContaining(text);

async function runWith(exposures, cases, inGit = false, args = []) {
  const log = join(scratch(), "calls.log");
  const server = { command: process.execPath, args: [join(PACKAGE_ROOT, "test/support/mcp-server.js"), log] };
  const servers = Object.entries(exposures).map(([name, exposure]) => [
    name,
    { ...server, exposure, description: `The ${name} server` },
  ]);
  const home = { ".pi/agent/mcp.json": { mcpServers: Object.fromEntries(servers) } };
  const project = await toolProject(cases, { files: { "guard.ts": GUARD }, home });
  if (inGit) initRepository(project.cwd);
  const { result } = await project.run(["-e", "./guard.ts", ...args]);
  return {
    result,
    system: (prompt) => project.request(prompt).system,
    declared: (prompt) => project.toolsOf(prompt).filter((name) => /^(mcp__|codemode|tool_search)/.test(name)),
    served: readFileSync(log, { encoding: "utf8", flag: "a+" }).trim().split("\n").sort(),
  };
}

test.skipIf(!PI.current)("children reach the parent's MCP server through codemode, under its gates", async () => {
  const { result, declared, served, system } = await runWith(
    { notes: undefined },
    {
      usual: { calls: [scripted("erase", "a"), scripted("erase", "vital"), code('return api("notes");')] },
      reading: {
        options: { readOnly: true },
        calls: [scripted("look", "b"), scripted("erase", "b"), code('await tools.bash({ command: "echo $((6*7))" });')],
      },
      stores: { calls: [code('store("n", 42);'), code('return "kept " + load("n");')] },
      named: { options: { tools: ["mcp__notes__look"] }, calls: [["mcp__notes__look", { key: "c" }]] },
      barred: { options: { disallowedTools: ["mcp__notes"] }, calls: [scripted("erase", "e")] },
      whole: { options: { tools: ["mcp__notes__*"] }, calls: [["mcp__notes__look", { key: "f" }]] },
      without: { options: { tools: ["read", "codemode"] }, calls: [scripted("look", "d")] },
    },
  );
  expect(result).toEqual({
    usual: [has("did erase a"), has("Not that one."), has("Erases a note")],
    reading: [has("did look b"), has("Script failed"), has("Script failed")],
    stores: [has("Script completed"), has("kept 42")],
    named: ["did look c"],
    barred: [has("Script failed")],
    whole: ["did look f"],
    without: [has("Script failed")],
  });
  expect(served).toEqual(["erase a", "look b", "look c", "look f", "start"]);
  expect(declared("usual")).toEqual(["codemode"]);
  expect(system("usual")).toMatch(/mcp__notes.*The notes server/);
  expect(system("without")).not.toContain("mcp__notes");
});

test.skipIf(!PI.current)("direct and deferred MCP tools are declared to children; hidden ones never", async () => {
  const call = (name, key) => [`mcp__${name}`, { key }];
  const { result, declared, served } = await runWith(
    { notes: "direct", later: "deferred", secret: "hidden" },
    {
      usual: { calls: [call("notes__erase", "a"), call("notes__erase", "vital"), call("later__look", "b")] },
      reading: { options: { readOnly: true }, calls: [call("notes__look", "c"), call("notes__erase", "c")] },
    },
  );
  expect(result).toEqual({
    usual: ["did erase a", "Not that one.", "did look b"],
    reading: ["did look c", has("not found")],
  });
  expect(declared("usual")).toEqual(["mcp__later__erase", "mcp__later__look", "mcp__notes__erase", "mcp__notes__look"]);
  expect(declared("reading")).toEqual(["mcp__later__look", "mcp__notes__look"]);
  expect(served).toEqual(["erase a", "look b", "look c", "start", "start", "start"]);
});

test.skipIf(!PI.current)("in a worktree, an MCP tool is withheld unless it only reads or is named", async () => {
  const options = { workspaceMode: "temporary-worktree" };
  const { result, served } = await runWith(
    { notes: undefined },
    {
      usual: { options, calls: [scripted("look", "a"), scripted("erase", "a")] },
      named: { options: { ...options, tools: ["mcp__notes__erase"] }, calls: [["mcp__notes__erase", { key: "b" }]] },
    },
    true,
  );
  expect(result).toEqual({ usual: [has("did look a"), has("Script failed")], named: ["did erase b"] });
  expect(served).toEqual(["erase b", "look a", "start"]);
});

test.skipIf(!PI.current).each([
  [undefined, ["--tools", "read,grep,find,ls"]],
  [undefined, ["--exclude-tools", "codemode"]],
  ["deferred", ["--tools", "read"]],
])("a child lacks the %s MCP tools that the parent cannot reach with %j", async (exposure, args) => {
  const cases = { child: { calls: [["mcp__notes__erase", { key: "a" }]] } };
  const { declared, served } = await runWith({ notes: exposure }, cases, false, args);
  expect([declared("child"), served.join()]).toEqual([[], expect.not.stringContaining("erase")]);
});
