// What models really send to our tools.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { workflow } from "../support/library.js";
import { PI, piProject, until } from "../support/pi.js";
import { unportable } from "../support/portable.js";
import { MOST_ADDED_BYTES, requestBytes } from "../support/request-bytes.js";
import { toolProject } from "../support/tool-cases.js";

function run(...args) {
  const running = promisify(execFile)(...args);
  running.child.stdin.end();
  return running;
}

const BLANKS = ["", null, 0, [], {}];
const files = {
  "echo.mjs": workflow('return JSON.stringify([input ?? "none", items(), await agent("hi", { label: "a" })]);'),
};
const ARGS = 'return JSON.stringify(args) ?? "none"';

/** Every parameter that `tool` declares, as `blank(schema)`. */
function filled({ body }, tool, blank) {
  const { properties } = body.tools.find(({ function: { name } }) => name === tool).function.parameters;
  return Object.fromEntries(Object.entries(properties).map(([name, schema]) => [name, blank(schema)]));
}

/** As a model does that is made to give every field, each of its own type. */
function typed({ type, properties = {}, items }) {
  const fields = () => Object.fromEntries(Object.entries(properties).map(([name, each]) => [name, typed(each)]));
  if (type === "array") return items.properties ? [typed(items)] : [];
  return type === "object" ? fields() : { string: "", boolean: false, integer: 0, number: 0 }[type];
}

/** Each row is a tool, its arguments, the end of its result, and a blank for the other parameters. */
async function play(rows) {
  const script = (request) => {
    const [tool, args, , blank] = (request.userTexts.includes("go") && rows[request.turn]) || [];
    return tool ? { calls: [[tool, { ...(blank && filled(request, tool, blank)), ...args }]] } : "ok";
  };
  const project = await piProject({ files, script, models: ["m", "a", "b"].map((id) => ({ id })) });
  await project.headless([
    "/fusion set --judge mock/m --mode tool-free --members mock/a,mock/b",
    "/fusion enable",
    "go",
  ]);
  const { requests } = project.model;
  const matches = (end) =>
    end instanceof RegExp ? expect.stringMatching(end) : expect.stringContaining(`Result:\n${end}`);
  expect(requests.at(-1).toolResults).toEqual(rows.map(([, , end]) => matches(end)));
  return requests;
}

