import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { OVERFLOW, playChildren } from "../support/children.js";
import { storedResult, workflow } from "../support/library.js";
import { PI, piProject } from "../support/pi.js";

const extension = (body) => `import { appendFileSync } from "node:fs";
  const mask = (value) => JSON.parse(JSON.stringify(value).replaceAll("hunter2", "[masked]"));
  export default (pi) => { ${body} };`;
const sent = (...requests) => JSON.stringify(requests.flat().map(({ body }) => body));
const READS = [{ calls: [["read", { path: "secret.txt" }]] }, "done"];
const files = (body) => ({ "secret.txt": "hunter2", "hooks.ts": extension(body) });
const args = ["-e", "hooks.ts", ...(PI.current ? ["--approve"] : [])];

const WHOLE_REQUEST = [
  ["context", "({ messages }) => ({ messages: mask(messages) })"],
  ["before_provider_request", "({ payload }) => mask(payload)"],
  ...(PI.current ? [["context_with_system", "({ messages }) => ({ messages: mask(messages) })"]] : []),
];

/** Answers its second request with the prompt, to which it adds a mark each time. */
const EDITING_PROVIDER = `import * as ai from "@mariozechner/pi-ai";
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  export default (pi) => pi.registerProvider("edits", {
    api: "edits", baseUrl: "edits:", apiKey: "mock",
    models: [{ id: "m", name: "m", input: ["text"], contextWindow: 1e5, maxTokens: 100, cost }],
    streamSimple({ api, provider, id }, { messages }) {
      const text = (messages.find(({ role }) => role === "user").content[0].text += "~");
      const stopReason = messages.some(({ role }) => role === "toolResult") ? "stop" : "toolUse";
      const content = stopReason === "stop" ? text.match(/~+/)[0] : ai.fauxToolCall("read", { path: "edits.ts" });
      const message = { ...ai.fauxAssistantMessage(content, { stopReason }), api, provider, model: id };
      const stream = ai.createAssistantMessageEventStream();
      setImmediate(() => stream.push({ type: "done", reason: stopReason, message }));
      return stream;
    },
  });`;

/** Registers the same stream with no provider to show for it. */
const AS_API = `const asApi = (pi) => (name, { streamSimple, ...config }) => {
  ai.registerApiProvider({ api: config.api, stream: streamSimple, streamSimple });
  pi.registerProvider(name, config);
};`;

describe(PI.name, () => {
  test.each([
    ["a provider", EDITING_PROVIDER],
    ["an API", EDITING_PROVIDER.replace("pi.registerProvider(", "asApi(pi)(") + AS_API],
  ])("%s of an extension's that edits a request in place leaves the child's conversation alone", async (_, source) => {
    const { answers } = await playChildren(
      { edited: { prompt: "go", turns: [], options: { model: "edits/m" } } },
      { files: { "edits.ts": source }, args: args.with(1, "edits.ts") },
    );
    expect(answers).toEqual({ edited: "~" });
  });

  test("a child's conversation is not copied for a provider that never sees it", async () => {
    const watcher = `const clone = structuredClone;
      globalThis.structuredClone = (value, options) => {
        if (Array.isArray(value) && JSON.stringify(value).includes("<<child>>")) appendFileSync("copied", "copy");
        return clone(value, options);
      };`;
    const copies = async (model) => {
      const { cwd } = await playChildren(
        { child: { turns: READS, options: { model } } },
        { files: { ...files(watcher), "edits.ts": EDITING_PROVIDER }, args: [...args, "-e", "edits.ts"] },
      );
      return readFileSync(join(cwd, "copied"), { encoding: "utf8", flag: "a+" });
    };
    expect([await copies("mock/m"), await copies("edits/m")]).toEqual(["", expect.stringContaining("copy")]);
  });

  test.each(WHOLE_REQUEST)(
    "what %s masks is in no request of a child, its summaries included",
    async (event, handler) => {
      const { requests, summaries, answers } = await playChildren(
        {
          plain: { prompt: "hunter2", turns: READS },
          bare: { prompt: "hunter2", turns: ["done"], options: { tools: [] } },
          long: { prompt: "hunter2", turns: [READS[0], READS[0], OVERFLOW, "done"] },
        },
        {
          files: {
            ...files(`pi.on("${event}", ${handler});`),
            ".pi/settings.json": { compaction: { keepRecentTokens: 1 } },
          },
          args,
        },
      );
      expect(answers).toEqual({ plain: "done", bare: "done", long: "done" });
      expect(sent(...Object.values(requests), summaries)).not.toContain("hunter2");
      expect([requests.plain[1].toolResults, sent(summaries)]).toEqual([
        ["[masked]"],
        expect.stringContaining("[masked]"),
      ]);
    },
  );

  test("hooks on the prompt, the system prompt and headers act in children; handlers of the session's life do not", async () => {
    const body = `pi.on("input", ({ text }) => text.includes("swallow") ? { action: "handled" } : { action: "transform", text: mask(text) });
      pi.on("before_agent_start", ({ systemPrompt }) => ({ systemPrompt: systemPrompt + "\\nHOUSE RULE" }));
      pi.on("before_provider_headers", ({ headers }) => { headers["x-team"] = "blue"; });
      pi.on("message_end", ({ message }) => message.role === "assistant" ? { message: mask(message) } : undefined);
      pi.on("context", () => { throw new Error("a broken hook"); });
      for (const name of ["agent_start", "agent_end", "turn_end"]) pi.on(name, () => appendFileSync("life.log", name));`;
    const { requests, answers, cwd, run } = await playChildren(
      { plain: { prompt: "hunter2", turns: ["It is hunter2."] }, swallow: { turns: ["never"] } },
      { files: files(body), args },
    );
    const [{ prompt, system, headers }] = requests.plain;
    expect([prompt, system]).toEqual([expect.stringContaining("[masked]"), expect.stringContaining("HOUSE RULE")]);
    expect(headers["x-team"]).toBe(PI.current ? "blue" : undefined);
    expect(answers).toEqual({
      plain: "It is [masked].",
      swallow: { cause: "prompt-not-dispatched", message: expect.stringContaining("input handler") },
    });
    expect(run.warnings).toEqual([expect.stringMatching(/context handler of .*hooks.ts.*a broken hook/)]);
    expect(existsSync(join(cwd, "life.log"))).toBe(false);
  });

  test("a tool-free panel passes the hooks, and a rehearsal does not wake them", async () => {
    const panel = workflow(`const members = [{ label: "a", model: "mock/a" }, { label: "b", model: "mock/b" }];
      return dsl.fusion("Is hunter2 safe?", { mode: "tool-free", members, judge: { model: "mock/m" } });`);
    const project = await piProject({
      files: {
        ...files(`pi.on("context", ({ messages }) => (appendFileSync("n", "."), { messages: mask(messages) }));`),
        "w.mjs": panel,
      },
      models: ["m", "a", "b"].map((id) => ({ id })),
    });
    const done = await project.headless(["/workflows run w.mjs", "/workflows run w.mjs --rehearse"], args);
    expect(storedResult(done.end).result).toContain("Is [masked] safe?");
    expect(sent(project.model.requests)).not.toContain("hunter2");
    expect(readFileSync(join(project.cwd, "n"), "utf8")).toBe("...");
  });
});
