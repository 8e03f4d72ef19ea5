// Errors in words that the host does not know: what happens across calls must tell a spent provider from bad requests.
import { describe, expect, test } from "vitest";
import { shared } from "../support/enclosure.js";
import { journalOf, storedResult, workflow } from "../support/library.js";
import { isPlainRequest } from "../support/model-server.js";
import { PI, until } from "../support/pi.js";
import { providerProject, receiptsOf } from "../support/providers.js";

const settings = { limits: { backoffMs: 1, retries: 2 } };
let serial = 0;
/** Its id is in binary, since Pi 0.73 retries any error that has 429 or 500 somewhere in it. */
const no = (status = 400) => ({ status, body: { error: { message: `Nope (req_${(++serial).toString(2)}).` } } });
const numbered = (prefix, length) => Array.from({ length }, (_, n) => `${prefix}${n}`);

/** The input is a list of calls, each a prompt or `prompt@model`. */
const CALL = `const calls = input.split(" ").map((call) => call.split("@")).map(([prompt, model]) =>
  () => agent(prompt, { model }).catch(() => "caught"));`;
const files = {
  "fan.mjs": workflow(`${CALL} return parallel(calls);`),
  "line.mjs": workflow(`${CALL} const got = []; for (const call of calls) got.push(await call()); return got;`),
  "claude.js": `export const meta = { name: "claude", description: "Gets null." };
    return parallel(Array.from({ length: 12 }, (_, n) => () => agent("c" + n, { model: "oai/spent" })));`,
};

async function play(script, commands, options) {
  const project = await providerProject({ files, settings, models: ["spent"], script, ...options });
  const done = await project.headless(
    commands.map((command) => `/workflows ${command}`),
    options?.args,
  );
  return { project, runs: receiptsOf(done, "end").map((end) => ({ ...storedResult(end), ...end })) };
}

