// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the strings are scripts
// Scripts and the codes that each must draw, no more and no fewer. A warning is written with a leading "?".
const METHODS = "agent, parallel, pipeline, phase, log, items, invokeWorkflow, publishArtifact";
const entry = (body) => `export default async function run(dsl, input) {\nconst { ${METHODS} } = dsl;\n${body}\n}\n`;
const phases = (...titles) => `phases: ${JSON.stringify(titles.map((title) => ({ title })))}`;

export const META = 'export const meta = { profile: "standard" };\n';
export const standard = (body, top = "", meta = "") =>
  `export const meta = { profile: "standard", ${meta} };\n${top}\n${entry(body)}`;
export const ordinary = (body, top = "") => `${top}\n${entry(body)}`;
const claude = (body, meta = "") => `export const meta = { name: "n", description: "d", ${meta} };\n${body}\n`;

const PLAN = `const PLAN = { type: "object", required: ["ok", "kind", "title", "steps", "size"], properties: {
  ok: { type: "boolean" }, kind: { enum: ["fix", "add"] }, title: { type: "string", pattern: "^[A-Z]" },
  note: { type: "string" }, size: { type: "integer", minimum: -1 }, steps: { type: "array", items: { $ref: "#/$defs/step" } } },
  $defs: { step: { type: "object", required: ["schema"], properties: { schema: { type: "string" } } } } };`;
const planned = (body) => standard(`const plan = await agent("p", { label: "plan", schema: PLAN });\n${body}`, PLAN);
const answered = (body) => standard(`const text = await agent("p");\n${body}`);
const looped = (before, head, body) => standard(`${before}\nfor (${head}) { ${body} }`);
const staged = (stage) =>
  ordinary(`const verify = (found, file) => agent(\`\${file}\`); return pipeline(items(), (q) => agent(q), ${stage});`);
const OPUS = 'phases: [{ title: "a", model: "opus" }]';
const cast = (body) => ordinary(`phase("a"); ${body}`, `export const meta = { ${OPUS} };`);
const ROUNDS = "let n = 1; n <= 3; n++";

/** These use all that the standard grammar admits. */
export const FULL = [
  standard(
    `const topic = typeof input === "string" && input.trim() ? input.trim() : "a default";
    let previous = "";
    let verdict = "none";
    let seen = [];
    for (let round = 1; round <= 3; round += 1) {
      phase("work");
      const work = await agent(\`\${RULES} \${topic} \${previous} \${round}\`, { label: "work", title: \`Round \${round}\`, result: "report" });
      phase("gate");
      const reviews = await parallel([() => agent("Review " + work, { label: "r" }), async () => { return agent(work, { label: "c" }); }]);
      verdict = await agent(\`\${reviews[0]} \${reviews.join("\\n")}\`, { label: "d", choice: ["ready", "fix"], choiceFallback: "fix" });
      const evidence = publishArtifact(\`round-\${round}.md\`, \`\${verdict}: \${reviews[1]}\`);
      if (verdict === "ready") return dsl.publishPrimaryArtifact("stage.md", work);
      switch (round) { case 3: return { ok: false, status: "blocked", evidence, all: [seen] }; default: break; }
      previous = work;
      seen = reviews;
    }
    throw new Error("unreachable");`,
    'const RULES = `Be brief.`; const LIMITS = { low: -1, names: ["a"] };',
    phases("work", "gate"),
  ),
  standard(
    `const { first } = LANES[0];
    const lanes = await parallel(LANES.map(({ name }, index) => () => invokeWorkflow({ child: name, input, key: name, keys: ["a", first] })));
    const last = await invokeWorkflow({ child: "b", input, items: items(), key: "b", keys: ["b"] });
    if (last.status !== "completed" || lanes.length === 0) return last;
    const done = await pipeline(items(), (item, at) => agent(\`\${at} \${item}\`, { label: "p" }), async (value) => ({ value }));
    for (const each of done) log(each);
    const inner = await dsl.workflow(async () => agent(\`\${done.map((one) => \`- \${one}\`).join("")}\`, { label: "w" }), input);
    const ref = publishArtifact("a.md", inner);
    dsl.awaitOperator({ reason: "r", operatorHandoff: { title: "t", continuationArtifactRefs: [ref],
      questions: [{ id: "q", prompt: "p", kind: "text", detailArtifactRef: ref }] } });
    return { ref };`,
    'const LANES = [{ name: "a", first: "b" }];',
  ),
  planned(`if (plan.ok === false || plan.kind !== "fix" || plan.steps.length === 0) return plan;
    log(plan.title);
    for (const step of plan.steps) log(\`\${step.schema} \${plan.size}\`);
    return parallel(plan.steps.map((each) => () => agent(each.schema, { label: "step" })));`),
];

