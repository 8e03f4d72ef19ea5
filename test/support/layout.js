// Where evidence is stored. No other file spells these paths, but for test/host/layout.test.js, which pins them.
import { createHash } from "node:crypto";
import { readdirSync } from "node:fs";
import { basename, join, relative } from "node:path";

/** From the project's root. */
export const STATE = ".locus-pi";
export const RUNS = `${STATE}/runs`;
export const RUN_IDS = `${RUNS}/.ids`;
export const WORKSPACES = `${STATE}/workspaces`;
export const WORKSPACE_STATE = `${STATE}/workflow-state`;
export const LOGS = `${STATE}/logs`;
export const ERROR_LOG = `${LOGS}/errors.jsonl`;
export const EARLIER_ERROR_LOG = `${LOGS}/errors.1.jsonl`;

/** In git's own folder: the links of the runs that have work left. */
export const keptIn = (gitDir) => join(gitDir, "pi-workflow-host");

/** From the home folder. */
export const WORKTREES = `${STATE}/worktrees`;

/** The folder of one project's worktrees. Its name must be letters, digits and dashes. */
export function treesOf(cwd, home = process.env.HOME) {
  const digest = createHash("sha256").update(cwd).digest("hex");
  return join(home, WORKTREES, `${basename(cwd).toLowerCase()}-${digest.slice(0, 10)}`);
}

/** In a workspace. */
export const BACKLINKS = ".workflow-runs.md";

/** From a run's folder. */
export const IN_RUN = {
  readme: "README.md",
  report: "report.html",
  inlineScript: "script.js",
  resumes: "attempts",
  savedChildren: "children",
  outputs: "outputs",
  summary: "outputs/README.md",
  resultText: "outputs/workflow-result.md",
  runtime: "runtime",
  journal: "runtime/journal.ndjson",
  result: "runtime/result.json",
  record: "runtime/replay.ndjson",
  sessions: "runtime/sessions.ndjson",
  inbox: "runtime/inbox.ndjson",
  binding: "runtime/launch-binding.json",
  manifest: "runtime/manifest.json",
  owner: "runtime/owner.json",
  processOutput: "runtime/output.log",
  claims: "runtime/claims",
  artifacts: "runtime/artifacts",
  index: "runtime/artifacts/index.json",
  growingIndex: "runtime/artifacts/index.ndjson",
  answers: "runtime/artifacts/answers",
  transcripts: "runtime/artifacts/transcripts",
  envelopes: "runtime/artifacts/results",
};

/** A run is anything with a `runDir`, or a first launch's `cwd` and `runId`. */
export const folderOf = ({ runDir, cwd, runId }) => runDir ?? join(cwd, RUNS, runId);

/** `part` is a key of `IN_RUN`. */
export const pathIn = (run, part, ...below) => join(folderOf(run), IN_RUN[part], ...below);

export const fileName = (part) => basename(IN_RUN[part]);

/** Where a part is, from the folder that holds the artifacts or another `outer` part. */
export const within = (part, outer = "artifacts") => relative(IN_RUN[outer], IN_RUN[part]);

export const snapshotOf = (run, sha256) => pathIn(run, "runtime", `script-${sha256}.workflow.mjs`);

/** The folder of a resume or a saved child, from `RUNS`. `part` is `resumes` or `savedChildren`. */
export const placeOf = (firstId, part, runId) => join(firstId, IN_RUN[part], runId);

/** A tag for a regular expression that takes each path in it literally. */
export function pattern({ raw }, ...paths) {
  return new RegExp(String.raw({ raw }, ...paths.map((path) => path.replaceAll(".", "\\."))));
}

/** The names in `RUNS` or `RUN_IDS`, less the hidden ones. */
export const namesIn = (cwd, folder = RUNS) => readdirSync(join(cwd, folder)).filter((name) => !name.startsWith("."));

/** Every run of a project, resumes and saved children included. */
export function storedRuns(cwd) {
  return readdirSync(join(cwd, RUNS), { recursive: true })
    .filter((path) => path.endsWith(IN_RUN.journal))
    .map((path) => join(cwd, RUNS, path.slice(0, -IN_RUN.journal.length - 1)))
    .map((runDir) => ({ runId: basename(runDir), runDir }));
}
