import { cpSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runWorkflow, startWorker } from "pi-workflow-host";
import { describe, expect, test, vi } from "vitest";
import { cliLoop, execute } from "../support/cli.js";
import { shared } from "../support/enclosure.js";
import { fakeRunner, journalOf, SCRIPT, workflow } from "../support/library.js";
import { hangUp, PACKAGE_ROOT, PI, piProject, until } from "../support/pi.js";
import { CURRENT_PI, EARLIER_PI, homeFiles } from "../support/pi-versions.js";
import { NO_VALKEY, QUEUE, remoteProject } from "../support/remote.js";
import { scratch, writeFiles } from "../support/scratch.js";

const AWAY = '{ workspaceMode: "temporary-worktree" }';
const SETTINGS = ".locus-pi/settings.json";
const files = {
  [SCRIPT]: workflow(`return agent("go", ${AWAY});`),
  "pair.mjs": workflow(`return parallel(["a", "b"].map((name) => () => agent("meet " + name, ${AWAY})));`),
  "here.mjs": workflow('return agent("here");'),
};
const workersOf = (run) => journalOf(run, "agent_placed").map(({ worker }) => worker);
const concurrencyOf = (run) => journalOf(run).find((line) => line.run).run.concurrency;
const modelsAt = (url, provider, more) => ({
  providers: { [provider]: { baseUrl: url, api: "openai-completions", apiKey: "mock", ...more } },
});

/** The built package in another folder, as `change` leaves it. */
function copyOfPackage(change) {
  const dir = scratch();
  const { files: shipped } = JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8"));
  for (const name of [...shipped, "package.json"])
    cpSync(join(PACKAGE_ROOT, name), join(dir, name), { recursive: true });
  symlinkSync(join(PACKAGE_ROOT, "node_modules"), join(dir, "node_modules"));
  change(dir);
  return dir;
}