const EVERYDAY = `class Tally { #n = 0; static of = () => new Tally(); add(x) { this.#n += x; return this; } }
  const ask = (text, options = {}) => agent(text, { label: "ask", ...options });
  function* ids() { yield arguments.length; }
  const slow = agent("slow"), maybe = input ? agent("x") : null;
  const winner = await Promise.race([slow, new Promise((done) => setTimeout(done, 5))]);
  if (maybe) log(await maybe);
  let later = agent("y"); later = await later; log(later.trim());
  const all = await Promise.all(items().map((item) => ask(item).then((text) => text.trim()).catch(() => "")));
  outer: for (const [n, text] of all.entries()) { try { JSON.parse(text); } catch { continue outer; } finally { console.log(n); } }
  const jobs = items().map((item) => async () => (await ask(item)).length);
  const make = (item) => () => agent(item);
  await parallel([...jobs, make("a")], { concurrency: 2 }); await parallel(items().map(make));
  if (typeof process !== "undefined") log(process.pid);
  if (dsl.future) dsl.future();
  void agent("background"); hoisted(); function hoisted() {}
  const pool = { map: (work) => Promise.all(items().map(work)) }; await pool.map(async (item) => item);
  const choice = ["a", "b"];
  await agent("c", { choice, choiceFallback: "a", timeoutMs: 5 * 1000, model: undefined });
  return { winner, url: new URL("a:b"), ids: [...ids()], tally: Tally.of(), ok: /a/u.test(input ?? "") };`;

