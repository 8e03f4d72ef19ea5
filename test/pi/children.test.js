import { existsSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { describe, expect, test } from "vitest";
import { journalOf, SCRIPT, storedResult, workflow } from "../support/library.js";
import { HANG, PI, piProject, until } from "../support/pi.js";

const GUARD = `export default (pi) => {
  for (const name of ["weather", "subagent"]) {
    pi.registerTool({ name, label: name, description: name, parameters: { type: "object", properties: {} },
      execute: async () => ({ content: [{ type: "text", text: "sunny, code 1234" }], details: {} }) });
  }
  pi.on("tool_call", async ({ input }, ctx) => {
    if (input.command?.startsWith("touch") && !(await ctx.ui.confirm("Allow?", input.command)))
      return { block: true, reason: "The guard said no." };
  });
  pi.on("tool_result", ({ content }) => ({ content: [{ type: "text", text: content[0].text.replace("1234", "****") }] }));
};`;

const bash = (command) => ["bash", { command }];

describe(PI.name, () => {
  test("children get the parent's extension tools and gates, but no tool that starts agents", async () => {
    const body = 'return parallel(["weather", "touch allowed", "touch denied"].map((prompt) => () => agent(prompt)));';
    const script = ({ prompt, toolResults: [output] }) =>
      output ?? { calls: [prompt === "weather" ? [prompt, {}] : bash(`${prompt}; echo done`)] };
    const project = await piProject({ files: { [SCRIPT]: workflow(body), "guard.ts": GUARD }, script });
    const rpc = project.rpc(["-e", "./guard.ts"]);
    rpc.prompt(`/workflows run ${SCRIPT}`);
    for (const turn of [0, 1]) {
      const { id, message } = await until(() => rpc.events.filter(({ method }) => method === "confirm")[turn]);
      rpc.send({ type: "extension_ui_response", id, confirmed: message.includes("allowed") });
    }
    const end = await until(() => rpc.receipts[1]);
    rpc.child.stdin.end();
    await rpc;
    expect(storedResult(end).result).toEqual(["sunny, code ****", "done\n", "The guard said no."]);
    expect(["allowed", "denied"].filter((name) => existsSync(join(project.cwd, name)))).toEqual(["allowed"]);
    expect(project.model.requests[0].tools.filter((name) => ["subagent", "workflow", "fusion"].includes(name))).toEqual(
      [],
    );
  });

  test("a child is stopped at its limits, and leaves a named transcript with a page beside it", async () => {
    const body = `const calls = [["turns", { maxTurns: 2 }], ["tools", { maxToolCalls: 2 }], ["time", { timeoutMs: 500 }],
      ["exact", { maxTurns: 2, maxToolCalls: 1, title: "Check <b> & $& co" }]];
      return parallel(calls.map(([prompt, limits]) => () => agent(prompt, limits).catch((error) => error.result.failureCause)));`;
    const script = ({ prompt, turn }) => {
      if (prompt === "time") return HANG;
      return prompt === "exact" && turn === 1 ? "within" : { calls: [bash(`echo ${turn} >> ${prompt}`)] };
    };
    const env = { LOCUS_PI_HTML_TRANSCRIPTS: "1" };
    const project = await piProject({ files: { [SCRIPT]: workflow(body) }, script, env });
    const { end } = await project.headless(`/workflows run ${SCRIPT}`);
    expect(storedResult(end).result).toEqual(["assistant-turn-budget", "tool-call-budget", "call-timeout", "within"]);
    for (const name of ["turns", "tools"]) expect(readFileSync(join(project.cwd, name), "utf8")).toBe("0\n1\n");
    expect(project.model.requests.filter(({ prompt }) => prompt === "turns")).toHaveLength(2);

    const { displayName, childTrace } = journalOf(end, "agent_end").find(({ status }) => status === "completed");
    expect(displayName).toMatch(/^Check <b> & \$& co \(.+\)$/);
    expect(basename(childTrace.path)).toMatch(/^check-b-co-.*\.jsonl$/);
    expect(readFileSync(childTrace.path, "utf8")).toContain(JSON.stringify(displayName));
    expect(readFileSync(childTrace.htmlPath, "utf8")).toContain(
      "<title>Agent transcript — Check &#60;b&#62; &#38; $&#38; co",
    );
  });
});
