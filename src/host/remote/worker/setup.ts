// The worker's `--setup` command. It runs once for each state of a project's lock files, and what it made is copied.
import { randomUUID } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { Gate } from "../../../common/async.js";
import { Excerpt } from "../../../common/excerpt.js";
import { sha256 } from "../../../common/files.js";
import { duration } from "../../../common/text.js";
import { execLocally } from "../../runners/shell.js";
import { erase } from "../../trees/erase.js";
import { fields, plumb } from "../../trees/plumbing.js";
import { copyFolder, PACKAGES } from "../../trees/provide.js";

const LOCK_FILE = /(^|\/)([^/]*[.-]lock(b|file|\.json|\.ya?ml)?|npm-shrinkwrap\.json|go\.sum|requirements[^/]*\.txt)$/;
const MANIFEST = /(^|\/)(package\.json|pyproject\.toml|Cargo\.toml|Gemfile|go\.mod|pom\.xml|composer\.json)$/;
const SETUP_MS = 30 * 60_000;
/** For this long, steps that would run a set-up that has failed are told of its failure instead. */
const FAILED_MS = 30_000;
const SAID_CHARS = 1200;

interface Made {
  copies: string;
  paths: string[];
}

export class Setup {
  /** The least recently used first. What cannot move is under its key and its folder. */
  private readonly made = new Map<string, Made>();
  private readonly failed = new Map<string, { error: unknown; atMs: number }>();
  private readonly oneAtATime = new Gate(1);

  constructor(
    private readonly command: string,
    private readonly dir: string,
    private readonly keeps: number,
  ) {}

  /** Covers the lock files, or without any the manifests, and the files that the command names. */
  async keyOf(checkout: string, project: string, snapshot: string): Promise<string> {
    const entries = fields(await plumb(checkout, ["ls-tree", "-r", "-z", snapshot]));
    const named = this.command.split(/[\s;&|"'=]+/).map((word) => word.replace(/^\.\//, ""));
    const those = (test: (path: string) => boolean) =>
      entries.filter((entry) => test(entry.slice(entry.indexOf("\t") + 1)));
    const locks = those((path) => LOCK_FILE.test(path));
    const manifests = locks.length > 0 ? locks : those((path) => MANIFEST.test(path));
    return sha256(JSON.stringify([project, manifests, those((path) => named.includes(path))]));
  }

  /** Gives the paths that `checkout` now has. After a run of the command, `collect` says what that made. */
  provide(checkout: string, key: string, mark: string, signal: AbortSignal, collect: () => Promise<string[]>) {
    return this.oneAtATime.within(async () => {
      const name = this.made.has(key) ? key : key + checkout;
      const made = this.made.get(name);
      if (made) {
        this.made.delete(name);
        this.made.set(name, made);
        await copyAll(made.copies, checkout, made.paths);
        return made.paths;
      }
      await this.run(checkout, key, mark, signal);
      const fresh = { copies: join(this.dir, randomUUID()), paths: await collect() };
      await copyAll(checkout, fresh.copies, fresh.paths);
      // Anything else, such as a virtual environment, may have its folder's path written into it.
      this.made.set(fresh.paths.every((path) => PACKAGES.test(path)) ? key : name, fresh);
      for (const [old, { copies }] of [...this.made].slice(0, -this.keeps)) {
        this.made.delete(old);
        await erase(copies);
      }
      return fresh.paths;
    });
  }

  private async run(cwd: string, key: string, mark: string, signal: AbortSignal): Promise<void> {
    const { command } = this;
    const earlier = this.failed.get(key);
    if (earlier && performance.now() - earlier.atMs < FAILED_MS) throw earlier.error;
    const said = new Excerpt(SAID_CHARS);
    const late = AbortSignal.timeout(SETUP_MS);
    const { exitCode } = await execLocally(
      { attemptId: "setup", command, cwd, worktree: cwd, mark, timeoutMs: SETUP_MS },
      AbortSignal.any([signal, late]),
      { async started() {}, output: async (_stream, text) => said.add(text) },
    );
    signal.throwIfAborted();
    if (exitCode === 0) return;
    const how = late.aborted ? `took over ${duration(SETUP_MS)}` : `exited with code ${exitCode}`;
    const error = new Error(`its set-up, \`${command}\`, ${how}: ${said}`);
    this.failed.set(key, { error, atMs: performance.now() });
    throw error;
  }
}

async function copyAll(from: string, to: string, paths: string[]): Promise<void> {
  for (const path of paths) {
    await erase(join(to, path));
    await mkdir(dirname(join(to, path)), { recursive: true });
    await copyFolder(join(from, path), join(to, path));
  }
}