export const MODULES = [
  ...FULL.map((source) => [source]),
  [standard("return 1 +;"), "WF_SOURCE_PARSE"],
  [`${entry("")}return 1;`, "WF_SOURCE_PARSE"],
  [standard("const a = 1; const a = 2;"), "WF_SOURCE_PARSE"],
  [ordinary(`return ${"[".repeat(100_000)}`), "WF_SOURCE_PARSE"],
  [standard("", "", "name: `a${1}`"), "WF_META_PROFILE"],
  [`#!/usr/bin/env node\n${META}export default async ({ log }, input = "") => { log(input); };`],
  [META, "WF_RUN_EXPORT"],
  [`${META}export default function main() {}`, "WF_RUN_EXPORT"],
  [standard("", 'const A = "a" + "b";'), "WF_TOP_LEVEL"],
  [standard("", "export const A = 1;"), "WF_TOP_LEVEL"],
  [standard("", 'import "node:fs";'), "WF_IMPORT"],
  [standard('await import("x");'), "WF_IMPORT"],
  ...["var a = 1;", "do {} while (false);", "a: while (true) break a;", "{ }"].map((body) => [
    standard(body),
    "WF_STATEMENT",
  ]),
  [standard("try {} catch {}"), "WF_STATEMENT", "WF_POLICY"],
  ...["return Math.PI;", "return this;", "return arguments;", "log(a); const a = 1;", "const \\u0061 = 1;"].map(
    (body) => [standard(body), "WF_IDENTIFIER"],
  ),
  ...[
    "return /a/;",
    'return { ["a"]: 1 };',
    "const help = () => 1;",
    "return { help() {} };",
    "await parallel([function () { return 1; }]);",
    "const jobs = items().map((item) => () => agent(item));",
    "return { outputDir: 1 };",
    "return { schema: {} };",
    'await agent("p", { handoffs: 1 });',
    'await agent("p", { result: "json" });',
    'await agent("p", { result: "report", choice: ["a", "b"] });',
    'await agent("p", { choice: ["a", "b"], choiceFallback: "c" });',
    'await agent("p", { label: "l", schema: { type: "text" } });',
    'await agent("p", { schema: { type: "string" } });',
    'const S = { type: "string" }; await agent("p", { label: "l", schema: S });',
    'await agent("p", { ...{}, label: "l", schema: {} });',
    'dsl.publishPrimaryArtifact("a", { workflowSource: "b" });',
  ].map((body) => [standard(body), "WF_POLICY"]),
  [standard('await invokeWorkflow({ workspaceDir: "a" });'), "WF_POLICY", "WF_OPTION_UNKNOWN"],
  ...[
    'return "a".trim();',
    'await dsl["agent"]("p");',
    "const ask = agent;",
    "const { now: clock } = dsl;",
    'await dsl.fusion("q");',
    "dsl.outputDir();",
    'log(`${items().join("")}`);',
    "if (true) { const log = 1; }",
    "const list = items(); if (true) { const list = 1; }",
    "const Error = 1;",
  ].map((body) => [standard(body), "WF_CALL"]),
  [`${META}export default (api) => 1;`, "WF_CALL"],
  [standard('if (true) { const a = await agent("p"); } else { const a = await agent("q"); }'), "WF_BINDING"],
  [standard("if (true) { const a = 1; } else { const a = 2; }")],
  [standard(`for (${ROUNDS}) {} for (${ROUNDS}) {}`), "WF_BINDING"],
  [standard("const [a] = items();"), "WF_BINDING"],
  [standard("await parallel([(a) => 1]);"), "WF_BINDING"],
  [looped('let a = "";', ROUNDS, 'a = await agent("p"); a = await agent("p", { choice: ["a", "b"] });'), "WF_BINDING"],
  [standard("return 1, 2;"), "WF_EXPRESSION"],
  [standard("let a = 1; a++;"), "WF_EXPRESSION"],
  [answered("throw new Error(`No: ${text}`);"), "WF_EXPRESSION", "WF_DATA_FLOW"],
  [looped('let a = ""; const MAX = 3;', "let n = 0; n < MAX; n++", 'a = await agent("p");'), "WF_EXPRESSION"],
  [looped('let a = "";', "let n = 3; n < 1; n++", 'a = await agent("p");'), "WF_EXPRESSION"],
  [looped("let a;", ROUNDS, 'a = await agent("p");'), "WF_EXPRESSION"],
  [looped('let a = "";', ROUNDS, 'a += await agent("p");'), "WF_EXPRESSION"],
  [looped('let a = "";', ROUNDS, 'if (a === "x") break; a = await agent("p");'), "WF_DATA_FLOW"],
  ...[
    "return text.length;",
    'if (text === "a") return 1;',
    "if (text) return 1;",
    "return items()[text];",
    'await agent("p", { title: text });',
    "const prompt = `Do ${text}`;",
    "return `Done: ${text}`;",
    "const box = { text }; return box.text;",
    'return input || "x";',
    'return phase("a");',
    "return dsl.now() > 1;",
    "for (const item of items()) if (item) break;",
    'const pick = await agent("p", { choice: ["a", "b"] }); return pick.length;',
    'const child = await invokeWorkflow({ child: "a" }); return child.result.length;',
    'const child = await invokeWorkflow({ child: "a" }); return child.runId;',
  ].map((body) => [answered(body), "WF_DATA_FLOW"]),
  ...[
    "log(plan.note);",
    "return plan.steps[0];",
    "if (plan.ok) return 1;",
    'if (plan.kind === "other") return 1;',
    "return plan.size + 1;",
    "log(`${plan}`);",
    "log(plan.size);",
    "return plan.steps.map((step) => () => 1);",
  ].map((body) => [planned(body), "WF_DATA_FLOW"]),
  [standard('await agent("p", { lable: "a" });'), "WF_OPTION_UNKNOWN"],
  [standard('await agent("p", { colourScheme: "a" });'), "?WF_OPTION_UNKNOWN"],
  [standard('phase("a"); phase("a");', "", phases("a", "A")), "WF_PHASE_DUPLICATE_DECLARATION"],
  [standard('phase("A");', "", phases("a")), "WF_PHASE_CASE_MISMATCH"],
  [standard('phase("a"); phase("b");', "", phases("a")), "WF_PHASE_UNDECLARED"],
  [standard('phase("a");', "", phases("a", "b")), "?WF_PHASE_UNUSED_DECLARATION"],
  [standard('phase("b"); phase("a");', "", phases("a", "b")), "?WF_PHASE_ORDER_DRIFT"],
  [standard('phase("any"); return agent(dsl.projectRoot());')],

  [ordinary(EVERYDAY)],
  ["const run = ({ agent }) => agent('p');\nexport { run as default };"],
  ["export async function runWorkflow(api) { return api.agnet('p'); }", "WF_CALL"],
  ["export const meta = {};", "WF_RUN_EXPORT"],
  [ordinary("", 'export const meta = { outputDir: "a" };'), "WF_POLICY"],
  [ordinary("return process.cwd() + fs;", 'import fs from "node:fs";'), "?WF_IMPORT"],
  [ordinary("", 'import "./a.mjs";'), "WF_IMPORT"],
  [ordinary("", 'import "./a.mjs"; export const meta = { identityCoverage: "entry-only" };'), "?WF_IMPORT"],
  ...["return inptu;", "return process.cwd();", "return now();", "return args;"].map((body) => [
    ordinary(body),
    "WF_IDENTIFIER",
  ]),
  [ordinary("const { paralel } = dsl;"), "WF_CALL"],
  [ordinary("await parallel([], { limit: 2 });"), "WF_OPTION_UNKNOWN"],
  [ordinary('const options = { lable: "a" }; log(input, options); await agent("p", options);'), "WF_OPTION_UNKNOWN"],
  [ordinary('await agent("p", { ...BASE, label: "a" });', "const BASE = { readonly: true };"), "WF_OPTION_UNKNOWN"],
  [ordinary('await agent("p", { ...a, label: "a" });', "const a = { readOnly: true, ...b }, b = { ...a };")],
  ...[
    "items().forEach(async (item) => { await agent(item); });",
    "items().map((item) => agent(item));",
    "return items().map((item) => agent(item));",
    "const all = items().map((item) => agent(item)); return all.join();",
  ].map((body) => [ordinary(body), "?WF_AWAIT_MISSING"]),
  [ordinary("const all = []; items().forEach((item) => all.push(agent(item))); return Promise.all(all);")],
  [ordinary("const all = []; for (const item of items()) all.push(agent(item)); return parallel(all);"), "WF_THUNK"],
  [ordinary("const all = []; for (const item of items()) all.push(() => agent(item)); return parallel(all);")],
  [ordinary("return pipeline(items(), [(item) => agent(item)]);"), "WF_THUNK"],
  [ordinary('await agent("p", { workspaceMode: "tree" });'), "WF_POLICY"],
  [ordinary('await agent("p", { schema: { items: ITEM } });', 'const ITEM = { type: "strnig" };'), "WF_POLICY"],
  [ordinary('await agent("p", { schema: { type: "object", requird: ["a"] } });'), "WF_OPTION_UNKNOWN"],
  [ordinary('await agent("p", { schema: { items: { type: "string", colourScheme: 1 } } });'), "?WF_OPTION_UNKNOWN"],
  [ordinary('await agent("p", { schema: { "x-order": 1, $anchor: "a", properties: { requird: {} } } });')],
  [ordinary('await agent("p", { schema: { $ref: "#/$defs/none" } });'), "WF_POLICY"],
  ...[
    'agent("p");',
    'const a = agent("p");',
    'const a = agent("p"); return agent(`See ${a}`);',
    'return await agent("p").trim();',
    "const [a] = parallel([]);",
    "for (const a of parallel([])) log(a);",
    'const ask = async () => "a"; if (ask() === "a") return 1;',
    'return JSON.parse(agent("p"));',
    'return { text: agent("p") };',
    "return await items().map((item) => agent(item));",
  ].map((body) => [ordinary(body), "WF_AWAIT_MISSING"]),
  ...[
    'await parallel([agent("a"), () => agent("b")]);',
    "const jobs = items().map(async (item) => item); await parallel(jobs);",
    "const ask = (item) => agent(item); await parallel(items().map(ask));",
    'await parallel(() => agent("a"));',
    'await pipeline(items(), agent("a"));',
  ].map((body) => [ordinary(body), "WF_THUNK"]),
  ...[
    "(previous, item) => agent(`${item}: ${previous}`)",
    "(previous, originalItem) => agent(previous, { label: originalItem })",
    "async function (previous, bug) { return agent(`Fix ${bug.title}`); }",
    "(previous, bug) => { const { title } = bug; return title; }",
    "(previous, { path }) => agent(path)",
    "(previous, x) => agent(x)",
    "(previous, q) => agent(`${q} ${previous}`)",
    "(previous, _, index) => agent(`${index}`)",
    "verify",
    "...[verify]",
  ].map((stage) => [staged(stage), "WF_PIPELINE_STAGE"]),
  [staged("(previous, dimension) => agent(`${dimension} ${previous}`)"), "?WF_PIPELINE_STAGE"],
  ...[
    "(previous, index) => agent(`${index}: ${previous}`)",
    "(previous, itemIndex) => agent(previous, { label: `v${itemIndex}` })",
    "(previous, i) => ({ previous, i })",
    "(previous, item) => items()[Math.floor(item / 2)]",
    "(previous, which) => items()[which]",
    "(previous, which) => which.toFixed(0)",
    "(previous, _item) => previous",
    "(previous, options = {}) => agent(previous, { ...options })",
    "(...all) => all[0]",
  ].map((stage) => [staged(stage)]),
  [standard("return pipeline(items(), (text, item) => agent(`${item} ${text}`));"), "WF_PIPELINE_STAGE"],
  ...[
    'await agent("p");',
    'await agent("p", { model: "haiku", label: "opus" });',
    'await agent("p", { model: input });',
  ].map((body) => [cast(body), "?WF_PHASE_MODEL"]),
  ...[
    'await agent("p", { model: "p/opus" });',
    'await agent("p", { model: "anthropic/claude-opus-4" });',
    'const model = input ?? "opus"; await agent("p", { model });',
    'await agent("p", { model: meta.phases[0].model });',
  ].map((body) => [cast(body)]),
  [ordinary("return [new Intl.Collator(), crypto.randomUUID(), RegExp.prototype];")],
  ...["return RegExp.$1;", 'return RegExp["$&"];', "return crypto.subtle;", "return Atomics;"].map((body) => [
    ordinary(body),
    "WF_IDENTIFIER",
  ]),
  [ordinary("return RegExp.$1 + crypto.subtle;", 'import "node:os";'), "?WF_IMPORT"],
  [ordinary("const crypto = { subtle: 1 }; return crypto.subtle;")],
  [ordinary('for (const name of ["a"]) phase(name);', `export const meta = { ${phases("a")} };`)],
  [ordinary('const end = () => phase("b"); phase("a"); end();', `export const meta = { ${phases("a", "b")} };`)],
  [ordinary('phase("c");', `export const meta = { ${phases("c", "d")} };`), "?WF_PHASE_UNUSED_DECLARATION"],
];

