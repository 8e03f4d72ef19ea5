// Runs scripts through `runWorkflow()`, with a scripted runner in place of Pi.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { runWorkflow } from "pi-workflow-host";
import { expect } from "vitest";
import { pathIn } from "./layout.js";
import { scratch, writeFiles } from "./scratch.js";

export const SCRIPT = "test.workflow.mjs";

/** A whole script around `body`, which starts on line 2 and has `dsl`, `input` and the commonest methods in scope. */
export function workflow(body) {
  return `export default async function (dsl, input) { const { agent, parallel, pipeline, phase, log, items } = dsl;\n${body}\n}\n`;
}

/** `answer(request, signal, host)` gives a text or a whole `ChildResult`. By default a child echoes its prompt. */
export function fakeRunner(answer = ({ prompt }) => `re: ${prompt}`) {
  const runner = {
    prompts: [],
    running: 0,
    peak: 0,
    async run(request, signal, host) {
      runner.prompts.push(request.prompt);
      runner.peak = Math.max(runner.peak, ++runner.running);
      try {
        await host.beforeTurn();
        const result = signal.aborted ? {} : await answer(request, signal, host);
        return typeof result === "string" ? { text: result } : result;
      } finally {
        runner.running--;
      }
    },
  };
  return runner;
}

/** A child that works until it is aborted. */
export function untilAborted(_request, signal) {
  return new Promise((resolve) => {
    const end = () => resolve({ error: "aborted" });
    if (signal.aborted) end();
    else signal.addEventListener("abort", end);
  });
}

/** Saves `source` in a project (a new one unless `cwd` is given) and runs it. */
export async function runSource(source, { cwd = scratch(), answer, runner = fakeRunner(answer), ...options } = {}) {
  writeFiles(cwd, { [SCRIPT]: source });
  const run = await runWorkflow({ target: SCRIPT, cwd, runner, ...options });
  return { ...run, cwd, runner };
}

export function runBody(body, options) {
  return runSource(workflow(body), options);
}

export function readLines(path) {
  return readFileSync(path, "utf8").split("\n").filter(Boolean).map(JSON.parse);
}

export function journalOf(run, kind) {
  return readLines(pathIn(run, "journal")).filter((line) => !kind || line.kind === kind);
}

export function storedResult(run) {
  return JSON.parse(readFileSync(pathIn(run, "result"), "utf8"));
}

/** Checks the size and digest of everything in the index, and returns it with each artifact's text. */
export function verifiedArtifacts(run) {
  return JSON.parse(readFileSync(pathIn(run, "index"), "utf8")).artifacts.map((artifact) => {
    const bytes = readFileSync(pathIn(run, "artifacts", artifact.relativePath));
    expect(artifact).toMatchObject({ size: bytes.length, sha256: createHash("sha256").update(bytes).digest("hex") });
    return { ...artifact, text: bytes.toString() };
  });
}