describe(PI.name, () => {
  test("an optional parameter that is filled with a blank is absent", async () => {
    await play([
      ...[typed, ...BLANKS.map((blank) => () => blank)].flatMap((blank) => [
        ["workflow", { script: "echo.mjs" }, '["none",[],"ok"]', blank],
        ["workflow", { resumeFromRunId: "last" }, '["none",[],"ok"]', blank],
        ["workflow", { source: ARGS }, "none", blank],
        ["workflow", { action: "status" }, /^workflow \S+ · completed/, blank],
        ["fusion", { question: "Why?" }, /^ok$/, blank],
        ["workflow_check_source", { path: "echo.mjs" }, /^echo\.mjs/, blank],
      ]),
      ...BLANKS.map((blank) => {
        const undeclared = ["inputValue", "items", "redo", "runName", "continuation", "answers", "budget", "force"];
        const blanks = Object.fromEntries(undeclared.map((name) => [name, blank]));
        return ["workflow", { script: "echo.mjs", ...blanks }, '["none",[],"ok"]'];
      }),
      ["workflow", { script: "echo.mjs", args: {}, budget: { concurrency: 1, turns: 0 } }, '["none",[],"ok"]'],
    ]);
  });

  test("JSON text is read as its object or list, and what passes as sent stays", async () => {
    const args = (sent, got = sent) => ["workflow", { source: ARGS, args: sent }, JSON.stringify(got)];
    const [{ body }] = await play([
      args('{"who":"you"}', { who: "you" }),
      args(" [1]", [1]),
      ...["42", "true", '"a"', "[draft] plan", " ", 0, false, [], { a: "", b: "[1]" }].map((sent) => args(sent)),
      ["workflow", { script: "echo.mjs", input: "[1]", items: '["", "[]"]' }, '["[1]",["","[]"],"ok"]'],
      ["workflow", { script: "echo.mjs", items: [""], answers: '{"a":"0"}' }, '["none",[""],"0"]'],
      ["workflow", { source: 'await agent("1"); return agent("2")', budget: '{"totalAgents":1}' }, /· failed/],
      ["workflow", { continuation: '{"originRunId":"x","artifactRefs":"[]"}' }, /artifactRefs/],
      ["workflow", { script: "echo.mjs", budget: { costUsd: 0 } }, /costUsd must be above 0/],
      ["workflow", { script: "echo.mjs", budget: { costUsd: "none" } }, /Only the user can lift/],
      ["workflow", { script: "echo.mjs", budget: { costUsd: -1 } }, /costUsd/],
      ["workflow", { script: "echo.mjs", items: "[1]" }, /items must be a list of strings/],
      ["fusion", { question: "" }, /question/],
      ["workflow_check_source", { path: "" }, /^workflow_check_source: /],
    ]);
    const ours = body.tools.map((tool) => tool.function).filter(({ name }) => /^(workflow|fusion)/.test(name));
    expect(ours.map(({ parameters }) => unportable(parameters))).toEqual([[], [], []]);
  });

  test("a parameter that is not declared works in options as it does beside them", async () => {
    const TWO = 'await agent("1"); return agent("2")';
    const ZERO = 'export const meta = { name: "n", inputSchema: { type: "number" } }; return [args]';
    const both = (declared, more, end) => [
      ["workflow", { ...declared, ...more }, end],
      ["workflow", { ...declared, options: JSON.stringify(more) }, end, typed],
    ];
    await play([
      ...both({ rehearse: true }, { script: "echo.mjs", items: ["x"], answers: { a: "b" } }, '["none",["x"],"b"]'),
      ...both({ source: TWO }, { budget: { totalAgents: "1" } }, /· failed/),
      ...both({ source: ZERO }, { inputValue: 0 }, "[0]"),
      ...both({ source: TWO }, { budget: { costUsd: 0 } }, /costUsd must be above 0/),
      ...["trust", "notify", "plan"].flatMap((name) => both({ source: TWO }, { [name]: "true" }, /^Validation failed/)),
      ["workflow", { source: "return args", input: "", options: { args: [1] } }, "[1]"],
      ["workflow", { source: TWO, options: '{"budget":' }, /options must be one JSON object/],
      ["workflow", { source: TWO, rehearse: true, options: '{"rehearse":false}' }, /Give it once/],
    ]);
  });

  test("a script that the model wrote to a file without the guide is checked first, and the user's is not", async () => {
    const path = ".claude/workflows/new.js";
    const content = 'await agent("1"); return nope';
    await play([
      ["write", { path, content }, /./],
      ["bash", { command: `cp ${path} users.js` }, /./],
      ["workflow", { scriptPath: "users.js" }, /^workflow \S+ · failed/],
      ["workflow", { name: "new" }, /^Nothing was run.*new\.js:1:26 .*# Writing a workflow/s],
      ["workflow", { name: "new" }, /^workflow \S+ · failed/],
    ]);
  });

  test("the package adds at most 3,000 bytes to a request of the user's session", async () => {
    const { cwd, env, model } = await piProject();
    const { added } = await requestBytes(model, (args) => run("pi", args, { cwd, env }));
    expect(added).toBeLessThanOrEqual(MOST_ADDED_BYTES);
  });

  test("a child's questions may have blanks, or be JSON text", async () => {
    const calls = [
      ...BLANKS.map((blank) => [{ question: "Name?", id: blank, options: blank, recommended: blank }]),
      JSON.stringify([{ question: "Colour?", options: '[{"label":"red"}]', recommended: 0 }]),
      [],
      [{ question: " " }],
    ].map((questions) => ["workflow_ask", { questions }]);
    const project = await toolProject({ asks: { options: { ask: true }, calls } });
    const rpc = project.rpc();
    rpc.prompt("/workflows run test.workflow.mjs");
    for (let n = 0; n <= BLANKS.length; n++) {
      const { id, options } = await until(() => rpc.events.filter(({ method }) => /^(select|input)$/.test(method))[n]);
      expect(options?.[0]).toBe(n < BLANKS.length ? undefined : "1. red (recommended)");
      rpc.send({ type: "extension_ui_response", id, value: options?.[0] ?? "Ada" });
    }
    await until(() => rpc.receipts.some(({ eventKind }) => eventKind === "workflow_end"));
    rpc.child.stdin.end();
    await rpc;
    expect(project.model.requests.at(-1).toolResults).toEqual([
      ...BLANKS.map(() => "q1. Name?\n   Ada"),
      "q1. Colour?\n   red",
      ...Array(2).fill(expect.stringContaining("Give one or more questions")),
    ]);
  });
});
