// The workflow tool's `source` and `args`.
import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { shared } from "../support/enclosure.js";
import { IN_RUN, pattern } from "../support/layout.js";
import { workflow } from "../support/library.js";
import { exchange, hangUp, PI, piProject } from "../support/pi.js";

const SLIP = `export const meta = { name: "greet" }
const first = await agent("hello " + args.who)
return frist + await agent("bye")`;
const WRITES = `import { writeFileSync } from "node:fs";\n${workflow('writeFileSync("escaped", ""); return 1;')}`;

describe(PI.name, () => {
  describe("inline source", () => {
    const gives = (result) => ({ isError: false, text: expect.stringContaining(`Result:\n${result}`) });
    const fails = (message) => ({ isError: true, text: expect.stringMatching(message) });

    shared(
      async () => {
        let next;
        const script = ({ prompt, body, tools }) => {
          if (prompt !== "go")
            return tools.includes("workflow_return")
              ? { calls: [["workflow_return", { value: ["bug"] }]] }
              : `re: ${prompt}`;
          return body.messages.at(-1).role === "tool" ? "Done." : { calls: [["workflow", next]] };
        };
        const { cwd, model, rpc } = await piProject({ script, files: { "full.mjs": WRITES } });
        const pi = rpc();
        const call = async (params) => {
          next = params;
          const idle = PI.current ? "agent_settled" : "agent_end";
          const events = await exchange(pi, "go", (events) => events.some(({ type }) => type === idle) && events);
          const { messages } = events.find(({ type }) => type === "agent_end");
          const { isError, content, details } = messages.findLast(({ role }) => role === "toolResult");
          const [{ text }] = content;
          return { ...details, isError, text, saved: text.match(/^script to edit or keep: (.*)$/m)?.[1] };
        };
        return { cwd, model, pi, call };
      },
      ({ pi }) => hangUp(pi),
    );

    test("with a mistake is refused with the guide, and starts no child, until the model has the guide", async ({
      model,
      call,
    }) => {
      expect(await call({ source: "return 1" })).toMatchObject(gives("1"));
      const refused = await call({ source: SLIP, args: { who: "you" } });
      expect(refused).toMatchObject(fails(/^Nothing was run.*source:3:8 .*frist.*# Writing a workflow/s));
      expect(model.requests.filter(({ prompt }) => prompt !== "go")).toEqual([]);
      expect(await call({ source: SLIP, args: { who: "you" } })).toHaveProperty("runId");
    });

    test("is saved with its run, where an error points", async ({ call }) => {
      const slipped = await call({ source: SLIP, args: { who: "you" } });
      expect(slipped).toMatchObject(fails(pattern`${IN_RUN.inlineScript}:3:\d`));
      expect(readFileSync(slipped.saved, "utf8")).toBe(SLIP);
    });

    test("is edited or sent again, and its resume reuses the answers", async ({ model, call }) => {
      const before = model.requests.length;
      const slipped = await call({ source: SLIP, args: { who: "you" } });
      writeFileSync(slipped.saved, SLIP.replace("frist", "first"));
      const edited = await call({ resumeFromRunId: slipped.runId });
      expect(edited).toMatchObject({ ...gives("re: hello youre: bye"), workflowName: "greet", saved: slipped.saved });
      const resent = await call({ resumeFromRunId: edited.runId, source: SLIP.replace("frist", "'>' + first") });
      expect(resent).toMatchObject(gives(">re: hello youre: bye"));
      expect(
        model.requests
          .slice(before)
          .map(({ prompt }) => prompt)
          .filter((prompt) => prompt !== "go"),
      ).toEqual(["hello you", "bye"]);
    });

    test("can be resumed with other args", async ({ call }) => {
      const { runId } = await call({ source: SLIP, args: { who: "you" } });
      const resumed = await call({
        resumeFromRunId: runId,
        source: SLIP.replace("frist", "first"),
        args: { who: "me" },
      });
      expect(resumed).toMatchObject(gives("re: hello mere: bye"));
    });

    test("is kept by copying its latest version among the saved workflows", async ({ cwd, call }) => {
      const { runId } = await call({ source: SLIP, args: { who: "you" } });
      const resent = await call({ resumeFromRunId: runId, source: SLIP.replace("frist", "'>' + first") });
      mkdirSync(join(cwd, ".claude/workflows"), { recursive: true });
      copyFileSync(resent.saved, join(cwd, ".claude/workflows/kept.js"));
      expect(await call({ name: "kept", args: { who: "me" } })).toMatchObject({
        ...gives(">re: hello me"),
        saved: undefined,
      });
    });

    test("gets any JSON as its args", async ({ call }) => {
      for (const args of ["007", 7, [null, "1"], false])
        expect(await call({ source: "return [args]", args })).toMatchObject(gives(JSON.stringify([args])));
    });

    test("may be given as script", async ({ call }) => {
      expect(await call({ script: 'export const meta = { name: "n" }; return 5' })).toMatchObject(gives("5"));
    });

    test("that does not parse is refused with its place", async ({ call }) => {
      expect(await call({ source: "\nconst = 1" })).toMatchObject(fails(/source:2:7/));
    });

    test("is refused beside a name", async ({ call }) => {
      expect(await call({ source: "return 1", name: "kept" })).toMatchObject(fails(/not both/));
    });

    test("may be a module, but never has full access", async ({ cwd, call }) => {
      const module = await call({ source: workflow("return input;"), input: "ours" });
      expect(module).toMatchObject(gives("ours"));
      writeFileSync(module.saved, WRITES);
      expect(await call({ resumeFromRunId: module.runId })).toMatchObject(fails(/never has full access/));
      expect(await call({ source: WRITES })).toMatchObject(fails(/never has full access.*node:fs/));
      expect(await call({ source: WRITES, trust: true })).toMatchObject(fails(/trust|additional/));
      expect(await call({ source: 'return workflow({ scriptPath: "full.mjs" })' })).toMatchObject(
        fails(/needs full access/),
      );
      expect(existsSync(join(cwd, "escaped"))).toBe(false);
    });

    test("has a guide, whose pages exist and whose example runs", async ({ call }) => {
      const { text } = await call({ action: "guide" });
      const [, docs, pages] = text.match(/manual is in (.*): (.*)$/);
      expect(pages.match(/\w+\.md/g).filter((page) => !existsSync(join(docs, page)))).toEqual([]);
      const [example] = text.match(/^export const meta.*?(?=\n\n)/ms);
      expect(await call({ source: example, args: { dirs: ["src"] } })).toMatchObject(
        gives('["re: Confirm or refute: bug"]'),
      );
    });
  });
});
