// Siblings share a provider's cache, and a run says what came from it.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { shared } from "../support/enclosure.js";
import { storedResult, workflow } from "../support/library.js";
import { PI, piProject, until } from "../support/pi.js";
import { providerProject } from "../support/providers.js";

const BODY = `for (const model of ["res/m", "azure/m", "codex/m"])
    for (const n of [1, 2]) await agent(model, { model, label: model + n });
  const ask = (prompt, options) => agent(prompt, { model: "res/a", label: prompt, ...options });
  await parallel([1, 2, 3, 4, 5, 6].map((n) => () => ask("wide " + n)));
  await ask("other tools", { readOnly: true });
  await ask("study", { session: "study" });
  await parallel([1, 2].map((n) => () => ask("fork " + n, { fork: "study" })));
  return ask("more", { session: "study" });`;

const keysOf = (requests) => [...new Set(requests.map(({ body }) => body.prompt_cache_key))];

describe(PI.name, () => {
  describe("cache keys", () => {
    shared(async () => {
      const asked = (start) => project.requests.filter(({ prompt }) => prompt?.startsWith(start));
      const script = async ({ prompt, turn }) => {
        // Over its WebSocket, Codex's client sends only what is new.
        if (!prompt) return "ok";
        if (prompt.startsWith("wide")) await until(() => asked("wide").length >= 2);
        return turn === 0 ? { calls: [["read", { path: "w.mjs" }]] } : "ok";
      };
      const env = PI.current ? {} : { NODE_OPTIONS: "--experimental-websocket" };
      const project = await providerProject({ files: { "w.mjs": workflow(BODY) }, script, env });
      const { end } = await project.headless("/workflows run w.mjs --concurrency 2");
      expect(end.workflowStatus).toBe("completed");
      return { asked };
    });

    test("a child leaves its key to the next of its kind", ({ asked }) => {
      const keys = ["res/m", "azure/m", "codex/m", "other tools"].flatMap((prompt) => keysOf(asked(prompt)));
      expect(keys).toEqual(Array(4).fill(expect.any(String)));
      expect(new Set([...keys, ...keysOf(asked("wide"))]).size).toBe(6);
      expect(new Set(asked("res/m").map(({ headers }) => headers["x-client-request-id"]))).toEqual(new Set([keys[0]]));
    });

    test("children that run at once have a key each, for all their turns", ({ asked }) => {
      expect(keysOf(asked("wide").slice(0, 2))).toHaveLength(2);
      for (let n = 1; n <= 6; n++) expect(keysOf(asked(`wide ${n}`))).toHaveLength(1);
    });

    test("a session and its forks keep the key that it was left", ({ asked }) => {
      expect(asked("study")).toHaveLength(5);
      expect(keysOf(asked("study"))).toEqual([expect.toBeOneOf(keysOf(asked("wide")))]);
    });

    test("each of Codex's conversations has its own WebSocket", ({ asked }) => {
      const requests = asked("codex/m");
      expect(new Set(requests.map(({ headers }) => headers["sec-websocket-key"])).size).toBe(2);
      expect(requests.filter(({ body }) => body.previous_response_id)).toEqual([]);
    });
  });

  test("a resumed child keeps the key that it was left", async () => {
    const files = { "w.mjs": workflow('await agent("first"); return agent("second");') };
    const script = ({ prompt, turn }) =>
      prompt === "second" && turn === 0 ? { calls: [["read", { path: "w.mjs" }]] } : "ok";
    const { headless, model } = await piProject({ files, script, models: [{ id: "m", api: "openai-responses" }] });
    const { receipts } = await headless([
      "/workflows run w.mjs --max-tokens 20",
      "/workflows resume last --max-tokens 99",
    ]);
    expect(receipts.map(({ content }) => content).join()).toContain("1 call continued");
    expect([model.requests.length, keysOf(model.requests)]).toEqual([3, [expect.any(String)]]);
  });

  test("cached tokens are in the summary, the result, status, cost and the report", async () => {
    const files = { "w.mjs": workflow('await agent("cold"); return agent("warm");') };
    const script = ({ prompt, turn }) => ({
      ...(prompt === "warm" && turn === 0 ? { calls: [["read", { path: "w.mjs" }]] } : { text: "ok" }),
      usage: {
        prompt_tokens: 990,
        completion_tokens: 10,
        prompt_tokens_details: { cached_tokens: prompt === "warm" ? 600 : 0 },
      },
    });
    const { headless, cli, cwd } = await piProject({ files, script });
    const { end } = await headless("/workflows run w.mjs");
    const [status, cost] = await Promise.all(
      [["status", "last"], ["cost"], ["report", "last", "--out", "r.html"]].map((args) => cli(args)),
    );
    for (const text of [end.content, status.stdout]) expect(text).toContain("3,000 tokens (1,200 cached)");
    expect(cost.stdout).toContain("3,000 (1,200 cached)");
    expect(readFileSync(join(cwd, "r.html"), "utf8")).toMatch(/Cached tokens\W+1,200/);
    expect(storedResult(end).totals.usage).toMatchObject({ totalTokens: 3000, cachedTokens: 1200 });
  });
});
