// `/workflows skills`: links to the packaged skills in another agent's folder, and the record of which links are ours.
import fs from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import * as z from "zod";
import { messageOf } from "../../common/errors.js";
import { findProject, ifPresent, readText } from "../../common/files.js";
import type { Invocation } from "../slash/dispatch.js";
import { oneOf, readWords } from "../slash/words.js";

const SKILLS = fileURLToPath(new URL("../skills", import.meta.url));
const RECORD = ".locus-pi-workflow-skills.v1.json";
const SCHEMA = "locus-pi.workflow-skills.v1";
const OWNER = "pi-workflow-host";

const Owned = z.object({
  schema: z.literal(SCHEMA),
  owner: z.literal(OWNER),
  // These names are removed, so none may lead out of the folder.
  links: z.array(z.string().regex(/^[a-z0-9][a-z0-9-]*$/)),
});

type State = "absent" | "current" | "stale" | "conflict";

interface Link {
  name: string;
  state: State;
  /** Where it leads now. */
  target?: string;
  /** Where it should lead. A skill that is no longer packaged has no such place. */
  source?: string;
}

interface Folder {
  dir: string;
  links: Link[];
  /** Why nothing here may be changed, with the fix. */
  problem?: string;
}

function readRecord(path: string): { owned: string[]; problem?: string } {
  const refused = (problem: string) => ({ owned: [], problem: `${path} ${problem}` });
  try {
    const stats = fs.lstatSync(path, { throwIfNoEntry: false });
    if (!stats) return { owned: [] };
    if (!stats.isFile()) return refused("is not a regular file. Move it away.");
    const record = JSON.parse(readText(path));
    if (typeof record?.owner === "string" && record.owner !== OWNER) {
      return refused(`belongs to ${record.owner}. Remove the skills with that package first.`);
    }
    const owned = Owned.safeParse(record).data?.links;
    return owned ? { owned } : refused("is not a record that this version knows. Delete it and the links it lists.");
  } catch (error) {
    return refused(`cannot be read: ${messageOf(error)}. Repair or delete it.`);
  }
}

function inspect(dir: string): Folder {
  const { owned, problem } = readRecord(join(dir, RECORD));
  const packaged = fs.readdirSync(SKILLS).filter((name) => fs.existsSync(join(SKILLS, name, "SKILL.md")));
  const links = [...new Set([...packaged, ...owned])].sort().map((name): Link => {
    const path = join(dir, name);
    const source = packaged.includes(name) ? join(SKILLS, name) : undefined;
    const stats = fs.lstatSync(path, { throwIfNoEntry: false });
    if (!stats) return { name, source, state: "absent" };
    if (!stats.isSymbolicLink() || !owned.includes(name)) return { name, source, state: "conflict" };
    const leadsToSource = source && ifPresent(() => fs.realpathSync(path)) === fs.realpathSync(source);
    return { name, source, target: fs.readlinkSync(path), state: leadsToSource ? "current" : "stale" };
  });
  const conflict = links.find(({ state }) => state === "conflict");
  const inTheWay = conflict && `${join(dir, conflict.name)} is not a link that this package made. Move it away.`;
  return { dir, links, problem: problem ?? inTheWay };
}

type Undo = (() => void)[];

function makeFolder(dir: string, undo: Undo): void {
  if (fs.existsSync(dir)) return;
  makeFolder(join(dir, ".."), undo);
  fs.mkdirSync(dir);
  undo.push(() => fs.rmdirSync(dir));
}

function putRecord(path: string, text: string | Buffer | undefined): void {
  if (text === undefined) return fs.rmSync(path, { force: true });
  const temporary = `${path}.${process.pid}.tmp`;
  try {
    fs.writeFileSync(temporary, text, { flag: "wx" });
    fs.renameSync(temporary, path);
  } finally {
    fs.rmSync(temporary, { force: true });
  }
}

function change({ dir, links }: Folder, linked: boolean, undo: Undo): void {
  const record = (names: string[]) => {
    const path = join(dir, RECORD);
    const before = ifPresent(() => fs.readFileSync(path));
    const text = names.length > 0 ? `${JSON.stringify({ schema: SCHEMA, owner: OWNER, links: names })}\n` : undefined;
    if (text === before?.toString()) return;
    putRecord(path, text);
    undo.push(() => putRecord(path, before));
  };
  // A link is in the record for as long as it exists, so that a crash leaves none that looks like a stranger's.
  if (linked) {
    makeFolder(dir, undo);
    record(links.map(({ name }) => name));
  }
  for (const { name, state, target, source } of links) {
    if (linked && state === "current") continue;
    const path = join(dir, name);
    if (target !== undefined) {
      fs.unlinkSync(path);
      undo.push(() => fs.symlinkSync(target, path));
    }
    if (linked && source) {
      fs.symlinkSync(source, path);
      undo.push(() => fs.unlinkSync(path));
    }
  }
  record(links.filter(({ source }) => linked && source).map(({ name }) => name));
}

/** Makes or removes the links in every folder, or in none. */
function setLinks(folders: Folder[], linked: boolean): void {
  const problem = folders.find((folder) => folder.problem)?.problem;
  if (problem) throw new Error(`${problem} Nothing was changed.`);
  const undo: Undo = [];
  try {
    // One host's folder is often a link to the other's, so each is read again when its turn comes.
    for (const { dir } of folders) change(inspect(dir), linked, undo);
  } catch (error) {
    for (const step of undo.reverse()) step();
    throw new Error(
      `The skills could not be ${linked ? "linked" : "removed"}: ${messageOf(error)}. Nothing was changed.`,
    );
  }
}

const HOSTS = { codex: ".agents", claude: ".claude" };
const OPTIONS = { host: [...Object.keys(HOSTS), "all"], scope: ["user", "project"] };

function changeOf({ state, source }: Link, linked: boolean): string {
  if (!linked || !source) return state === "absent" ? state : "removed";
  return state === "absent" ? "created" : state === "stale" ? "replaced" : state;
}

export function skills({ ctx, rest }: Invocation): string {
  const { words, options } = readWords(rest, OPTIONS);
  const action = oneOf(words.join(" ") || undefined, ["sync", "status", "remove"], "/workflows skills takes");
  const { scope = "user", host: wanted = "all" } = options;
  const base = scope === "user" ? homedir() : findProject(ctx.cwd).root;
  const folders = Object.entries(HOSTS)
    .filter(([host]) => wanted === host || wanted === "all")
    .map(([host, folder]) => ({ host, ...inspect(join(base, folder, "skills")) }));
  if (action !== "status") setLinks(folders, action === "sync");
  const shown = (link: Link) => (action === "status" ? link.state : changeOf(link, action === "sync"));
  return [
    ...folders.flatMap(({ host, links }) => links.map((link) => `${host}/${scope} ${link.name}: ${shown(link)}`)),
    ...folders.flatMap(({ problem }) => problem ?? []),
  ].join("\n");
}
