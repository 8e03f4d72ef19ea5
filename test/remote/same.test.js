// Each script runs twice in one Pi, on its own machine and on a worker.
import { readdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { shared } from "../support/enclosure.js";
import { pathIn } from "../support/layout.js";
import { journalOf, readLines, workflow } from "../support/library.js";
import { isPlainRequest, openStream } from "../support/model-server.js";
import { hangUp, PI, until } from "../support/pi.js";
import { NO_VALKEY, QUEUE, remoteProject } from "../support/remote.js";
import { hostOver } from "../support/remote-host.js";
import { writeFiles } from "../support/scratch.js";
import { TMUX, terminal } from "../support/tmux.js";

const read = { calls: [["read", { path: "a.txt" }]] };
const submit = (value) => ({ calls: [["workflow_return", { value }]] });
/** The model's turns, by the first word of the prompt. It repeats the last. */
const PLAYS = {
  hello: ["hi"],
  works: [{ calls: [["bash", { command: "echo two > b.txt; pwd" }]] }, read, "done"],
  reads: [read],
  both: [{ calls: [...read.calls, ["read", { path: "b" }], ["read", { path: "c" }]] }, "done"],
  repairs: [submit({ n: 1 }), submit({ n: 2 })],
  chooses: [submit("y")],
  never: [submit("z")],
  asks: [{ calls: [["workflow_ask", { questions: [{ question: "Which?", options: [{ label: "red" }] }] }]] }, "asked"],
  refused: [{ status: 400 }],
  hangs: [undefined],
};
const play = ({ prompt, turn }) => {
  const turns = PLAYS[prompt.match(/\w+/)[0]];
  return turns[Math.min(turn, turns.length - 1)];
};

const VARYING =
  /^(ts|at|timestamp|\w*Ms|\w*At|\w*[iI]d|worker|cacheKey|displayName|name|sha256|size|\w*Sha256|\w*Ref|origin|until|seq)$/;

/** Without times, ids and the names that are drawn by lot. */
function steady(value, { runId }) {
  const json = JSON.stringify(value, (key, each) => (VARYING.test(key) && key !== "callId" ? undefined : each));
  return JSON.parse(
    json
      .replaceAll(runId, "RUN")
      .replace(/[\w-]+Z\.jsonl|agent-run-[\w-]+/g, "FILE")
      .replace(/\.locus-pi\/w\d+\.mjs/g, "SCRIPT")
      .replace(/\b[0-9a-f]{40,64}\b|\d+(\.\d+)? ?m?s\b/g, "N"),
  );
}

function evidenceOf(run) {
  const saysWhere = ({ kind, message }) => kind === "agent_placed" || message?.includes("go to workers");
  const journal = journalOf(run).filter((line) => !saysWhere(line));
  const folder = pathIn(run, "transcripts");
  const files = journal.some(({ turns }) => turns) ? readdirSync(folder, { recursive: true }) : [];
  const transcripts = files
    .filter((name) => name.endsWith(".jsonl"))
    .sort()
    .map((name) => readLines(`${folder}/${name}`).filter(({ message }) => message?.role !== "system"));
  return steady({ result: run.result, disposition: run.disposition, journal, transcripts }, run);
}

describe.skipIf(NO_VALKEY)(`${PI.name}: the same evidence here and on a worker`, () => {
  shared(
    async () => {
      const project = await remoteProject({
        files: { "a.txt": "one\n" },
        home: { ".locus-pi/settings.json": { limits: { backoffMs: 1 } } },
        models: [{ id: "m", cost: { input: 1000, output: 1000, cacheRead: 0, cacheWrite: 0 } }],
      });
      const host = hostOver(project, [], ({ options }) => ({ value: options?.[0] }));
      await project.worker("one", { args: ["--slots", "1"] });
      /** `playing()` gives the model for one of the two runs. */
      async function twice(body, flags = "", playing = () => play) {
        const runs = [];
        for (const queue of ["off", QUEUE]) {
          project.model.script = playing();
          runs.push(await host.run(body, `--remote ${queue} --concurrency 1 ${flags}`));
        }
        expect(evidenceOf(runs[1])).toEqual(evidenceOf(runs[0]));
        expect(runs.map((run) => journalOf(run, "agent_placed")[0]?.worker)).toEqual([undefined, "one"]);
        return runs[1];
      }
      async function control(...words) {
        const { code, stdout, stderr } = await project.cli([words[0], "last", ...words.slice(1)]);
        expect(code, stderr).toBe(0);
        return stdout;
      }
      return { project, host, twice, control };
    },
    async ({ project, host }) => {
      await hangUp(host.rpc);
      await project.close();
    },
  );

  test("tools, shaped answers, sessions, forks and questions", async ({ twice }) => {
    const run = await twice(`const schema = z.object({ n: z.number().refine((n) => n > 1, "too small") });
      return [
        await agent("works", { ...inTree, session: "a" }),
        await agent("more", { ...inTree, fork: "a", session: "b" }),
        await agent("more", { ...inTree, session: "b" }),
        await agent("repairs", { ...inTree, schema }),
        await agent("repairs", { ...inTree, schema: { type: "object", properties: { n: { type: "number", minimum: 2 } } } }),
        await agent("chooses", { workspaceMode: "temporary-worktree", choice: ["x", "y"] }),
        await agent("never", { ...inTree, choice: ["x", "y"] }).catch(failed),
        await agent("asks", { ...inTree, ask: true }),
      ];`);
    expect(run.result).toEqual(["done", "done", "done", { n: 2 }, { n: 2 }, "y", "output-contract-exhausted", "asked"]);
    expect(evidenceOf(run).transcripts).toHaveLength(8);
  });

  test("faults that pass, and one that does not", async ({ twice }) => {
    const body = `return [await agent("hello", inTree), await agent("refused", inTree).catch(failed)];`;
    const run = await twice(body, "", () => {
      const faults = [{ status: 429, headers: { "retry-after-ms": "5" } }, { status: 503 }];
      return (request) => (isPlainRequest(request) ? "OK" : (faults.shift() ?? play(request)));
    });
    expect(run.result).toEqual(["hi", "provider-error"]);
  });

  test("a call's limits", async ({ twice }) => {
    const run = await twice(`return [
      await agent("reads", { ...inTree, maxTurns: 2 }).catch(failed),
      await agent("both", { ...inTree, maxToolCalls: 2 }).catch(failed),
      await agent("hangs", { ...inTree, timeoutMs: 2000 }).catch(failed),
      await sh({ ...inTree, timeoutMs: 200 })\`sleep 600\`.catch(failed),
    ];`);
    expect(run.result).toEqual(["assistant-turn-budget", "tool-call-budget", "call-timeout", "call-timeout"]);
  });

  test.for([
    ["--max-agents 1", "hello"],
    ["--max-tokens 40", "reads"],
    ["--max-cost 0.04", "reads"],
  ])("%s", async ([flag, prompt], { twice }) => {
    const run = await twice(`for (;;) await agent("${prompt}", inTree);`, `${flag} --no-operator`);
    expect(run.summary).toContain(flag.split(" ")[0]);
  });

  test("--max-time", async ({ twice, control }) => {
    const run = await twice(`await agent("reads", inTree);`, "--no-operator", () => async ({ turn }) => {
      if (turn === 0) await control("set", "--max-time", "1ms");
      return read;
    });
    expect(run.summary).toContain("--max-time");
  });

  test("steer, retry, skip and stop", async ({ twice, control, project }) => {
    const body = `await agent("steered", { ...inTree, label: "steered" });
      for (const label of ["retry", "skip", "stop"]) await agent(label, { ...inTree, label }).catch(failed);`;
    const run = await twice(body, "", () => {
      let retried = false;
      return async ({ prompt, turn, userTexts }) => {
        if (turn > 0) return userTexts.at(-1);
        if (prompt === "retry" && retried) return "again";
        retried ||= prompt === "retry";
        if (prompt !== "steered") return void (await control(prompt, ...(prompt === "stop" ? [] : [prompt])));
        await control("steer", "steered", "Be brief.");
        return read;
      };
    });
    expect(journalOf(run, "agent_end")).toHaveLength(5);
    expect(project.model.requests.findLast(({ turn }) => turn > 0).userTexts.at(-1)).toContain("Be brief.");
    expect(run.disposition.status).toBe("cancelled");
  });

  test("a paused child takes no turn, and `show` has its turns so far", async ({ host, control, project }) => {
    const from = project.model.requests.length;
    let paused;
    project.model.script = async ({ turn }) => {
      if (turn > 0) return "done";
      paused = await control("pause");
      return read;
    };
    const running = host.run(`return agent("go", { ...inTree, label: "x" });`, `--remote ${QUEUE}`);
    await until(() => paused !== undefined);
    await until(async () => (await control("show", "x")).includes("a.txt"));
    expect(project.model.requests.length - from).toBe(1);
    await control("unpause");
    expect((await running).result).toBe("done");
  });

  TMUX.test("the live view shows an answer as it streams, and its worker", async ({ project }) => {
    let stream;
    const piece = (content) => `data: ${JSON.stringify({ choices: [{ index: 0, delta: { content } }] })}\n\n`;
    project.model.script = (_request, response) => {
      stream = openStream(response);
    };
    const body = 'return agent("go", { workspaceMode: "temporary-worktree", label: "far" });';
    writeFiles(project.cwd, { "live.mjs": workflow(body) });
    const tty = await terminal(project, { columns: 120 });
    await tty.command(`/workflows run live.mjs --remote ${QUEUE}`);
    await until(() => stream);
    await tty.command("/workflows show last far");
    stream.write(piece("First words"));
    await tty.sees("First words");
    stream.write(piece(", and more"));
    await tty.sees("First words, and more", "on one");
    await tty.press("Escape");
    await tty.loses("esc close");
    await tty.command("/workflows stop");
    await tty.sees("/workflows resume");
    await tty.quit();
  });

  test("time in the queue is not timed", async ({ host, project }) => {
    // Together they wait for the one slot for longer than their timeout.
    project.model.script = ({ prompt }) => ({ text: prompt, delayMs: prompt === "slow" ? 4500 : 0 });
    const run = await host.run(
      `const quick = { workspaceMode: "temporary-worktree", timeoutMs: 4000 };
      const other = { workspaceHandle: await workspace("other", "HEAD"), timeoutMs: 4000 };
      const all = [agent("slow", inTree), agent("quick", quick), sh(other)\`echo ran\`.then(({ stdout }) => stdout)];
      return Promise.all(all);`,
      `--remote ${QUEUE} --concurrency 3 --command-concurrency 3`,
    );
    expect(run.result).toEqual(["slow", "quick", "ran\n"]);
  });
});
