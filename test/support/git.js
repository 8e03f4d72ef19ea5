import { execFileSync } from "node:child_process";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { scratch } from "./scratch.js";

export function git(cwd, ...args) {
  return execFileSync("git", args, { cwd, encoding: "utf8", stdio: "pipe" }).trimEnd();
}

/** Commits all that is in a repository or worktree, and returns the commit. */
export function commitAll(cwd, message = "Change") {
  git(cwd, "add", "--all");
  git(cwd, "commit", "--quiet", "--allow-empty", "--message", message);
  return git(cwd, "rev-parse", "HEAD");
}

/** Makes an existing folder a repository with its files in one commit, and returns the folder. */
export function initRepository(cwd) {
  git(cwd, "init", "--quiet", "--initial-branch=main");
  appendFileSync(join(cwd, ".git/config"), "[user]\nname = Test\nemail = test@example.invalid\n");
  commitAll(cwd, "Start");
  return cwd;
}

/** A new repository with `files` committed. */
export function repository(files = { "a.txt": "one\n" }) {
  return initRepository(scratch(files));
}

/** Makes a folder a repository whose one commit, of `paths`, is the same on every machine. Returns the commit. */
export function commitAlike(cwd, paths) {
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1" };
  for (const role of ["AUTHOR", "COMMITTER"]) {
    env[`GIT_${role}_NAME`] = "Test";
    env[`GIT_${role}_EMAIL`] = "test@example.invalid";
    env[`GIT_${role}_DATE`] = "2001-01-01T00:00:00Z";
  }
  for (const args of [
    ["init", "--quiet", "--initial-branch=main", "--object-format=sha1"],
    ["add", "--", ...paths],
    ["commit", "--quiet", "--message", "Start"],
  ])
    execFileSync("git", args, { cwd, env });
  return git(cwd, "rev-parse", "HEAD");
}

/** What the host has noted of a worktree's folder. */
export const noteOf = (dir) => join(git(dir, "rev-parse", "--absolute-git-dir"), "pi-workflows.json");