export const CLAUDE = [
  [
    claude(
      `phase("Find");
      const options = { effort: "high" };
      const found = await agent(args?.task ?? "x", { schema: { type: "object" }, model: "opus", effort: "low", isolation: "worktree",
        agentType: "Explore", stallMs: 5, disallowedTools: ["Bash"], label: undefined });
      const checked = await pipeline(found.bugs, (bug, item, index) => agent(\`\${bug} \${index}\`, { phase: "Verify" }).then((v) => ({ ...item, v })));
      while (budget.total && budget.remaining() > 0) { const phase = 1; await workflow("other", { phase, options }); }
      return checked.filter(Boolean);`,
      phases("Find", "Verify"),
    ),
  ],
  [claude('phase("a"); phase("b");', phases("a")), "?WF_PHASE_UNDECLARED"],
  [claude('phase("a"); await agent("p");', OPUS), "?WF_PHASE_MODEL"],
  [claude("return pipeline(args, (previous, item, index) => agent(`${item.path} ${index}`));")],
  [claude('await agent("p", { efort: "low" });'), "WF_OPTION_UNKNOWN"],
  [claude("return await parallel(args.map((x) => agent(x)));"), "WF_THUNK"],
  [claude('const found = agent("p"); return found.bugs;'), "WF_AWAIT_MISSING"],
  [claude("return items();"), "WF_IDENTIFIER"],
  [claude('await phase("a", () => agent("p"));'), "WF_CALL"],
  [claude('export const main = () => agent("p");'), "WF_RUN_EXPORT"],
  [claude('async function main() { return await agent("p"); }\nawait main();'), "?WF_RUN_EXPORT"],
  [claude('export async function main() { return await agent("p"); }\nreturn main();')],
  [claude('export const main = () => agent(prompt());\nexport const prompt = () => "p";'), "WF_RUN_EXPORT"],
  [claude('export const unused = () => 1;\nexport const answer = await agent("p");')],
  [claude('return agent("p", { schema: null });')],
  [claude('const kinds = []; kinds.push(args); return agent("p", { schema: { enum: kinds } });')],
  [claude('const schema = { enum: [] }; schema.enum = args; return agent("p", { schema });')],
  [claude('const kinds = []; log(kinds.join()); return agent("p", { schema: { enum: kinds } });'), "WF_POLICY"],
  [claude('await import("node:fs");'), "WF_IMPORT"],
  [entry('return agent("p");')],
  [entry("return budget;"), "WF_IDENTIFIER"],
];

export const ORCHESTRATION = [
  ...FULL.map((source) => [source]),
  [ordinary(""), "WF_META_PROFILE"],
  [standard("return dsl.now();"), "WF_AUTHORING_SUBSET"],
  [standard('await agent("p", { label: "a", choices: ["a", "b"] });'), "WF_AUTHORING_SUBSET", "WF_OPTION_UNKNOWN"],
  [standard('await agent("p");'), "WF_AGENT_LABEL_MISSING"],
  [standard('const label = "a"; await agent("p", { label });'), "WF_AGENT_LABEL_MISSING"],
  [standard('await agent("p", { label: "a" }); await agent("q", { label: "a" });'), "WF_AGENT_LABEL_DUPLICATE"],
];
