// What docs/architecture.md says of the source, and facts that two files must agree on.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { IN_RUN, RUNS } from "./support/layout.js";
import { PACKAGE_ROOT } from "./support/pi-versions.js";
import { scratch } from "./support/scratch.js";

const SRC = join(PACKAGE_ROOT, "src");
const read = (path) => readFileSync(join(PACKAGE_ROOT, path), "utf8");
const page = read("docs/architecture.md");

/** The package exports none of these. */
function internals(...files) {
  const outfile = join(scratch(), "internals.mjs");
  const input = files.map((file) => `export * from "./${file}";`).join("");
  const flags = ["--bundle", "--platform=node", "--format=esm", "--log-level=error", `--outfile=${outfile}`];
  execFileSync(join(PACKAGE_ROOT, "node_modules/.bin/esbuild"), flags, { cwd: SRC, input });
  return import(outfile);
}

test("every file that the page names by its folder exists", () => {
  const named = [...page.matchAll(/`((?:worker|host|model|protocol|extension)\/[\w/.-]+)`/g)].map(([, path]) => path);
  expect(named.length).toBeGreaterThan(40);
  expect(named.filter((path) => !existsSync(join(SRC, path)))).toEqual([]);
});

test("one call passes through at most 20 files, and on the host none imports an earlier one but for its types", () => {
  const files = [...page.matchAll(/^\| \d+ \| `(.*?)`/gm)].map(([, path]) => path);
  const onHost = files.filter((path) => path.startsWith("host/"));
  const importsOf = (path) =>
    [...read(`src/${path}`).matchAll(/^import \{[^}]*\} from "(\..*)\.js";/gm)].map(([, to]) =>
      join(path, "..", `${to}.ts`),
    );
  const backwards = onHost.flatMap((path, n) =>
    importsOf(path).flatMap((to) => (onHost.slice(0, n).includes(to) ? `${path} → ${to}` : [])),
  );
  expect([files.length <= 20, onHost.length > 10, backwards]).toEqual([true, true, []]);
});

test("no source outside the store spells a path of the evidence", () => {
  const paths = [RUNS, ...Object.values(IN_RUN).filter((path) => path.includes("/"))];
  const names = paths.filter((path) => path.endsWith("ndjson")).map((path) => path.split("/").at(-1));
  const spelling = readdirSync(SRC, { recursive: true })
    .filter((file) => file.endsWith(".ts"))
    .filter((file) => [...paths, ...names].some((path) => read(`src/${file}`).includes(path)));
  expect(spelling).toContain("host/store/layout.ts");
  expect(spelling.filter((file) => !file.startsWith("host/store/"))).toEqual([]);
});

test("the workflow tool offers each field of a launch that is a model's to give, and no other", async () => {
  const { WORKFLOW_PARAMETERS, workflowDefinition, requestSchema, budgetSchema } = await internals(
    "extension/tools/definitions.ts",
    "model/launch.ts",
  );
  const { properties } = WORKFLOW_PARAMETERS;
  const ownFields = ["action", "options", "runId", "background", "name", "scriptPath", "script"];
  const withheld = [
    "notify",
    "replies",
    "target",
    "targetKind",
    "trust",
    "plan",
    "recoverInterrupted",
    "waitForQuotaMs",
    "commandConcurrency",
    "namedArgs",
    "sendIgnored",
  ];
  expect([...Object.keys(properties), ...withheld].sort()).toEqual(
    [...Object.keys(requestSchema.shape), ...ownFields].sort(),
  );
  expect(Object.keys(properties.budget.properties)).toEqual(Object.keys(budgetSchema.shape));
  const declared = workflowDefinition({}).parameters.properties;
  const guide = readFileSync(join(SRC, "extension/tools/guide.ts"), "utf8").match(/# More parameters.*The manual/s)[0];
  const names = Object.keys({ ...properties, ...budgetSchema.shape });
  expect(names.filter((name) => !declared[name] && !guide.includes(name))).toEqual([]);
});

test("the types declare exactly the options that agent() takes", async () => {
  const { AGENT_OPTION_NAMES } = await internals("model/options.ts");
  const declared = read("types/dsl.d.ts")
    .match(/interface AgentOptions .*?interface Limits .*?\n\}/s)[0]
    .match(/(?<=^ {2})\w+/gm);
  // These four decide the type of the answer, so the overloads of agent() declare them.
  expect([...declared, "choice", "choiceFallback", "schema", "result"].sort()).toEqual(AGENT_OPTION_NAMES.toSorted());
});
