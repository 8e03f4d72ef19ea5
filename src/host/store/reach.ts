// Which differences some steps could have seen, or have made.
import { realpathSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { attempted } from "../../common/errors.js";
import { ancestors, isInside } from "../../common/files.js";
import { matcherOf } from "../../common/patterns.js";
import type { Effects } from "../../model/effects.js";
import type { Checkout } from "./checkout.js";
import type { Difference } from "./differences.js";
import { runsDir } from "./layout.js";
import { WORKSPACES } from "./workspace.js";

/** A step of a stored run, ended or not. */
export interface PastStep {
  key: string;
  effects: Effects;
  inWorktree: boolean;
}

export class Reach {
  /** One of the steps ran a command in the main checkout. */
  readonly isAll: boolean = false;
  /** As the tools were given them. */
  readonly names = new Set<string>();
  private readonly paths = new Set<string>();
  /** The folders and links on the way to those paths. */
  private readonly ways = new Set<string>();
  /** The patterns of glob(), which sees only whether a file exists. */
  private readonly patterns = new Set<string>();
  private matches: ((name: string) => boolean) | undefined;
  private readonly root: string;

  constructor(
    private readonly checkout: Checkout,
    steps: PastStep[],
    private readonly which: "reads" | "writes",
  ) {
    const { root, workspace, trees } = checkout;
    this.root = root;
    for (const { effects, inWorktree } of steps) {
      const lists = (which === "reads" && effects.lists) || [];
      for (const pattern of lists === "any" ? ["**"] : lists) this.patterns.add(pattern);
      const paths = effects[which] ?? [];
      if (paths !== "any")
        for (const name of paths.filter((each) => !isInside(trees, resolve(root, each)))) this.names.add(name);
      else if (!inWorktree) this.isAll = true;
      // A tree has its own copy of the checkout, but shares the run's working files.
      else if (workspace.startsWith(`${WORKSPACES}/`)) this.paths.add(join(root, workspace));
    }
    if (this.isAll) return;
    for (const path of [...this.names].map((name) => resolve(root, name))) {
      if (isInside(runsDir(root), path)) continue;
      for (const each of [path, attempted(() => realpathSync.native(path)) ?? path]) {
        this.paths.add(each);
        for (const folder of ancestors(each)) this.ways.add(folder);
      }
    }
  }

  has({ name, how }: Pick<Difference, "name" | "how">): boolean {
    const path = resolve(this.root, name);
    // Such a file is compared only for the sake of the steps that named it.
    if (this.which === "reads" && how !== "moved" && this.checkout.isExempt(name))
      return [...this.names].some((each) => resolve(this.root, each) === path);
    if (this.isAll || how === "moved") return this.isAll;
    if (this.patterns.size > 0 && this.wasListed(name, how)) return true;
    return this.ways.has(path) || ancestors(path).some((folder) => this.paths.has(folder));
  }

  private wasListed(name: string, how: Difference["how"]): boolean {
    if (basename(name) === ".gitignore") return true;
    this.matches ??= matcherOf([...this.patterns]);
    // A submodule comes and goes as one name.
    return how !== "changed" && (this.matches(name) || [...this.patterns].some((each) => each.startsWith(`${name}/`)));
  }
}
