// `/workflows skills`.
import { homedir } from "node:os";
import { join } from "node:path";
import { findProject } from "../../host/source/catalog.js";
import { suggest } from "../../protocol/suggest.js";
import { oneLine } from "../../protocol/text.js";
import type { Invocation } from "../slash/dispatch.js";
import { tokensOf } from "../slash/words.js";
import { inspect, type Link, setLinks } from "./skill-links.js";

const HOSTS = { codex: ".agents", claude: ".claude" };
const OPTIONS = new Map([
  ["--host", [...Object.keys(HOSTS), "all"]],
  ["--scope", ["user", "project"]],
]);

function oneOf(typed: string | undefined, known: string[], what: string): string {
  if (typed !== undefined && known.includes(typed)) return typed;
  const wrong = typed === undefined ? "." : `, not "${oneLine(typed, 80)}".${suggest(typed, known)}`;
  throw new Error(`${what} one of ${known.join(", ")}${wrong}`);
}

function changeOf({ state, source }: Link, linked: boolean): string {
  if (!linked || !source) return state === "absent" ? state : "removed";
  return state === "absent" ? "created" : state === "stale" ? "replaced" : state;
}

export function skills({ ctx, rest }: Invocation): string {
  const words = tokensOf(rest);
  const action = oneOf(words.shift(), ["sync", "status", "remove"], "/workflows skills takes");
  const given = new Map<string, string>();
  while (words.length > 0) {
    const option = oneOf(words.shift(), [...OPTIONS.keys()], "An option is");
    if (given.has(option)) throw new Error(`Give ${option} only once.`);
    given.set(option, oneOf(words.shift(), OPTIONS.get(option) ?? [], `${option} takes`));
  }
  const scope = given.get("--scope") ?? "user";
  const base = scope === "user" ? homedir() : findProject(ctx.cwd).root;
  const folders = Object.entries(HOSTS)
    .filter(([host]) => [host, "all"].includes(given.get("--host") ?? "all"))
    .map(([host, folder]) => ({ host, ...inspect(join(base, folder, "skills")) }));
  if (action !== "status") setLinks(folders, action === "sync");
  const shown = (link: Link) => (action === "status" ? link.state : changeOf(link, action === "sync"));
  return [
    ...folders.flatMap(({ host, links }) => links.map((link) => `${host}/${scope} ${link.name}: ${shown(link)}`)),
    ...folders.flatMap(({ problem }) => problem ?? []),
  ].join("\n");
}
