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

  test.runIf(PI.current)("a plan that has a key, as Pi's footer knows, does not reach the ceiling", async () => {
    const project = await piProject({
      files: { [SCRIPT]: workflow(`for (const each of "abcd") await agent(each); return 1;`) },
    });
    const models = [{ id: "m", cost: { input: 1e6, output: 0, cacheRead: 0, cacheWrite: 0 } }];
    const plan = { baseUrl: project.model.url, api: "openai-completions", apiKey: "mock", models };
    writeFiles(project.home, { ".pi/agent/models.json": { providers: { "kimi-coding": plan } } });
    const { end } = await project.headless(`/workflows run ${SCRIPT}`, ["--model", "kimi-coding/m"]);
    expect(storedResult(end)).toMatchObject({ ok: true, totals: { usage: { costTotal: 40 } } });
  });

  test("the level max is Pi's own, or else the highest that it has", async () => {
    const project = await piProject({
      files: { [SCRIPT]: workflow(each([[{ thinking: "max" }], [{ model: "mock/m:max" }]])) },
      models: [{ id: "m", reasoning: true, thinkingLevelMap: { xhigh: "xhigh", ...(PI.current && { max: "max" }) } }],
      script: ({ body }) => body.reasoning_effort,
    });
    const { end } = await project.headless(`/workflows run ${SCRIPT}`);
    expect(storedResult(end).result).toEqual(Array(2).fill(PI.current ? "max" : "xhigh"));
  });
});
