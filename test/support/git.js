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
