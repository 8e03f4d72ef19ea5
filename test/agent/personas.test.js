import { expect, test } from "vitest";
import { journalOf, runBody } from "../support/library.js";
import { scratch, writeFiles } from "../support/scratch.js";

const persona = (name, body, more = "") => `---\nname: ${name}\ndescription: d\n${more}\n---\n${body}\n`;
const folder = (files) => Object.fromEntries(Object.entries(files).map(([k, v]) => [`.agents/agents/${k}`, v]));
const each = (names) =>
  `return parallel(${JSON.stringify(names)}.map((name) => () => agent(name, { agent: name })
    .catch((error) => error.result.failureCause + ": " + error.message)));`;
const answer = (request) => request.persona;

test("personas are found by name, the project's first, however their files were saved", async () => {
  writeFiles(process.env.HOME, folder({ "a.md": persona("twin", "personal"), "b.md": persona("mine", "mine") }));
  const files = {
    "1.md": persona("twin", "first"),
    "2.md": persona("twin", "second"),
    "windows.MD": `\uFEFF\n${persona("windows", "one\n---\ntwo")}`.replaceAll("\n", "\r\n"),
    "case.md": "--- \nName: Case\nDescription: >\n  long\n  text\nevidence:\ncolor: red\n---\ncase",
    "colon.md": "---\nname: colon\ndescription: Use it when: a review is due. user: 'look'\n---\ncolon",
    "tick.md": "---\nname: tick\ndescription: `git` expert\n  for: all\n---\ntick",
    "folder.md/x": "",
  };
  const names = ["twin", "mine", "windows", "case", "colon", "tick"];
  const run = await runBody(each(names), { cwd: scratch(folder(files)), answer });
  expect(run.result).toEqual(["first", "mine", "one\n---\ntwo", "case", "colon", "tick"]);
});

test("an unknown persona starts no child, and the error says why its file was skipped", async () => {
  writeFiles(process.env.HOME, { ".agents/agents": "not a folder" });
  const files = {
    ...Object.fromEntries(["a", "b", "c"].map((name) => [`${name}.md`, "Notes."])),
    "reviewer.md": persona("reviewer", "x"),
    "terse.md": "---\nname: terse\n---\nx",
    "unsure.md": persona("unsure", "x", "readOnly: maybe"),
    "wide.md": Buffer.from(`\uFEFF${persona("wide", "x")}`, "utf16le"),
  };
  const run = await runBody(each(["reveiwer", "terse", "unsure", "wide"]), { cwd: scratch(folder(files)) });
  const causes = ["reviewer", "terse.md was skipped: description", "true or false", "save it as UTF-8"];
  expect(run.result).toEqual(causes.map((cause) => expect.stringMatching(`^unknown-agent: .*${cause}`)));
  expect(run.runner.prompts).toEqual([]);
});

test("a description whose further lines are not indented is told to indent them", async () => {
  const text = (indent) =>
    persona("long", "body", ["<example>", "Context: x", "</example>"].map((line) => indent + line).join("\n"));
  const resultOf = async (indent) =>
    (await runBody(each(["long"]), { cwd: scratch(folder({ "long.md": text(indent) })), answer })).result[0];
  expect([await resultOf(""), await resultOf("  ")]).toEqual([
    expect.stringMatching(/line \d.*indent all but its first/),
    "body",
  ]);
});

test("a persona's restrictions hold however they are spelt, and a call can only narrow them", async () => {
  const cwd = scratch(
    folder({ "a.md": persona("a", "x", "read-only: yes\ntools: Read, Grep\ndisallowedTools: [ls]") }),
  );
  const body = 'return JSON.parse(await agent("x", { agent: "a", readOnly: false, tools: ["read", "bash"] }));';
  const run = await runBody(body, { cwd, answer: ({ tools }) => JSON.stringify(tools) });
  expect(run.result).toEqual({ only: ["read"], without: ["ls"], readOnly: true });
});

test("a persona's evidence rule is weighed against the tools that its child used, and a miss is a warning", async () => {
  const rules = {
    backed: ["{ requireAnyOf: [read, grep] }", "evidence_backed"],
    missing: ["{ mode: require, requireAnyToolCall: true }", "missing_expected_evidence"],
    claims: ["{ claimsWithoutEvidence: warn }", "claims_without_evidence"],
    exempt: ["{ mode: none, requireAnyToolCall: true }", "reasoning_only"],
  };
  const files = Object.entries(rules).map(([name, [rule]]) => [`${name}.md`, persona(name, "x", `evidence: ${rule}`)]);
  const run = await runBody(each(Object.keys(rules)), {
    cwd: scratch(folder(Object.fromEntries(files))),
    answer: ({ prompt }, _signal, host) => {
      if (prompt === "backed") host.emit({ type: "tool", name: "grep" });
      return "I ran the tests.";
    },
  });
  const ends = journalOf(run, "agent_end");
  for (const [name, [, verdict]] of Object.entries(rules))
    expect(ends.find(({ agent }) => agent === name).evidence.evidence).toBe(verdict);
  expect(run.warnings.toSorted()).toEqual([
    "claims (claims): The answer claims work, but the child used no tool.",
    "missing (missing): The persona expects the use of a tool.",
  ]);
});

test("a resume reuses a persona's calls until its text changes, but not its line ends", async () => {
  const cwd = scratch(folder({ "a.md": persona("a", "one\nline"), "b.md": persona("b", "old") }));
  const run = (from) => runBody(each(["a", "b"]), { cwd, answer, resumeFromRunId: from?.runId });
  const plain = await run(await run());
  expect([plain.result, plain.runner.prompts]).toEqual([["one\nline", "old"], []]);
  writeFiles(cwd, folder({ "a.md": persona("a", "one\r\nline"), "b.md": persona("b", "new") }));
  const edited = await run(plain);
  expect([edited.result, edited.runner.prompts]).toEqual([["one\nline", "new"], ["b"]]);
});
