// Typed input, through the slash command, the tool and the CLI.
import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { shared } from "../support/enclosure.js";
import { pathIn } from "../support/layout.js";
import { storedResult, workflow } from "../support/library.js";
import { exchange, hangUp, PI, piProject, until } from "../support/pi.js";
import { ASKS, metaWith, SCHEMA, typed } from "./support.js";

const files = {
  "t.mjs": typed(SCHEMA),
  "any.mjs": typed({}),
  "asks.mjs": ASKS,
  "plain.mjs": workflow('return "plain";'),
  "claude.js": `${metaWith(SCHEMA)}return args.path;`,
  "quiet.mjs": typed(SCHEMA, 'await agent("hi"); return input.path.length;'),
  "moves.mjs": `import hang from "./hang.js";${ASKS.replace("return", "else await hang(dsl); return")}`,
  "hang.ts": 'export default ({ agent }: any) => agent("hang");',
  "args.json": '\ufeff{\r\n  "path": "file",\r\n  "depth": 1\r\n}\r\n\r\n',
  ".locus-pi/workflows/told.workflow.mjs": `const INPUT = ${JSON.stringify(SCHEMA)};
    export const meta = { profile: "dataflow-v1", inputSchema: INPUT, info: [{ title: "Limits", detail: "One\\nTwo\\u001b[2J" }] };
    throw new Error("ran");\n${workflow("")}`,
};
const INFO = /Limits\n {2}One\n {2}Two\ufffd\[2J\nInput schema\n.*"required".*--rehearse --arg path=<string>/s;

const dialog = (events) => events.find(({ method }) => method === "input");
const receiptIn = (events, kind = /_(end|rejected)$/) =>
  events.find(({ type, message }) => type === "message_end" && kind.test(message.details?.eventKind))?.message;

describe(PI.name, () => {
  shared(
    async () => {
      let next;
      let hung = false;
      const script = ({ userTexts, body }) => {
        const prompt = userTexts.at(-1);
        if (prompt === "hang" && !hung) {
          hung = true;
          return new Promise(() => {});
        }
        return prompt !== "go" || body.messages.at(-1).role === "tool" ? "ok" : { calls: [next] };
      };
      const project = await piProject({ files, script });
      const pi = project.rpc();
      const slash = async (line) => {
        const { content, details } = await exchange(pi, `/workflows ${line}`, (events) => receiptIn(events));
        return details.runDir ? storedResult(details).result : content;
      };
      const tool = async (params, name = "workflow") => {
        next = [name, params];
        const idle = PI.current ? "agent_settled" : "agent_end";
        const events = await exchange(pi, "go", (events) => events.some(({ type }) => type === idle) && events);
        return events.find(({ type }) => type === "tool_execution_end").result.content[0].text;
      };
      return { project, pi, slash, tool, isHung: () => hung };
    },
    ({ pi }) => hangUp(pi),
  );

  test("the slash command takes a value in each way, and says what is wrong with one", async ({ slash }) => {
    const rows = [
      [
        'run t.mjs --rehearse --input-json { "path": "a  --force b",\n "depth": 1 } ',
        '{"depth":1,"path":"a  --force b"}',
      ],
      ["run any.mjs --input-json null", "null"],
      ['run any.mjs --input-json "x --max-cost 5"', '"x --max-cost 5"'],
      ['run t.mjs --arg path="two words" --arg "tags=a b" --arg tags=c', '{"path":"two words","tags":["a b","c"]}'],
      ["run t.mjs --args-file args.json --arg depth=2", '{"depth":2,"path":"file"}'],
      ["resume last", '{"depth":2,"path":"file"}'],
      ['resume last --input-json {"path":"new"}', '{"path":"new"}'],
      ["run claude.js --arg path=args", "args"],
      ["run t.mjs", /Give --arg path=<string>/],
      ["run t.mjs some text", /not text/],
      ["run plain.mjs --input-json 1", /no meta.inputSchema/],
      ['run t.mjs --input-json {"path":1}', /\/path: must be string/],
      ['run t.mjs --input-json {"path":"p"} --rehearse', /Put --rehearse before --input-json/],
      ["run t.mjs --input-json {path:1}", /not valid JSON/],
      ["run t.mjs --input-json", /needs a value/],
      ["run t.mjs --arg path", /name=value/],
      ["run any.mjs --input-json [1e999]", /\/0 is Infinity/],
      ["run any.mjs --input-json [12345678901234567891]", /would be rounded/],
    ];
    for (const [line, told] of rows)
      expect(await slash(line), line).toEqual(told instanceof RegExp ? expect.stringMatching(told) : told);
  });

  test("an answer by command keeps the value, and closes the handoff's dialog", async ({ pi }) => {
    // Pi puts the question by itself, so each line has two outcomes, in any order. Neither may be left for a later line.
    const both = (line, other) =>
      exchange(pi, `/workflows ${line}`, (events) => {
        const found = [receiptIn(events, /_end$/), other(events)];
        return found.every(Boolean) && found;
      });
    const [asked] = await both("run asks.mjs --arg path=p", dialog);
    expect(storedResult(asked.details).result).toBe('[{"path":"p"},"none"]');
    const [ended, closed] = await both("continue last --answer this", (events) => receiptIn(events, /_rejected$/));
    expect(storedResult(ended.details).result).toBe('[{"path":"p"},{"operatorAnswer":"this"}]');
    expect(closed.content).toContain(`continued by run ${ended.details.runId}`);
  });

  test("the tool takes a value as it is or as JSON text, and tells a blank from one", async ({ tool }) => {
    const gives = (json) => `Result:\n${json}`;
    const rows = [
      [{ script: "t.mjs", inputValue: { path: "p", depth: 1 } }, gives('{"depth":1,"path":"p"}')],
      [{ resumeFromRunId: "last" }, gives('{"depth":1,"path":"p"}')],
      [{ script: "t.mjs", inputValue: '{"path":"p"}', input: "", args: null }, gives('{"path":"p"}')],
      ...[null, 0, false, {}, "5"].map((inputValue) => [
        { script: "any.mjs", inputValue },
        gives(JSON.stringify(inputValue)),
      ]),
      [{ script: "any.mjs", inputValue: "{}", runName: "" }, gives("{}")],
      [{ script: "plain.mjs", inputValue: null, runName: null }, gives("plain")],
      [{ script: "claude.js", args: { path: 1 } }, "/path: must be string"],
      [{ script: "t.mjs" }, '"required":["path"]'],
      [{ script: "t.mjs", input: "a", inputValue: { path: "p" } }, "Give the input once"],
      [{ script: "plain.mjs", inputValue: 1 }, "no meta.inputSchema"],
    ];
    for (const [params, told] of rows) expect(await tool(params)).toContain(told);
    expect(await tool({ path: "t.mjs", mode: "dataflow-v1" }, "workflow_check_source")).toMatch(/^t\.mjs.*(pass|no )/i);
  });

  test("a handoff's dialog, and carrying on, keep the value, the answer and the modules", async ({
    pi,
    isHung,
    project,
  }) => {
    const { id } = await exchange(pi, "/workflows run moves.mjs --arg path=p", dialog);
    pi.send({ type: "extension_ui_response", id, value: "this" });
    await until(isHung);
    const moved = (events) => JSON.stringify(events).match(/carries on as run ([\w-]+)/);
    const [, runId] = await exchange(pi, "/workflows detach", moved);
    const { stdout } = await project.cli(["status", runId, "--follow", "--json"]);
    expect(storedResult(JSON.parse(stdout)).result).toBe('[{"path":"p"},{"operatorAnswer":"this"}]');
  });

  test("the CLI takes a value, which no report or view shows", async ({ project: { cli } }) => {
    const ran = await cli(["run", "quiet.mjs", "--input-json", '{"path":"marker-7"}', "--arg", "depth=1", "--json"]);
    const run = JSON.parse(ran.stdout);
    expect(run).toMatchObject({ result: 8, typedInput: { kind: "json" } });
    await cli(["report", run.runId]);
    expect(ran.stdout + ran.stderr + readFileSync(pathIn(run, "report"))).not.toContain("marker-7");
    const refused = await cli(["run", "t.mjs", "--args-file", "args.json", "--arg", "depth=x"]);
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining("/depth: must be integer") });
  });

  test("info shows the notes and the schema, without running the script", async ({ project }) => {
    expect((await project.cli(["info", "told"])).stdout).toMatch(INFO);
    expect((await project.headless("/workflows info told")).receipts[0].content).toMatch(INFO);
  });
});
