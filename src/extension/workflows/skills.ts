// `/workflows skills`.
import { homedir } from "node:os";
import { join } from "node:path";
import { findProject } from "../../host/source/project.js";
import type { Invocation } from "../slash/dispatch.js";
import { oneOf, readWords } from "../slash/words.js";
import { inspect, type Link, setLinks } from "./skill-links.js";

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
