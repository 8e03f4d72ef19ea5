// Copies a workflow, with all that it imports, between the project and the user's own folder.
import {
  constants,
  copyFileSync,
  cpSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
} from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative, resolve } from "node:path";
import { attempted, invalidRequest, messageOf } from "../../common/errors.js";
import { displayPath, isInside, type Project, STATE_DIR } from "../../common/files.js";
import type { Listed, Target } from "../../model/workflow.js";
import { type Module, readModules, spellingsOf } from "../script/modules.js";
import { readScript } from "../script/script.js";
import { claudeScripts, isClaudeFolder, locationOf, placesOf, rootName } from "./resolve.js";

/** These files are parsed on Pi's thread, where a person has asked for them. */
const MAX_BYTES = 8 * 2 ** 20;
/** The name of a prompt file, in a string. */
const PROMPT_FILE = /(?<=["'`])[^"'`\n]{1,200}\.prompt\.md(?=["'`])/g;

export function modulesOf(project: Project, script: Pick<Target, "source" | "path">): Module[] {
  const { bytes } = readScript(script.path, MAX_BYTES);
  const shown = displayPath(project.root, script.path);
  return readModules({ bytes, shown, location: locationOf(project, script), maxBytes: MAX_BYTES });
}

const refusal = ({ name }: Listed, problem: string) => invalidRequest(`${name} cannot be copied: ${problem}`);

/** The real paths of what the scripts of `from`, a folder or a file, import or name as prompts from outside it, and why any may be missing. */
function importedBy(project: Project, workflow: Listed, from: string): { outside: Set<string>; problem?: string } {
  const { source, folder } = workflow;
  const real = realpathSync.native(from);
  const scripts = folder
    ? readdirSync(from).flatMap((file) => (rootName(file) === file ? [] : join(from, file)))
    : [from];
  const outside = new Set<string>();
  let problem: string | undefined;
  for (const script of scripts) {
    const home = dirname(realpathSync.native(script));
    let modules: Module[] = [];
    try {
      modules = modulesOf(project, { source, path: script });
    } catch (error) {
      // A broken script may be copied in order to mend it.
      problem ??= messageOf(error);
    }
    for (const { path, shown, links, source: text } of modules) {
      const named = [...text.matchAll(PROMPT_FILE)].map(([name]) => resolve(home, name));
      const prompts = named.filter((each) => isInside(home, each) && existsSync(each));
      for (const each of [path, ...prompts]) if (!isInside(real, each)) outside.add(each);
      for (const [name, index] of links) {
        const written = resolve(dirname(path), name);
        const isDirect = spellingsOf(written).includes(modules[index]?.path ?? "");
        if (!isDirect && !isInside(real, written))
          throw refusal(workflow, `${shown} imports "${name}" through a link. Import the file itself.`);
      }
    }
  }
  return { outside, problem };
}

/** Copies a workflow with its whole folder and its imports, and never overwrites. Returns what to tell the user. */
export function copyWorkflow(project: Project, workflow: Listed, to: "project" | "personal"): string {
  const from = workflow.folder ?? workflow.path ?? "";
  const home = to === "project" ? project.root : homedir();
  const saved = join(home, isClaudeFolder(dirname(from)) ? ".claude" : STATE_DIR, "workflows");
  const target = join(saved, basename(from));
  const neighbours = isClaudeFolder(saved) ? claudeScripts({ source: to, dir: saved, root: home }) : [];
  const namesakes = neighbours.flatMap(({ name, path }) => (name === workflow.name ? path : []));
  const taken = [target, ...placesOf(saved, rootName(basename(from))), ...namesakes].find(existsSync);
  if (taken) throw invalidRequest(`${taken} already exists. Rename or remove it first.`);
  const refuse = (problem: string) => refusal(workflow, problem);
  const { outside, problem } = importedBy(project, workflow, from);
  const beside = dirname(realpathSync.native(from));
  const copies = [...outside].flatMap((path) => {
    const copy = join(saved, relative(beside, path));
    if (!isInside(beside, path))
      throw refuse(
        `it imports ${displayPath(project.root, path)}, which its copy could not reach. Move that file beside it.`,
      );
    if (!lstatSync(copy, { throwIfNoEntry: false })) return { path, copy };
    // Another workflow that was copied may have brought the same file.
    if (attempted(() => readFileSync(copy).equals(readFileSync(path)))) return [];
    throw refuse(`${copy} already exists, and differs from the file that it imports. Rename or remove it first.`);
  });
  for (const { path, copy } of workflow.folder ? copies : [...copies, { path: from, copy: target }]) {
    mkdirSync(dirname(copy), { recursive: true });
    copyFileSync(path, copy, constants.COPYFILE_EXCL);
  }
  if (workflow.folder)
    cpSync(realpathSync.native(from), target, {
      recursive: true,
      force: false,
      errorOnExist: true,
      verbatimSymlinks: true,
    });
  return problem ? `Copied without its imports, to ${target}: ${problem}` : `Copied to ${target}`;
}
