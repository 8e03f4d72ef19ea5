import { createHash } from "node:crypto";
import { readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { runWorkflow } from "pi-workflow-host";
import { describe, expect, test } from "vitest";
import { js, person } from "../commands/support.js";
import { git, repository } from "../support/git.js";
import { fakeRunner, journalOf, workflow } from "../support/library.js";
import { refusalOf, resume } from "../support/resume.js";
import { scratch, writeFiles } from "../support/scratch.js";

const ENTRY = "a.workflow.ts";
const SHELF = ".locus-pi/workflows";

async function run(files, { cwd = scratch(), answer, runner = fakeRunner(answer), ...options } = {}) {
  writeFiles(cwd, files);
  return { ...(await runWorkflow({ target: ENTRY, cwd, runner, ...options })), cwd, runner };
}

const using = (imports, body = "return 1;") => ({ [ENTRY]: `${imports}\n${workflow(js(body))}` });
const placeOf = ({ failureDiagnostic: { scriptPath, line, column } }) => [scriptPath, line, column];

describe.each([
  ["in the sandbox", "", {}],
  ["with full access", 'import "node:os";', { trust: true }],
])("%s", (_, access, options) => {
  test("files of each kind, re-exports, types and zod are imported, and cycles run in Node's order", async () => {
    const imports = `import { z } from "zod"; import zod, * as all from "zod/v4";
      import type { Gone } from "no-such-package"; import { type Also } from "./nowhere.js";
      import { Unmarked } from "./types.js"; import Unused, { Shape, twice, order, ns } from "./lib/index.js";
      import data from "./data.json" with { type: "json" }; import same from "./lib/../data.json";
      export function hoisted(): "字😀é" | Gone | Also | Unmarked | Unused | Shape { return "entry"; }
      order.push("entry");`;
    const body = `const parsed = z.object({ n: z.number() }).safeParse({ n: "x" });
      return [twice(data.n), data === same, Object.keys(data), order, ns.plain, parsed.error.issues[0].message,
        zod.string === all.string, typeof process];`;
    const files = {
      ...using(imports, body),
      "package.json": { type: "commonjs" },
      "data.json": '\ufeff{\r\n"n": 2, "__proto__": 1 }',
      "lib/index.ts":
        'export * from "./math.mjs"; export * as ns from "./plain.js"; export type { A } from "./gone.js";',
      "lib/math.mjs": `${access} import { hoisted } from "../${ENTRY}"; import "./index.ts";
        export const twice = (n) => 2 * n, order = [await hoisted() + " seen by math"];`,
      "lib/plain.js": "export const plain = true;",
    };
    const { result, error, scriptIdentity } = await run(files, options);
    expect(error ?? result).toEqual([
      4,
      true,
      ["n", "__proto__"],
      ["entry seen by math", "entry"],
      true,
      "Invalid input: expected number, received string",
      true,
      access ? "object" : "undefined",
    ]);
    expect(scriptIdentity).toMatchObject({ executionSource: "snapshot", unboundDependencies: [] });
    for (const name of [ENTRY, "data.json", "lib/index.ts"])
      expect(readFileSync(join(scriptIdentity.snapshotPath, name), "utf8")).toBe(files[name]);
  });

  test("a no-break space is a space in code, and stays in text", async () => {
    const helper = `${access} export~async function f() { return [{ "a~b": \`~\${1}~\` }, /~/.source].map(x~=>~x); }`;
    const files = { ...using('import { f } from "./h.js";', "return f();"), "h.js": helper.replaceAll("~", "\u00a0") };
    const { result, error } = await run(files, options);
    expect(error ?? result).toEqual([{ "a\u00a0b": "\u00a01\u00a0" }, "\u00a0"]);
  });

  test("a throw in a TypeScript helper names its own line and column", async () => {
    const line =
      'import "./b.js"; export async function f<T>(s: "字😀", n?: T) { await n; throw (new Error(s) as Error); }';
    const helper = `\ufeff${access}\r\ninterface A {\r\n}\r\n${line}`;
    const files = { ...using('import { f } from "./h.js";', 'await f("no");'), "h.ts": helper, "b.js": "" };
    // V8 points at `new`, and QuickJS at the last argument.
    const column = line.indexOf(access ? "new Error" : "s) as") + 1;
    expect(placeOf(await run(files, options))).toEqual(["h.ts", 4, column]);
  });

  test.each([
    'export { meta } from "./m.js";',
    'import { meta as base } from "./m.js"; export const meta = { ...base };',
    "const meta = { inputSchema: {} }; export { meta };",
  ])("an inputSchema that `%s` hides is not ignored", async (head) => {
    const files = { ...using(access + head, 'return agent("x");'), "m.js": "export const meta = { inputSchema: {} };" };
    const { error, runner } = await run(files, { ...options, input: "text" });
    expect([error, runner.prompts]).toEqual([expect.stringMatching(/Spell it out/), []]);
  });

  test("a helper keeps its branch across await, and its timers and chance replay", async () => {
    const helper = `${access} import { z } from "zod";
      export async function work({ agent, phase }: any, name: string) {
        phase(name);
        await new Promise((done) => setTimeout(done, name === "a" ? 5 : 1));
        await agent(name + crypto.randomUUID(), { label: name });
        return z.string().refine(async () => agent("again " + name, { label: name + name })).parseAsync("");
      }`;
    const body = 'await parallel(["a", "b"].map((name) => () => work(dsl, name))); throw new Error("late");';
    const first = await run({ ...using('import { work } from "./h.ts";', body), "h.ts": helper }, options);
    const calls = journalOf(first, "agent_end").map(({ label, phase }) => `${label} in ${phase}`);
    expect(calls.sort()).toEqual(["a in a", "aa in a", "b in b", "bb in b"]);
    const again = await resume(first, options);
    expect([again.error, again.runner.prompts]).toEqual(["late", []]);
  });
});

test("one file keeps the hash of its bytes, in TypeScript and with zod too", async () => {
  const files = using('import { z } from "zod";', "return z.number().parse(1 as number);");
  const { result, scriptIdentity } = await run(files);
  expect([result, scriptIdentity.scriptSha256]).toEqual([1, createHash("sha256").update(files[ENTRY]).digest("hex")]);
  expect(readFileSync(scriptIdentity.snapshotPath, "utf8")).toBe(files[ENTRY]);
});

describe("refusals", () => {
  test.each([
    ["\n\tconst 字 = '😀'; let a: = 1;", /^h\.ts:2:25: Unexpected token/],
    ["\n  enum A {}", /^h\.ts:2:3: TypeScript enum is not supported\. Types are only erased/],
    ["let a: 1; let a;", /^h\.ts:1:15: .*already been declared/],
    ['\nimport "fs";', /^h\.ts:2:1: This uses fs\. Write "node:fs"/],
    ['\nimport "lodash";', /^h\.ts:2:1: This uses lodash.*hash does not cover.*"entry-only"/],
    ['import "zod/mini";', /^h\.ts:1:1: This uses zod\/mini.*import \{ z \} from "zod"/],
    ["let a = <string>b;", /^h\.ts:1:9: .*angle-bracket/],
    ['import("./b.js");', /^h\.ts:1:1: This uses import\(\)/],
    ['import "../x.js";', /^h\.ts:1:1: "\.\.\/x\.js" is outside the project/],
    ['import "./out.js";', /"\.\/out\.js" links outside the project/],
    ['import "./b";', /"\.\/b" is not a file\. Write "\.\/b\.js"/],
    ['import "./notes.md";', /does not end in .*promptFile/],
    ['import "./bad.json";', /^bad\.json: it is not valid JSON\. Use/],
    ['import "./latin.js";', /^latin\.js: it is not UTF-8/],
    ['export { b, T } from "./b.js";', /^h\.ts:1:13: "\.\/b\.js" does not export "T".*type/],
    ['export { n } from "./d.json";', /only a default export/],
  ])("`%s` in a helper", async (helper, said) => {
    const cwd = scratch({ "b.js": "export const b = 1;", "notes.md": "", "bad.json": "[pin]", "d.json": { n: 1 } });
    writeFileSync(join(cwd, "latin.js"), Buffer.from([0xe9]));
    symlinkSync(join(scratch({ "x.js": "" }), "x.js"), join(cwd, "out.js"));
    const { refused, error } = await run({ ...using('import "./h.js";'), "h.ts": helper }, { cwd });
    expect([refused, error]).toEqual([true, expect.stringMatching(said)]);
  });

  test("a TypeScript file that is nested too deeply spoils no later one", async () => {
    const nested = `return ${"(".repeat(9000)}1${")".repeat(9000)};`;
    for (let n = 0; n < 6; n++) expect((await run(using("", nested))).error).toMatch(/nested too deeply/);
    expect((await run(using("", "return 1 as number;"))).result).toBe(1);
  });

  test("inline source has zod but no files, and Claude Code's dialect has neither", async () => {
    const cwd = scratch({ "b.js": "" });
    const inline = (source) => runWorkflow({ source, cwd, runner: fakeRunner() });
    expect((await inline(`import { z } from "zod";${workflow("return z.int().parse(3);")}`)).result).toBe(3);
    expect((await inline(`import "./b.js";${workflow("")}`)).error).toMatch(/inline source has no folder/);
    for (const name of ["./b.js", "zod"])
      expect((await run({ "c.js": `import "${name}"; return 1;` }, { cwd, target: "c.js" })).error).toMatch(
        /has no modules/,
      );
  });

  test("the size limit covers the set, and a large set under it runs", async () => {
    const large = `export default "${"x".repeat(40_000)}" as string;`;
    const imports = 'import b from "./b.ts"; import c from "./c.ts";';
    const files = { ...using(imports, "return b.length + c.length;"), "b.ts": large, "c.ts": large };
    expect((await run(files)).result).toBe(80_000);
    writeFiles(process.env.HOME, { ".locus-pi/settings.json": { limits: { scriptBytes: 60_000 } } });
    expect((await run(files)).error).toMatch(/"\.\/c\.ts" brings the script's files to 80,.*limits\.scriptBytes/);
  });

  test("the user's own workflow imports from their folder of workflows, and from nowhere else at home", async () => {
    writeFiles(process.env.HOME, {
      [`${SHELF}/mine/mine.workflow.ts`]: `import n from "../lib/n.json";${workflow("return n;")}`,
      [`${SHELF}/lib/n.json`]: "7",
      [`${SHELF}/nosy.workflow.mjs`]: `import n from "../other.json";${workflow("return n;")}`,
      ".locus-pi/other.json": "8",
    });
    expect((await run({}, { target: "mine" })).result).toBe(7);
    expect((await run({}, { target: "nosy" })).error).toMatch(/is outside .*workflows/);
  });

  test("a name cannot be both a .mjs and a .ts workflow", async () => {
    for (const dir of [SHELF, `${SHELF}/w`]) {
      const files = { [`${dir}/w.workflow.ts`]: "", [`${dir}/w.workflow.mjs`]: "" };
      expect((await run(files, { target: "w" })).error).toMatch(/have the same name/);
    }
  });
});

describe("consent", () => {
  test("a node: import in a helper needs full access, until any file changes", async () => {
    const files = { ...using('import "./h.js";'), "h.js": 'import "node:os";' };
    const cwd = scratch();
    expect(await refusalOf(run(files, { cwd }))).toMatch(/^consent_required: .*node:os/);
    await run(files, { cwd, operator: person(1).operator });
    expect((await run(files, { cwd })).ok).toBe(true);
    expect(await refusalOf(run({ "h.js": 'import "node:os"; ' }, { cwd }))).toMatch(/^consent_required/);
  });

  test("a helper's commands are listed and run, however sh reaches it, and no others are", async () => {
    const helper = js(`import { dedent as text } from "./text.js";
      export const quiet = (dsl) => dsl.sh({ check: false });
      export async function all(dsl, sh, exec: any, tools) {
        const done = [await dsl.sh´echo 1´, await sh´echo 2´, await exec´echo 3$N´, await tools.go´echo 4´];
        return [...done.map(({ stdout }) => stdout.trim()), text´echo 6´, String.raw´echo 7´,
          await eval("sh´echo " + "8´").catch(({ message }) => message)];
      }`);
    const body = `await quiet(dsl)´echo 5´; return all(dsl, dsl.sh, dsl.sh({ env: { N: "!" } }), { go: dsl.sh });`;
    const files = {
      ...using('import { all, quiet } from "./h.js";', body),
      "h.ts": helper,
      "text.js": "export function dedent([text]) { return text; }",
    };
    const { asked, operator } = person(1);
    const { result, error, cwd } = await run(files, { operator });
    expect(error ?? result).toEqual([
      "1",
      "2",
      "3!",
      "4",
      "echo 6",
      "echo 7",
      expect.stringContaining("not a template"),
    ]);
    expect(
      asked
        .join()
        .match(/(?<=echo )\d/g)
        .sort(),
    ).toEqual(["1", "2", "3", "4", "5"]);
    expect(await refusalOf(run({ "h.ts": helper.replace("echo 1", "echo 9") }, { cwd }))).toMatch(/^consent_required/);
  });
});

test("a runner's gates see each import from outside the folders of workflows, once for a saved child", async () => {
  const seen = [];
  const read = ({ input }, _signal, { perform }) => {
    seen.push(basename(input.path));
    return perform(input.path.endsWith("moved.json") ? { path: "elsewhere" } : input);
  };
  const body = `const keys = ["a", "b", "c"], invoke = (name, key) => dsl.invokeWorkflow({ name, key, keys });
    return [(await invoke("kid", "a")).result, (await invoke("kid", "b")).result, await invoke("nosy", "c").catch(String)];`;
  const files = {
    ...using('import "./h.js";', body),
    "h.js": "",
    "open.json": "1",
    "moved.json": "2",
    [`${SHELF}/own.json`]: "3",
    [`${SHELF}/kid.workflow.ts`]: `import n from "../../open.json"; import "./own.json";${workflow("return n;")}`,
    [`${SHELF}/nosy.workflow.ts`]: `import n from "../../moved.json";${workflow("return n;")}`,
  };
  const { result } = await run(files, { runner: Object.assign(fakeRunner(), { read }) });
  expect(result).toEqual([1, 1, expect.stringMatching(/may not import moved\.json: A gate reads another/)]);
  expect(seen).toEqual(["h.js", "open.json", "moved.json"]);
});

describe("later runs", () => {
  const prompts = (second) => ({ "lib/p.ts": `export const prompts: string[] = ["one", "${second}", "three"];` });
  const FILES = {
    ...using(
      'import { prompts } from "./lib/p.js";',
      'await parallel(prompts.map((p) => () => agent(p))); throw new Error("late");',
    ),
    ...prompts("two"),
  };

  test("an edited helper is no drift, and reruns only the calls that it changes, after git clean too", async () => {
    const first = await run({}, { cwd: repository(FILES) });
    git(first.cwd, "clean", "-ffdx");
    writeFiles(first.cwd, prompts("changed"));
    const again = await resume(first);
    expect([again.runner.prompts, again.warnings]).toEqual([["changed"], undefined]);
    expect(again.scriptIdentity.scriptSha256).not.toBe(first.scriptIdentity.scriptSha256);
  });

  test("the project's JSON is drift though it is imported, and a workflow's own is not", async () => {
    const imports = `import "./package.json"; import "./${SHELF}/own.json";`;
    const body = 'await dsl.readFile("package.json"); await dsl.glob("**"); await agent("x"); throw new Error("late");';
    const cwd = repository({ ...using(imports, body), "package.json": "1", [`${SHELF}/own.json`]: "1" });
    const first = await run({}, { cwd });
    writeFiles(cwd, { "package.json": "2", [`${SHELF}/own.json`]: "2" });
    const refusal = await refusalOf(resume(first));
    expect(refusal).toContain("package.json");
    expect(refusal).not.toContain("own.json");
  });

  test("the digest is the same in another folder, and a run whose copy of a helper was changed is not resumed", async () => {
    const first = await run(FILES);
    const moved = Object.fromEntries(Object.entries(FILES).map(([name, text]) => [`sub/${name}`, text]));
    expect((await run(moved, { target: `sub/${ENTRY}` })).scriptIdentity.scriptSha256).toBe(
      first.scriptIdentity.scriptSha256,
    );
    const copy = join(first.scriptIdentity.snapshotPath, "lib/p.ts");
    rmSync(copy);
    writeFileSync(copy, "");
    expect(await refusalOf(resume(first))).toMatch(/copy of the script was changed/);
  });

  test("a handoff is continued only with the helpers that asked", async () => {
    const body = `if (input) return word;
      const questions = [{ id: "q", kind: "text", prompt: "Go?" }], continuationArtifactRefs = [dsl.publishArtifact("a", "a")];
      dsl.awaitOperator({ reason: "r", operatorHandoff: { title: "t", questions, continuationArtifactRefs } }); return 0;`;
    const helper = (word) => ({ "h.ts": `export const word = "${word}";` });
    const files = { ...using('import { word } from "./h.js";', body), ...helper("old") };
    const { cwd, runId, operatorHandoff, scriptIdentity } = await run(files, { noOperator: false });
    const next = {
      cwd,
      input: "yes",
      continuation: { originRunId: runId, artifactRefs: operatorHandoff.continuationArtifactRefs },
    };
    expect(await refusalOf(run(helper("new"), next))).toContain(`Put back ${scriptIdentity.snapshotPath},`);
    expect((await run(helper("old"), next)).result).toBe("old");
  });

  test.each([
    ["sandboxed", "", {}],
    ["full-access", 'import "node:os";', { trust: true }],
  ])("each %s saved child has its own modules, and its helper is named when it throws", async (_, access, options) => {
    const body = `const keys = ["a", "b", "c"], invoke = (key) => dsl.invokeWorkflow({ name: "kid", key, keys, input: key });
      return [next(), (await invoke("a")).result, (await invoke("b")).result, await invoke("c").catch((error) => error.message)];`;
    const { result } = await run(
      {
        ...using(`import { next } from "./${SHELF}/shared/count.js";`, body),
        [`${SHELF}/kid.workflow.ts`]: `import { next } from "./shared/count.js";${workflow("return next(input);")}`,
        [`${SHELF}/shared/count.ts`]: `${access} let n = 0;\nexport function next(key?: string) { if (key === "c") throw new Error("no"); return ++n; }`,
      },
      options,
    );
    expect(result).toEqual([1, 1, 1, expect.stringContaining(`${SHELF}/shared/count.ts:2,`)]);
  });
});
