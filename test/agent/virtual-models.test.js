// Pi 1.x's virtual models: an extension routes each request to a real model.
import { describe, expect, test } from "vitest";
import { journalOf, SCRIPT, storedResult, workflow } from "../support/library.js";
import { PI, piProject } from "../support/pi.js";
import { writeFiles } from "../support/scratch.js";

/** A turn has ten tokens of input. */
const costing = (dollars) => ({ input: dollars * 1e5, output: 0, cacheRead: 0, cacheWrite: 0 });
const FOUR_CALLS = `for (const prompt of "abcd") await agent(prompt);`;

/** `route` is an expression of the router's `request`. */
async function routed({ route, body = `return agent("a");`, under = "router", home, ...rest }) {
  const router = `export default (pi) => pi.registerVirtualModel({ provider: "${under}", id: "auto", name: "Auto",
    route(request, ctx) {
      const to = (id, thinkingLevel = "off", provider = "mock") => ({ model: ctx.modelRegistry.find(provider, id), thinkingLevel });
      return ${route};
    } });`;
  const project = await piProject({
    ...rest,
    home: { ".locus-pi/settings.json": { limits: { backoffMs: 1, retries: 2 } }, ...home },
    files: { [SCRIPT]: workflow(body), "router.ts": router },
  });
  const run = async (flags = "") => {
    const args = ["-e", "./router.ts", "--model", `${under}/auto`];
    const { end } = await project.headless(`/workflows run ${SCRIPT} ${flags}`, args);
    return { ...end, ...storedResult(end), asked: project.model.requests.map(({ model }) => model) };
  };
  return { ...project, run };
}

describe.runIf(PI.current)("under a virtual model", () => {
  const models = [{ id: "m", cost: costing(1), reasoning: true }, { id: "big", cost: costing(10) }, { id: "free" }];

  test("--max-cost is kept by the real models' prices", async () => {
    const run = await (await routed({ route: `to("m")`, body: FOUR_CALLS, models })).run("--max-cost 1.5");
    expect(run).toMatchObject({ asked: ["m", "m"], stoppedBy: "costUsd", totals: { usage: { costTotal: 2 } } });
  });

  test("--max-cost stops the run at a real model with no price, and names it", async () => {
    const run = await (await routed({ route: `to("free")`, body: FOUR_CALLS, models })).run("--max-cost 5");
    expect(run).toMatchObject({ asked: ["free"], error: expect.stringContaining("no price for mock/free") });
  });

  test.each([
    ["anthropic", `to("big")`, 3],
    ["router", `to("claude-haiku-4-5", "off", "anthropic")`, 4],
  ])("the ceiling counts what is billed, though the router is listed under %s", async (under, route, requests) => {
    const login = { type: "oauth", access: "mock", refresh: "mock", expires: Date.now() + 86_400_000 };
    const home = { ".pi/agent/auth.json": { anthropic: login } };
    const project = await routed({ route, under, body: FOUR_CALLS, home });
    const { url, origin } = project.model;
    const providers = {
      mock: { baseUrl: url, api: "openai-completions", apiKey: "mock", models },
      anthropic: { baseUrl: origin, modelOverrides: { "claude-haiku-4-5": { cost: costing(10) } } },
    };
    writeFiles(project.home, { ".pi/agent/models.json": { providers } });
    const { asked, totals } = await project.run();
    expect([asked.length, totals.usage.costTotal]).toEqual([requests, requests * 10]);
  });

  test("a failed request is routed again, with the router's state", async () => {
    const route = `request.reason === "retry" ? { ...to("big"), state: request.state + " " + request.failed.model.id }
      : { ...to(request.state === "began m" ? "free" : "m"), state: request.state ?? "began" }`;
    const replies = { m: { status: 503 }, big: { calls: [["read", { path: SCRIPT }]] }, free: "done" };
    const run = await (await routed({ route, models, script: ({ model }) => replies[model] })).run();
    expect(run).toMatchObject({ result: "done", asked: ["m", "big", "free"] });
  });

  test("a key that is refused is blamed on the real provider", async () => {
    const script = () => ({ status: 401, body: { error: { message: "Incorrect API key provided" } } });
    const run = await (await routed({ route: `to("m")`, script })).run();
    expect(run.error).toContain("the provider mock refuses your key");
  });

  test("evidence and cost name the real models, and the level that was used", async () => {
    const route = `request.reason === "user" ? to("big") : to("m", "high")`;
    const script = ({ turn }) => (turn === 0 ? { calls: [["read", { path: SCRIPT }]] } : "done");
    const project = await routed({ route, models, script });
    expect(journalOf(await project.run(), "agent_end")).toMatchObject([{ executedModel: "mock/m", thinking: "high" }]);
    expect(JSON.parse((await project.cli(["cost", "--by", "model", "--json"])).stdout)).toMatchObject({
      rows: [
        { name: "mock/big", calls: 1, costUsd: 10 },
        { name: "mock/m", calls: 1, costUsd: 1 },
      ],
      total: { calls: 1, costUsd: 11 },
    });
  });
});
