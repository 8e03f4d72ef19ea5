import assert from "node:assert/strict";
import { cpSync, existsSync, readdirSync, readFileSync, renameSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { commitAlike, git, noteOf } from "./git.js";
import { STATE, treesOf } from "./layout.js";
import { scratch, writeFiles } from "./scratch.js";

const RUNS = join(import.meta.dirname, "../fixtures/runs");

export const FIXTURES = readdirSync(RUNS).map((name) => name.replace(/\.json$/, ""));

function unpackTrees({ bundle, folders, files }, cwd) {
  const path = join(scratch({ bundle: Buffer.from(bundle, "base64") }), "bundle");
  git(cwd, "fetch", "--quiet", path, "refs/*:refs/*");
  for (const { name, head, note } of folders) {
    const dir = join(treesOf(cwd), name);
    git(cwd, "worktree", "add", "--quiet", "--detach", dir, head);
    writeFileSync(noteOf(dir), note);
  }
  writeFiles(treesOf(cwd), files);
}

function unpack({ git: repository, files, trees }, cwd) {
  if (repository) {
    const { commit, tracked, worktrees = [] } = repository;
    writeFiles(cwd, Object.fromEntries(tracked.map((path) => [path, files[path]])));
    assert.equal(commitAlike(cwd, tracked), commit);
    for (const path of worktrees) git(cwd, "worktree", "add", "--quiet", "--detach", path);
  }
  writeFiles(cwd, files);
  if (trees) unpackTrees(trees, cwd);
}

/** A new project that holds one of the stored runs in test/fixtures/runs. */
export function projectWith(fixture) {
  const cwd = scratch();
  if (existsSync(join(RUNS, fixture))) {
    cpSync(join(RUNS, fixture), cwd, { recursive: true });
    renameSync(join(cwd, "state"), join(cwd, STATE));
  } else unpack(JSON.parse(readFileSync(join(RUNS, `${fixture}.json`), "utf8")), cwd);
  // A copy has new times, and a fresh note of an owner on another machine is a heartbeat.
  for (const file of readdirSync(cwd, { recursive: true })) utimesSync(join(cwd, file), 1e9, 1e9);
  return cwd;
}
