// Steering the children of real Pi, by the slash command and from a shell.
import { expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { journalOf, storedResult, workflow } from "../support/library.js";
import { exchange, hangUp, PI, piProject, until } from "../support/pi.js";

const echo = { calls: [["bash", { command: "echo hi" }]] };
const returns = (value) => ({ calls: [["workflow_return", { value }]] });
/** What a request says that a person has sent. */
const heard = ({ userTexts }) => userTexts.flatMap((text) => text.match(/<(\w+)>/)?.[1] ?? []).join();
const calls = (options) =>
  workflow(
    `return parallel(Object.entries(${JSON.stringify(options)}).map(([label, more]) => () => agent(label, { label, ...more })));`,
  );

function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

test(`${PI.name}: a child gets the text before its next turn, wherever it is`, async () => {
  const { open, opened } = gate();
  const script = async (request) => {
    const { prompt, turn } = request;
    await opened;
    if (prompt === "cut" && turn === 0) return { text: "Half", finish: "length" };
    if (prompt.startsWith("shaped")) return returns(heard(request) || "unheard");
    return prompt === "paused" && turn < 2 ? echo : heard(request) || "unheard";
  };
  const files = {
    "w.mjs": calls({ answering: {}, shaped: { schema: { type: "string" } }, paused: {}, cut: {}, queued: {} }),
  };
  const { rpc, model } = await piProject({ files, script });
  const pi = rpc();
  const told = (line, words) =>
    exchange(pi, `/workflows ${line}`, (events) =>
      events.find(({ method, message }) => method === "notify" && message.includes(words)),
    );
  const requestsOf = (name) => model.requests.filter(({ prompt }) => prompt.startsWith(name)).map(heard);
  pi.prompt("/workflows run w.mjs --concurrency 4");
  await until(() => model.requests.length === 4);
  await told("set last --concurrency 4 --max-cost", "--max-cost needs a value");
  await told("pause last", "is paused");
  await told("set last --concurrency 5", "");
  await told("steer last answering <one>", "before its next turn");
  await told("steer last answering <two>", "before its next turn");
  await told("steer last shaped <three>", "before its next turn");
  await told("steer last cut <whole>", "before its next turn");
  await told("steer last queued <four>", "before its first turn");
  open();
  await told("show last paused --follow", "▌output bash");
  await told("steer last paused <five>", "before its next turn");
  await told("unpause last", "goes on");
  const end = await until(() => pi.receipts.find(({ eventKind }) => eventKind === "workflow_end"));

  expect(storedResult(end).result).toEqual(["one,two", "three", "five", "whole", "four"]);
  expect(["answering", "shaped", "paused", "queued"].map(requestsOf)).toEqual([
    ["", "one,two"],
    ["", "three"],
    ["", "five", "five"],
    ["four"],
  ]);
  expect(journalOf(end, "agent_end").filter(({ corrected }) => corrected)).toEqual([]);
  expect(journalOf(end, "command").at(-2).command).toEqual({ name: "steer", callId: "paused", text: "<five>" });
  await told("show last paused", "<five>");
  await told("status last --events", '"kind":"run_end"');
  await told("status last --follow", 'one of --all, --events, not "--follow"');
  await told("cost --by label", "answering");
  await hangUp(pi);
});

test(`${PI.name}: a text that was acknowledged outlasts kills, and is given once`, async () => {
  const { open, opened } = gate();
  const files = {
    "w.mjs": workflow(`return Promise.all(["working", "queued"].map((label) => agent(label, { label })));`),
  };
  let resumed = false;
  const script = async (request) => {
    if (resumed) return heard(request);
    await opened;
    return request.turn === 0 ? echo : undefined;
  };
  const { cwd, headless, model } = await piProject({ files, script });
  const steer = async (...words) => expect((await cli(cwd, "steer", "last", ...words)).code).toBe(0);
  const kill = (pi) => pi.child.kill("SIGKILL") && pi;
  const first = headless("/workflows run w.mjs --concurrency 1");
  await until(() => model.requests.length === 1);
  await steer("working", "<given>");
  open();
  await until(() => model.requests.length === 2);
  await Promise.all([steer("working", "<waiting>"), steer("queued", "<early>")]);
  await kill(first);
  const second = headless("/workflows resume last");
  await until(() => model.requests.length === 3);
  await kill(second);
  resumed = true;
  const { end } = await headless("/workflows resume last");
  expect(storedResult(end).result).toEqual(["given,waiting", "early"]);
});