describe.skipIf(NO_VALKEY)(`${PI.name}: launching on workers`, () => {
  describe("with a worker of each Pi", () => {
    shared(
      async () => {
        const met = [];
        const script = async ({ prompt, turn, model }) => {
          if (prompt.startsWith("meet")) await until(met.push(prompt) && (() => met.length === 2));
          if (!prompt.startsWith("[")) return `${model}: ${prompt}`;
          const call = JSON.parse(prompt)[turn];
          return call ? { calls: [["workflow", call]] } : "done";
        };
        const project = await remoteProject({ files, script });
        const { url } = project.model;
        const home = homeFiles(url, [
          { id: "m" },
          { id: "big", cost: { input: 1, output: 1, cacheRead: 0, cacheWrite: 0 } },
        ]);
        Object.assign(
          home[".pi/agent/models.json"].providers,
          modelsAt(url, "groq", { models: [{ id: "own-q" }] }).providers,
        );
        const pis = { earlier: EARLIER_PI, current: CURRENT_PI.missing ? EARLIER_PI : CURRENT_PI };
        const args = ["--slots", "1"];
        await Promise.all(
          Object.entries(pis).map(([name, { path }]) => project.worker(name, { args, home, env: { PATH: path } })),
        );
        vi.stubEnv("PI_WORKFLOWS_REMOTE", project.valkey.url);
        const run = (options) => runWorkflow({ cwd: project.cwd, target: SCRIPT, ...options });
        return { project, run };
      },
      async ({ project }) => {
        vi.unstubAllEnvs();
        await project.close();
      },
    );

    test("the library needs no runner, both Pis serve, and concurrency is their slots", async ({ run, project }) => {
      const done = await run({ target: "pair.mjs", remote: QUEUE });
      expect(done.result).toEqual(["m: meet a", "m: meet b"]);
      expect(workersOf(done).sort()).toEqual(["current", "earlier"]);
      expect(concurrencyOf(done)).toBe(2);
      expect(concurrencyOf(await run({ remote: QUEUE, budget: { concurrency: 7 } }))).toBe(7);
      expect(project.valkey.keys()).toEqual([]);
    });

    test("the slash command and the tool; a model cannot send ignored files", async ({ project }) => {
      const calls = [{}, { sendIgnored: true }].map((more) => ({ script: SCRIPT, remote: QUEUE, ...more }));
      const { end, events } = await project.headless([
        JSON.stringify(calls),
        `/workflows run ${SCRIPT} --remote Build`,
      ]);
      const [sent, refused] = events.filter(({ type }) => type === "tool_execution_end");
      expect([...workersOf(end), ...workersOf(sent.result.details)]).toHaveLength(2);
      expect([refused.isError, refused.result.content[0].text]).toEqual([true, expect.stringContaining("sendIgnored")]);
    });

    test.for([
      [[], "m: go"],
      [["--model", "groq/own-q"], "own-q: go"],
      [["--model", "mock/big", "--max-cost", "1"], "big: go"],
    ])("a host with no key runs children: %j", async ([args, answer], { project }) => {
      const env = { ...project.env, HOME: scratch() };
      const { stdout, stderr } = await project.cli(["run", SCRIPT, "--remote", QUEUE, ...args], { env });
      expect(stdout.trim(), stderr).toBe(answer);
      expect(stderr).toContain(`the queue "${QUEUE}" has 2 workers`);
    });

    test("a model that only workers know is no model for a run here", async ({ project }) => {
      const env = { ...project.env, HOME: scratch() };
      const { stderr } = await project.cli(["run", SCRIPT, "--model", "mock/big"], { env });
      expect(stderr).toContain('"mock/big" not found');
    });

    test("a host with no key detaches a run, which stays on the workers", async ({ project }) => {
      const env = { ...project.env, HOME: scratch() };
      const rpc = project.rpc(["--model", "groq/own-q"], { env });
      rpc.prompt(`/workflows run ${SCRIPT} --remote ${QUEUE} --detach`);
      const { content } = await until(() => rpc.receipts[0]);
      await hangUp(rpc);
      await project.cli(["status", "last", "--follow"]);
      expect((await project.cli(["result", "last"])).stdout, content).toBe("own-q: go\n");
    });

    test("only the user's settings name a queue, `off` overrides them, and a resume keeps to it", async ({
      run,
      project,
    }) => {
      const runner = fakeRunner();
      writeFiles(project.cwd, { [SETTINGS]: { remote: QUEUE } });
      expect((await run({ runner })).result).toBe("re: go");
      writeFiles(process.env.HOME, { [SETTINGS]: { remote: QUEUE } });
      const [away, here] = [await run({ runner }), await run({ runner, remote: "off" })];
      expect([away.result, here.result]).toEqual(["m: go", "re: go"]);
      expect(workersOf(await run({ rehearse: true }))).toEqual([]);
      expect((await run({ runner, target: "here.mjs" })).result).toBe("re: here");
      const again = async ({ runId }, more) => {
        writeFiles(project.cwd, { [SCRIPT]: workflow(`return agent("on", ${AWAY});`) });
        return (await run({ runner, resumeFromRunId: runId, allowDrift: true, ...more })).result;
      };
      expect(await again(here)).toBe("re: on");
      for (const dir of [project.cwd, process.env.HOME]) rmSync(join(dir, SETTINGS));
      expect(await again(away)).toBe("m: on");
      writeFiles(project.cwd, files);
    });

    test("a model that a worker lacks is named, at the launch or at its call", async ({ run }) => {
      await expect(run({ remote: QUEUE, runner: { ...fakeRunner(), model: "mock/rare" } })).rejects.toThrow(
        /worker current.*earlier has no model mock\/rare/,
      );
      const source = workflow(`return agent("go", { ...${AWAY}, model: "mock/rare" });`);
      expect((await run({ remote: QUEUE, target: undefined, source })).error).toContain("mock/rare");
    });

    test("a worker of another version gets no work, and is named", async ({ run, project }) => {
      const dir = copyOfPackage((copy) => {
        const path = join(copy, "package.json");
        writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, "utf8")), version: "0.0.1" }));
      });
      const other = await import(/* @vite-ignore */ join(dir, "dist/library.js"));
      const runner = fakeRunner();
      const workers = await Promise.all(
        [QUEUE, "old"].map((queue) => other.startWorker({ queue, runner, name: "aged" })),
      );
      await expect(run({ remote: "old" })).rejects.toThrow(/worker aged has pi-workflow-host 0\.0\.1/);
      const { stdout, stderr } = await project.cli(["run", SCRIPT, "--remote", QUEUE]);
      await Promise.all(workers.map((each) => each.stop()));
      expect([stdout, stderr]).toEqual([
        "m: go\n",
        expect.stringContaining("1 worker will get no work. The worker aged"),
      ]);
    });

    test("a worker with --once takes one step, and leaves nothing", async ({ run, project }) => {
      const worker = await project.worker("single", { args: ["--once", "--queue", "once"] });
      expect(workersOf(await run({ remote: "once" }))).toEqual(["single"]);
      expect((await worker.exited).code).toBe(0);
      expect(readdirSync(join(worker.home, ".locus-pi/workers"))).toEqual([]);
      await until(() => project.valkey.keys().length === 0);
    });
  });

  test("a worker's bad options are refused", async () => {
    const cli = cliLoop();
    for (const [words, named] of [
      [[], "--queue"],
      [["--queue", "a:b"], "--queue"],
      [["--queue", "OFF"], '"off"'],
      [["--queue", "a", "--slots", "0"], "--slots 0"],
      [["--queue", "a", "--keep", "soon"], "--keep soon"],
      [["--queue", "a", "--setup", " "], "--setup"],
      [["--queue", "a", "--name", ""], "--name"],
      [["--queue", "a", "--once", "--slots", "2"], "--slots"],
    ]) {
      const { code, stderr } = await cli(scratch(), ["worker", ...words]);
      expect([code, stderr]).toEqual([2, expect.stringContaining(named)]);
    }
    await cli.close();
    await expect(startWorker({ queue: "a" })).rejects.toThrow("needs a runner");
  });

  test("Pi's start and a local run load neither package", async () => {
    const dir = copyOfPackage((copy) => {
      const built = readdirSync(join(copy, "dist")).map((name) => join(copy, "dist", name));
      const theirs = built.filter((path) => /js$/.test(path) && /ioredis|bullmq/i.test(readFileSync(path, "utf8")));
      for (const path of theirs) rmSync(path);
    });
    const { cwd, env } = await piProject({ files });
    const prompts = ["", ` --remote ${QUEUE}`].map((flag) => `/workflows run here.mjs${flag}`);
    const pi = execute(cwd, "pi", ["--no-session", "-e", dir, "--mode", "json", "-p", ...prompts], env);
    pi.child.stdin.end();
    expect((await pi).stdout).toMatch(/re: here[\s\S]*Cannot find module/);
  });
});