describe(PI.name, () => {
  describe("a model that refuses everything", () => {
    shared(async () => {
      let refilled = false;
      const script = ({ model, prompt, tools }) => {
        refilled ||= prompt === "refill";
        if (model === "b" && tools.length > 0) return no();
        return model === "spent" && !refilled ? no() : `re: ${prompt}`;
      };
      const on = (model, prompts) => prompts.map((prompt) => `${prompt}@${model}`);
      const mixed = numbered("x", 20).flatMap((prompt) => [`${prompt}@oai/a`, `${prompt}@oai/spent`]);
      const { project, runs } = await play(script, [
        `run fan.mjs ${on("oai/spent", numbered("f", 40)).join(" ")}`,
        `run fan.mjs ${on("ant/spent", Array(20).fill("same")).join(" ")}`,
        `run fan.mjs ${mixed.join(" ")}`,
        `run fan.mjs ${on("res/b", numbered("t", 20)).join(" ")}`,
        "run claude.js",
        `run line.mjs first ${on("gem/spent", numbered("l", 6)).join(" ")}`,
        "resume last --keep-failures",
      ]);
      refilled = true;
      const { end } = await project.headless("/workflows resume last --keep-failures");
      const [fan, same, sibling, tools, , line, again] = runs;
      return { runs, fan, same, sibling, tools, line, again, end };
    });

    test("stops the run, and none of its calls is lost", ({ runs }) => {
      for (const run of runs) {
        expect(run, run.content).toMatchObject({ exitCode: 75, stoppedBy: "providerLimit", totals: { lost: 0 } });
        expect(run.content).not.toContain("lost");
      }
    });

    test("is named in the error", ({ fan, tools }) => {
      expect(fan.error).toMatch(/the provider oai refuses every request for oai\/spent \(.*Nope/);
      expect(tools.error).toContain("res/b");
    });

    test("gets only a few calls", ({ fan, same, tools }) => {
      for (const { totals } of [fan, same, tools]) expect(totals.fresh).toBeLessThanOrEqual(6);
    });

    test("stops a run in which another model of its provider answers", ({ sibling }) => {
      expect(sibling.totals.completed).toBeGreaterThan(0);
      expect(sibling.totals.fresh).toBeLessThan(20);
    });

    test("has its calls run again by a resume that keeps failures", ({ line, again, end }) => {
      expect(line.totals).toMatchObject({ completed: 1, fresh: 4 });
      expect(again.replay).toMatchObject({ replayedCalls: 1, rerunReasons: { "its provider had given out": 3 } });

      expect(storedResult(end).result).toEqual(["first", ...numbered("l", 6)].map((prompt) => `re: ${prompt}`));
    });
  });

  test("bad requests never stop a run, however many come in a row", async () => {
    const script = (request) => {
      const { prompt, tools } = request;
      if (tools.includes("workflow_return")) return no();
      if (JSON.stringify(request.body).includes("HUGE"))
        return { status: 400, body: { error: { message: "Exceeds the context window" } } };
      return prompt.startsWith("bad") ? no(Number(prompt.slice(3, 6))) : "ok";
    };
    const { project, runs } = await play(
      script,
      [
        `run fan.mjs ${[...numbered("bad400-", 30), ...numbered("good", 3)].join(" ")}`,
        "resume last",
        `run line.mjs ${Array(5).fill("bad422").join(" ")} good`,
        `run fan.mjs ${[403, 404, 429, 500].flatMap((status) => numbered(`bad${status}-`, 4)).join(" ")} good`,
        `run line.mjs ${numbered("HUGE", 6).join(" ")} good`,
        "run schema.mjs",
      ],
      {
        files: {
          ...files,
          "schema.mjs": workflow(
            'for (const n of "123456") await agent(n, { choice: ["a", "b"] }).catch(() => {}); return 1;',
          ),
        },
      },
    );
    expect(runs.map(({ exitCode, totals }) => [exitCode, totals.lost, totals.completed])).toEqual([
      [4, 30, 3],
      [4, 30, 3],
      [4, 5, 1],
      [4, 16, 1],
      [4, 6, 1],
      [4, 6, 0],
    ]);
    const plain = project.requests.filter(isPlainRequest);
    // Of the five that were sent alike, the third was followed by a plain request, which is paid for.
    expect(runs[2].totals.usage.totalTokens).toBe(2 * 15);
    expect(plain.length).toBeLessThan(40);
    expect(JSON.stringify(plain.map(({ body }) => body))).not.toMatch(/bad\d|workflow_return/);
  });

  test("a run that may wait for the provider loses no call, even its only one", async () => {
    let left = 0;
    const script = ({ prompt }) => {
      if (prompt.startsWith("spend")) left = Number(prompt.slice(5)) + 1;
      if (prompt === "bad") return no();
      return left-- > 0 && !prompt.startsWith("spend") ? no() : "ok";
    };
    const { runs } = await play(script, [
      "run line.mjs --wait-for-quota 1h spend4 only",
      "run line.mjs --wait-for-quota 1h spend5 only",
      "run line.mjs --wait-for-quota 1h bad good",
      "run line.mjs --wait-for-quota 50ms spend9999 never",
    ]);
    expect(runs.map(({ exitCode, result }) => [exitCode, exitCode === 75 || result])).toEqual([
      [0, ["ok", "ok"]],
      [0, ["ok", "ok"]],
      [4, ["caught", "ok"]],
      [75, true],
    ]);
  });

  test("an interactive run asks before any call has failed", async () => {
    let spent = true;
    const script = ({ prompt }) => (spent || prompt === "bad" ? no() : "ok");
    const project = await providerProject({ files, settings, script });
    const rpc = project.rpc();
    const dialogs = () => rpc.events.filter(({ method }) => method === "select");
    const answer = async (n, option, meanwhile) => {
      const { id, title, options } = await until(() => dialogs()[n]);
      expect(title).toContain("refuses every request for mock/m");
      meanwhile?.();
      rpc.send({ type: "extension_ui_response", id, value: options[option] });
      return storedResult(await until(() => receiptsOf(rpc, "end")[n]));
    };
    rpc.prompt("/workflows run fan.mjs a b c d e f");
    expect(await answer(0, 1)).toMatchObject({ stoppedBy: "providerLimit", totals: { lost: 0, cancelled: 6 } });
    rpc.prompt("/workflows run fan.mjs a b c d e bad");
    const goneOn = await answer(1, 0, () => {
      spent = false;
    });
    expect(goneOn.result).toEqual([...Array(5).fill("ok"), "caught"]);
    expect(dialogs()).toHaveLength(2);
    rpc.child.stdin.end();
    await rpc;
  });

  test("a login that cannot be refreshed is tried again if that may be the network, and else stops the run", async () => {
    const login = `const faults = { blip: ["fetch failed", "fetch failed"], revoked: Array(99).fill("The grant is gone.") };
      const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
      export default (pi) => {
        const { baseUrl } = JSON.parse(require("node:fs").readFileSync(process.env.HOME + "/.pi/agent/models.json")).providers.oai;
        for (const name of Object.keys(faults)) pi.registerProvider(name, {
          baseUrl, api: "openai-completions",
          models: [{ id: "m", name: "m", input: ["text"], contextWindow: 1e5, maxTokens: 100, cost }],
          oauth: { name, login() {}, getApiKey: ({ access }) => access, async refreshToken(old) {
            if (faults[name].length > 0) throw new Error(faults[name].pop());
            return { ...old, expires: Date.now() + 1e7 };
          } },
        });
      };`;
    const expired = { type: "oauth", access: "mock", refresh: "mock", expires: 1 };
    const { runs } = await play(() => "ok", ["run line.mjs a@blip/m", "run fan.mjs a@revoked/m b@revoked/m"], {
      files: { ...files, "login.ts": login },
      home: { ".pi/agent/auth.json": { blip: expired, revoked: expired } },
      args: ["-e", "./login.ts"],
    });
    const [blip, revoked] = runs;
    expect(blip).toMatchObject({ exitCode: 0, result: ["ok"] });
    expect(journalOf(blip, "agent_retry").length).toBeGreaterThan(0);
    expect(revoked).toMatchObject({ exitCode: 1, error: expect.stringContaining("Log in again"), totals: { lost: 0 } });
  });
});
