import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { playChildren } from "../support/children.js";
import { isAlive } from "../support/leaks.js";
import { storedResult, workflow } from "../support/library.js";
import { HANG, hanging, PI, piProject, until } from "../support/pi.js";

const pidIn = (cwd, name) => Number(readFileSync(join(cwd, `${name}.pid`), "utf8"));
const bash = (command) => ({ calls: [["bash", { command }]] });

const LEFT = {
  plain: "sleep 600",
  daemon: "setsid sleep 600",
  stripped: "env -i /bin/sleep 600",
  regrouped: "env -i /usr/bin/timeout 600 /bin/sleep 600",
  retitled: `setsid perl -e '$0 = "daemon: " . "x" x 4000; sleep 600'`,
  subshell: "(while :; do sleep 1; done)",
  stubborn: "(trap '' TERM; while :; do sleep 1; done)",
};
const leaves = (name) => `${LEFT[name]} >/dev/null 2>&1 & echo $! > ${name}.pid`;

describe(PI.name, () => {
  test("what children leave running serves later calls, ends with the run, and is named", async () => {
    const parts = Object.keys(LEFT).map((name) => [name, { turns: [bash(leaves(name)), "ok"] }]);
    const later = {
      turns: (request, n) => (n ? request.toolResults[0] : bash("kill -0 $(cat plain.pid) && echo alive")),
    };
    const { cwd, run, answers } = await playChildren(
      { ...Object.fromEntries(parts), later },
      { flags: "--concurrency 1" },
    );
    expect(answers.later.trim()).toBe("alive");
    expect(Object.keys(LEFT).filter((name) => isAlive(pidIn(cwd, name)))).toEqual([]);
    expect(run.warnings).toEqual([
      expect.stringMatching(/^Ended \d+ processes that children left running: .*sleep 600/),
    ]);
  });

  test("they end also where a child has removed the run's folder", async () => {
    const script = ({ turn }) => (turn ? "ok" : bash(`${leaves("plain")}; rm -r .locus-pi`));
    const project = await piProject({ files: { "w.mjs": workflow('return agent("go");') }, script });
    const { code } = await project.headless("/workflows run w.mjs");
    expect([code, isAlive(pidIn(project.cwd, "plain"))]).toEqual([1, false]);
  });

  test("an extension's own bash is covered, and what its other tools start is named and left alone", async () => {
    const extension = `import { spawn } from "node:child_process"; import { writeFileSync } from "node:fs";
      import { createBashTool } from "@mariozechner/pi-coding-agent";
      export default (pi) => {
        pi.registerTool({ ...createBashTool(process.cwd()) });
        pi.registerTool({ name: "serve", label: "s", description: "s", parameters: { type: "object", properties: {} }, async execute() {
          const server = spawn("sleep", ["700"], { stdio: "ignore" }); server.unref();
          writeFileSync("server.pid", String(server.pid));
          return { content: [{ type: "text", text: "up" }] };
        } });
      };`;
    const { cwd, run } = await playChildren(
      { both: { turns: [bash(leaves("plain")), { calls: [["serve", {}]] }, "ok"] } },
      { files: { "tools.ts": extension }, args: ["-e", "tools.ts"] },
    );
    const alive = ["plain", "server"].map((name) => isAlive(pidIn(cwd, name)));
    process.kill(pidIn(cwd, "server"));
    expect(alive).toEqual([false, true]);
    expect(run.warnings).toEqual([
      expect.stringContaining("Ended 1 process"),
      expect.stringMatching(/Still running.*sleep 700/),
    ]);
  });

  test.skipIf(!PI.current)("so is a command that codemode runs", async () => {
    const code = `await tools.bash({ command: ${JSON.stringify(leaves("plain"))} });`;
    const { cwd } = await playChildren(
      { nested: { turns: [{ calls: [["codemode", { code }]] }, "ok"] } },
      { args: ["--tools", "bash,codemode"] },
    );
    expect(isAlive(pidIn(cwd, "plain"))).toBe(false);
  });

  test.each([
    ["a resume", "/workflows resume last"],
    ["the next run in its workspace", "/workflows run w.mjs --run-name shared"],
  ])("what a killed Pi left running ends before %s", async (_name, command) => {
    let ended;
    const project = await piProject({
      files: { "w.mjs": workflow('return agent("go");') },
      script: () => (ended ? `ended: ${ended()}` : HANG),
    });
    const first = project.headless("/workflows run w.mjs --run-name shared");
    ended = await hanging(project);
    first.child.kill("SIGKILL");
    await first;
    expect(ended()).toBe(false);
    const { end, receipts } = await project.headless(command);
    expect(storedResult(end).result).toBe("ended: true");
    expect(receipts[0].content).toMatch(/Ended 2 processes that run \S+ left running/);
  });

  test("time in suspension counts toward no limit", async () => {
    const limits = { idleMs: 5000, toolIdleMs: 5000, computeMs: 5000 };
    let wake;
    const awake = new Promise((resolve) => {
      wake = resolve;
    });
    const script = ({ prompt, turn, toolResults }) => {
      if (prompt === "stream") return awake.then(() => "ok");
      return turn ? toolResults[0].trim() : bash("touch waiting; until [ -e woke ]; do sleep 0.05; done; echo ok");
    };
    const project = await piProject({
      files: {
        "w.mjs": workflow('return parallel(["stream", "tool"].map((x) => () => agent(x, { timeoutMs: 5000 })));'),
      },
      home: { ".locus-pi/settings.json": { limits } },
      script,
    });
    const pi = project.headless("/workflows run w.mjs --max-time 5s");
    onTestFinished(() => void pi.child.kill("SIGCONT"));
    await until(() => spawnSync("test", ["-e", join(project.cwd, "waiting")]).status === 0);
    pi.child.kill("SIGSTOP");
    await setTimeout(5500);
    pi.child.kill("SIGCONT");
    await setTimeout(50);
    spawnSync("touch", [join(project.cwd, "woke")]);
    wake();
    expect(storedResult((await pi).end)).toMatchObject({ result: ["ok", "ok"], totals: { retries: 0 } });
  });
});
