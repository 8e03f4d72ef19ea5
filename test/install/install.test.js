import { existsSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { git } from "../support/git.js";
import { startModelServer } from "../support/model-server.js";
import { EARLIER_PI, PACKAGE_ROOT, PIS } from "../support/pi-versions.js";
import { scratch, writeFiles } from "../support/scratch.js";
import { serve, sh, snapshot, user } from "./support.js";

const NAME = "pi-workflow-host";
const read = (...path) => readFileSync(join(...path), "utf8");

/** Between them these load every built file and every library that is found at run time. */
const PROJECT = {
  ".agents/agents/terse.md": "---\nname: terse\ndescription: Says little.\n---\nBe terse.",
  "job.workflow.mjs": `export default async function ({ agent }) {
    const schema = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
    const { n } = await agent("count", { schema });
    const host = new TextDecoder().decode(new TextEncoder().encode(new URL("http://here/").host));
    return structuredClone(await agent(\`\${n} \${host}\`, { agent: "terse" }));
  }`,
  "full.workflow.mjs": 'import { sep } from "node:path";\nexport default () => "separator " + sep;',
  "wrong.workflow.mjs": "export default ({ agent }) => agent(missing);",
};

let root, model, repository, server, built;

beforeAll(async () => {
  root = realpathSync(mkdtempSync(join(tmpdir(), "pwh-install-")));
  process.env.TMPDIR = root;
  model = await startModelServer(({ prompt, tools, system }) =>
    tools.includes("workflow_return")
      ? { calls: [["workflow_return", { value: { n: 3 } }]] }
      : `${system.includes("Be terse.") ? "terse" : "plain"}: ${prompt}`,
  );
  repository = snapshot();
  server = await serve(repository);
});

afterAll(() => {
  model?.close();
  server?.close();
  rmSync(root, { recursive: true, force: true });
});

/** A clone after the README's `npm ci`, and its tarball. */
function clone() {
  built ??= (async () => {
    const me = user(EARLIER_PI, model.url);
    git(me.cwd, "clone", "--quiet", repository, ".");
    await sh(me, "npm", "ci");
    const into = scratch();
    const [{ filename, files }] = JSON.parse(await sh(me, "npm", "pack", "--json", "--pack-destination", into));
    return { me, folder: me.cwd, tarball: join(into, filename), files: files.map(({ path }) => path) };
  })();
  return built;
}

/** Pi finds the package through `piArgs`, or else in its settings. */
async function expectMainJob(me, cli, ...piArgs) {
  const prompts = [
    "/workflows run job.workflow.mjs",
    "/workflows run full.workflow.mjs --trust",
    "/skill:locus-pi-workflow-run",
  ];
  const said = await sh(me, "pi", "--no-session", ...piArgs, "--mode", "json", "-p", ...prompts);
  expect(said).toContain("terse: 3 here");
  expect(said).toContain("separator /");
  expect(said).toContain('<skill name=\\"locus-pi-workflow-run\\"');
  expect(said.match(/"workflowStatus":"\w+"/g)).toEqual(Array(4).fill('"workflowStatus":"completed"'));

  await expect(sh(me, cli, "check", "wrong.workflow.mjs")).rejects.toThrow(/wrong.workflow.mjs:1:\d+.*missing/);
  expect(await sh(me, cli, "run", "job.workflow.mjs", "--rehearse")).toContain("[rehearsal]");
  await sh(me, cli, "report", "last", "--out", "report.html");
  expect(read(me.cwd, "report.html")).toMatch(/<style.*job\.workflow\.mjs/s);
}

/** Compiles consumer.mts with no Pi in reach and with every declaration checked, then runs it. */
async function expectLibrary(me) {
  for (const scope of ["@mariozechner", "@earendil-works"])
    expect(existsSync(join(me.cwd, "node_modules", scope))).toBe(false);
  const compilerOptions = { strict: true, skipLibCheck: false, module: "nodenext", lib: ["es2023"], types: [] };
  writeFiles(me.cwd, {
    "consumer.mts": read(PACKAGE_ROOT, "test/install/consumer.mts"),
    "tsconfig.json": { compilerOptions, files: ["consumer.mts"] },
  });
  await sh(me, join(PACKAGE_ROOT, "node_modules/.bin/tsc"));
  expect(JSON.parse(await sh(me, "node", "consumer.mjs"))).toEqual([0, "completed", true]);
}

async function expectOnEachPi(installed, cli) {
  for (const pi of PIS) await expectMainJob(user(pi, model.url, PROJECT), cli, "-e", installed);
}

async function expectAsDependency(source) {
  const me = user(EARLIER_PI, model.url, { "package.json": { private: true } });
  await sh(me, "npm", "install", source);
  await expectLibrary(me);
  await expectOnEachPi(join(me.cwd, "node_modules", NAME), join(me.cwd, "node_modules/.bin/pi-workflows"));
}

describe.concurrent("the package", () => {
  test("holds the built code and what users read, and nothing else", async () => {
    const { folder, files } = await clone();
    const shipped = git(folder, "ls-files", "docs", "examples", "skills", "types").split("\n");
    const top = ["CHANGELOG.md", "LICENSE", "README.md", "bridge.ts", "index.ts", "package.json"];
    expect(files.filter((file) => !file.startsWith("dist/")).sort()).toEqual([...top, ...shipped].sort());

    const dist = files.filter((file) => file.startsWith("dist/"));
    const onDisk = readdirSync(join(folder, "dist"), { recursive: true }).filter((file) => file.includes("."));
    expect(dist.sort()).toEqual(onDisk.map((file) => `dist/${file}`).sort());
    expect(
      dist.filter((file) => !/^dist\/([\w-]+\.(c?js|css|bin)|LICENSES\.txt|types\/.+\.d\.ts)$/.test(file)),
    ).toEqual([]);
    expect(dist.filter((file) => /^dist\/types\/(cli|extension|worker|host\/pi)\//.test(file))).toEqual([]);
    expect(dist.filter((file) => read(folder, file).includes(root))).toEqual([]);
  });

  test("runs, and its types compile, from npm install of a git URL", () =>
    expectAsDependency(`git+${pathToFileURL(repository)}`));

  test("runs, and its types compile, from npm install of the tarball", async () =>
    expectAsDependency((await clone()).tarball));

  test("runs from a global install of the tarball", async () => {
    const prefix = join(scratch(), "a prefix é");
    await sh(user(EARLIER_PI, model.url), "npm", "install", "--global", "--prefix", prefix, (await clone()).tarball);
    await expectOnEachPi(join(prefix, "lib/node_modules", NAME), join(prefix, "bin/pi-workflows"));
  });

  test("rehearses with npm start, and npm link gives its command", async () => {
    const { me } = await clone();
    expect(await sh(me, "npm", "start")).toContain("[rehearsal]");
    const prefix = scratch();
    // Other tests are running this clone's build.
    await sh({ ...me, env: { ...me.env, npm_config_prefix: prefix } }, "npm", "link", "--ignore-scripts");
    const { version } = JSON.parse(read(me.cwd, "package.json"));
    expect(await sh(me, join(prefix, "bin/pi-workflows"), "--version")).toBe(`${version}\n`);
  });

  test.for(PIS)("runs from pi install of a folder, in $name", async (pi) => {
    const { folder } = await clone();
    const me = user(pi, model.url, PROJECT);
    await sh({ ...me, cwd: folder }, "pi", "install", ".");
    await expectMainJob(me, join(folder, "dist/cli.js"));
  });

  test.for(PIS)("builds and runs from pi install of a git URL, with no development tools, in $name", async (pi) => {
    const me = user(pi, model.url, PROJECT);
    await sh(me, "pi", "install", server.url);
    const installed = join(me.env.HOME, ".pi/agent/git/127.0.0.1/owner/host");
    for (const name of ["typescript", "@mariozechner/pi-coding-agent"])
      expect(existsSync(join(installed, "node_modules", name))).toBe(false);
    await expectMainJob(me, join(installed, "dist/cli.js"));
  });
});
