import fs from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, test } from "vitest";
import { shared } from "../support/enclosure.js";
import { hangUp, PACKAGE_ROOT, PI, piProject, until } from "../support/pi.js";
import { writeFiles } from "../support/scratch.js";
import { NAMES } from "./skill-names.js";

const RECORD = ".locus-pi-workflow-skills.v1.json";
const record = (links, owner = "pi-workflow-host") => ({ schema: "locus-pi.workflow-skills.v1", owner, links });
const rows = (place, state) => NAMES.map((name) => `${place} ${name}: ${state}`);

/** Every path under `dir`, with a link's target or a file's text. */
function snapshot(dir) {
  return fs.readdirSync(dir, { withFileTypes: true }).flatMap((entry) => {
    const path = join(dir, entry.name);
    if (entry.isDirectory()) return entry.name === ".pi" ? [] : [path, ...snapshot(path)];
    return `${path}: ${entry.isSymbolicLink() ? fs.readlinkSync(path) : fs.readFileSync(path, "utf8")}`;
  });
}

test(`${PI.name} offers its model each skill once, but for the one that users ask for, also after they were linked`, async () => {
  const { home, model, headless } = await piProject();
  fs.mkdirSync(join(home, ".agents/skills"), { recursive: true });
  fs.symlinkSync(join(PACKAGE_ROOT, "skills", NAMES[0]), join(home, ".agents/skills", NAMES[0]));
  await headless("/skill:locus-pi-workflow-create-detailed Count the files");
  const [{ system, prompt }] = model.requests;
  expect(system.match(/(?<=<name>)[^<]*locus[^<]*/g).sort()).toEqual(NAMES.filter((name) => !/detailed/.test(name)));
  expect(prompt).toContain("# Create a workflow, in detail");
});

describe("/workflows skills", () => {
  const both = (state) => [...rows("codex/user", state), ...rows("claude/user", state)].join("\n");

  shared(
    async () => {
      const { cwd, home, rpc } = await piProject();
      const session = rpc();
      const told = () => session.events.filter(({ method }) => method === "notify");
      async function skills(line) {
        const seen = told().length;
        session.prompt(`/workflows skills ${line}`);
        return (await until(() => told()[seen])).message;
      }
      async function changesNothing(line, message) {
        const before = [snapshot(home), snapshot(cwd)];
        expect(await skills(line)).toMatch(message);
        expect([snapshot(home), snapshot(cwd)]).toEqual(before);
      }
      const [codex, claude] = [".agents", ".claude"].map((folder) => join(home, folder, "skills"));
      return { cwd, home, codex, claude, session, skills, changesNothing };
    },
    ({ session }) => hangUp(session),
  );

  afterEach(({ cwd, home }) => {
    for (const path of [cwd, home].flatMap((dir) => [join(dir, ".agents"), join(dir, ".claude")]))
      fs.rmSync(path, { recursive: true, force: true });
  });

  test("changes nothing where there are no links", async ({ changesNothing }) => {
    await changesNothing("status", both("absent"));
    await changesNothing("remove", both("absent"));
  });

  test("names what is wrong with its words", async ({ changesNothing }) => {
    await changesNothing("", "takes one of sync, status, remove.");
    await changesNothing("sync --hots codex", 'Did you mean "--host"?');
    await changesNothing("sync --scope", "--scope takes one of user, project.");
    await changesNothing("sync --host codex --host claude", "Give --host only once.");
  });

  test("takes its links back if it cannot make them all", async ({ home, changesNothing }) => {
    // The second host's folder cannot be made, after the first one's links were.
    fs.symlinkSync(join(home, "nowhere"), join(home, ".claude"));
    await changesNothing("sync", /could not be linked: .* Nothing was changed/);
  });

  test("links each skill for both hosts, once, and keeps a record", async ({
    codex,
    claude,
    skills,
    changesNothing,
  }) => {
    expect(await skills("sync")).toBe(both("created"));
    expect(fs.realpathSync(join(claude, NAMES[1]))).toBe(join(PACKAGE_ROOT, "skills", NAMES[1]));
    expect(JSON.parse(fs.readFileSync(join(codex, RECORD), "utf8"))).toEqual(record(NAMES));
    await changesNothing("sync", both("current"));
  });

  test("replaces a stale link and removes a retired one", async ({ home, codex, skills, changesNothing }) => {
    await skills("sync");
    fs.unlinkSync(join(codex, NAMES[0]));
    for (const name of [NAMES[0], "retired"]) fs.symlinkSync(join(home, "moved"), join(codex, name));
    writeFiles(codex, { [RECORD]: `\ufeff${JSON.stringify(record([...NAMES, "retired"]))}\r\n` });
    await changesNothing("status", `codex/user ${NAMES[0]}: stale`);
    expect(await skills("sync --host codex")).toMatch(/external-locus-pi: replaced\n.*retired: removed$/s);
    await changesNothing("status", both("current"));
  });

  test("touches nothing under a record that is another's, damaged or incomplete", async ({
    claude,
    skills,
    changesNothing,
  }) => {
    await skills("sync");
    for (const [content, message] of [
      [record(NAMES, "another-package"), "belongs to another-package"],
      [record([], "another-package"), "belongs to another-package"],
      [record(NAMES.slice(1)), `${NAMES[0]} is not a link that this package made`],
      [record([...NAMES, "../../.agents/skills/x"]), "is not a record that this version knows"],
      ["{", "cannot be read"],
    ]) {
      writeFiles(claude, { [RECORD]: content });
      for (const action of ["sync", "remove", "status"]) await changesNothing(action, message);
    }
  });

  test("removes its own links and nothing else", async ({ codex, claude, skills }) => {
    await skills("sync");
    writeFiles(claude, { [RECORD]: record(NAMES), "mine/SKILL.md": "Mine." });
    expect(await skills("remove")).toBe(both("removed"));
    expect([fs.readdirSync(codex), fs.readdirSync(claude)]).toEqual([[], ["mine"]]);
  });

  test("leaves the user's edited copy of a skill alone", async ({ claude, changesNothing }) => {
    writeFiles(claude, { [RECORD]: record(NAMES), [`${NAMES[3]}/SKILL.md`]: "My edited copy." });
    await changesNothing("status", `claude/user ${NAMES[3]}: conflict`);
    await changesNothing("sync", "Move it away. Nothing was changed.");
  });

  test("links and removes in a project where both hosts share one folder", async ({ cwd, skills }) => {
    fs.mkdirSync(join(cwd, ".agents"));
    fs.symlinkSync(".agents", join(cwd, ".claude"));
    expect(await skills("sync --scope project")).toContain(rows("codex/project", "created").join("\n"));
    expect(fs.readdirSync(join(cwd, ".claude/skills"))).toEqual([RECORD, ...NAMES]);
    await skills("remove --scope project");
    expect(fs.readdirSync(join(cwd, ".claude/skills"))).toEqual([]);
  });
});
