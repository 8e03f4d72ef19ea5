import { describe, expect, test } from "vitest";
import { journalOf, SCRIPT, storedResult, workflow } from "../support/library.js";
import { PI, piProject } from "../support/pi.js";
import { writeFiles } from "../support/scratch.js";
import { until } from "../support/until.js";
import { each, persona } from "./model-cases.js";

describe(PI.name, () => {
  test("children use the model selected now, roles, thinking levels and other extensions' providers", async () => {
    const cases = [
      [{}, "deep medium", "mock/deep"],
      [{ model: "mock/m" }, "m -", "mock/m"],
      [{ model: "mock/deep:high" }, "deep high", "mock/deep"],
      [{ modelRole: "smol" }, "deep low", "mock/deep"],
      [{ modelRole: "plan" }, "deep medium", "mock/deep"],
      [{ model: "added/extra" }, "extra -", "added/extra"],
      [{ agent: "poet" }, "m - poet", "mock/m"],
      [{ model: "mock/absent" }, expect.stringMatching(/^unclassified: Pi has no model/), undefined],
    ];
    const project = await piProject({
      files: { [SCRIPT]: workflow(each(cases)), ".agents/agents/poet.md": persona("poet", "model: mock/m") },
      home: { "elsewhere/model-roles/config.json": { version: 1, roles: { smol: "mock/deep:low" } } },
      models: [{ id: "m" }, { id: "deep", reasoning: true }],
      script: ({ model, body, system }) =>
        `${model} ${body.reasoning_effort ?? "-"}${system.includes("You are poet.") ? " poet" : ""}`,
    });
    project.env.PI_MODEL_ROLES_HOME = `${project.home}/elsewhere`;
    const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
    const extra = { id: "extra", name: "extra", reasoning: false, input: ["text"], contextWindow: 1e5, maxTokens: 1e3 };
    const provider = {
      baseUrl: project.model.url,
      apiKey: "k",
      api: "openai-completions",
      models: [{ ...extra, cost }],
    };
    writeFiles(project.cwd, {
      "added.ts": `export default (pi) => pi.registerProvider("added", ${JSON.stringify(provider)});`,
    });
    const rpc = project.rpc(["-e", "./added.ts"]);
    for (const command of [
      { type: "set_model", provider: "mock", modelId: "deep" },
      { type: "set_thinking_level", level: "medium" },
    ]) {
      rpc.send(command);
      await until(() => rpc.events.some((event) => event.command === command.type));
    }
    rpc.prompt(`/workflows run ${SCRIPT}`);
    const end = await until(() => rpc.receipts.find(({ eventKind }) => eventKind === "workflow_end"));
    rpc.child.stdin.end();
    await rpc;
    expect(storedResult(end).result).toEqual(cases.map(([, answer]) => answer));
    const ends = journalOf(end, "agent_end").sort((a, b) => a.label - b.label);
    expect(ends.map((line) => line.executedModel)).toEqual(cases.map(([, , model]) => model));
    expect(ends[2].thinking).toBe("high");
  });

  test.runIf(PI.current)("a virtual model keeps --max-cost, unless it could route to one with no price", async () => {
    const router = `export default (pi) => pi.registerVirtualModel({ provider: "router", id: "auto", name: "Auto",
      route: (_, ctx) => ({ model: ctx.modelRegistry.find("mock", "m"), thinkingLevel: "off" }) });`;
    const priced = { id: "m", cost: { input: 1e5, output: 0, cacheRead: 0, cacheWrite: 0 } };
    const run = async (...models) => {
      const source = workflow(`for (const prompt of "abcd") await agent(prompt);`);
      const project = await piProject({ files: { [SCRIPT]: source, "router.ts": router }, models });
      const args = ["-e", "./router.ts", "--model", "router/auto"];
      const done = await project.headless(`/workflows run ${SCRIPT} --max-cost 1.5`, args);
      return { ...done, asked: project.model.requests.map(({ prompt }) => prompt) };
    };
    const kept = await run(priced);
    expect([kept.asked, storedResult(kept.end).totals.usage.costTotal]).toEqual([["a", "b"], 2]);
    const refused = await run(priced, { id: "free" });
    expect([refused.asked, refused.receipts[0].content]).toEqual([[], expect.stringContaining("no price")]);
  });
});
