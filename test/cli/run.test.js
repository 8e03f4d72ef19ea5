import { expect, test } from "vitest";
import { storedResult, workflow } from "../support/library.js";
import { CURRENT_PI, EARLIER_PI, HANG, hanging, PIS, piProject, until } from "../support/pi.js";

const QUICKEST = CURRENT_PI.missing ? EARLIER_PI : CURRENT_PI;

const files = {
  "ask.mjs": workflow('phase("greet"); log("note \\x1b[2J"); return agent(input + items(), { label: "first" });'),
  "echo.mjs": workflow("return { input, items: items() };"),
  "throws.mjs": workflow('throw new Error("no \\x1b[2J\\x9b good");'),
  "items.txt": "\ufeff\x1b[32m[bug]\x1b[0m a\r\n\r\n b \r\n",
  "items.JSON": '\ufeff[\r\n  "a",\r\n  " b"\r\n]\r\n',
  "input.txt": "\ufeff\r\n  one\r\ntwo\r\n",
  "empty.txt": "\r\n",
  "numbers.json": "[1, 2]",
  "utf16.txt": Buffer.from("\ufeffa\nb", "utf16le"),
  "unmarked.txt": Buffer.from("a\nb", "utf16le"),
};

test.each(PIS)("progress goes to stderr and the result to stdout, in $name", async (pi) => {
  const project = await piProject(pi, { files, models: [{ id: "m" }, { id: "other" }] });
  const args = ["run", "ask.mjs", "--model", "mock/other", "--items-file", "items.txt", "--", "--say", "hi "];
  const { code, stdout, stderr } = await project.cli(args);
  expect({ code, stdout }).toEqual({ code: 0, stdout: "re: --say hi [bug] a,b\n" });
  expect(stderr).toMatch(
    /· started\nmodel: mock\/other\n[\s\S]*▸ greet\n {2}note �\[2J\nworkflow ask.mjs[\s\S]*evidence: \//,
  );
});

test("--json prints the whole run, and files are read as people save them", async () => {
  const project = await piProject(QUICKEST, { files });
  const args = ["run", "echo.mjs", "--json", "--items-file", "items.JSON", "--input-file", "input.txt"];
  expect((await project.cli(args)).events).toMatchObject([
    { ok: true, exitCode: 0, result: { input: "  one\ntwo", items: ["a", " b"] } },
  ]);
});

test("a failed run exits with 1, and its JSON cannot steer a terminal", async () => {
  const project = await piProject(QUICKEST, { files });
  const { code, stdout, stderr, events } = await project.cli(["run", "throws.mjs", "--json"]);
  expect(code).toBe(1);
  expect(events).toMatchObject([{ ok: false, error: expect.stringContaining("no \x1b[2J\x9b good") }]);
  expect(stdout + stderr).not.toMatch(/(?!\n)\p{Cc}/u);
});

test("a refusal names its cause once, and exits with 2", async () => {
  const project = await piProject(QUICKEST, { files });
  for (const [args, cause, options] of [
    [["fan-ot"], /Did you mean.*fan-out/],
    [["echo.mjs", "--reherse"], /--rehearse/],
    [["echo.mjs", "--run-name", "--rehearse"], /--run-name needs a value/],
    [["echo.mjs", "--concurrency", "many"], /whole number/],
    [["echo.mjs", "--items-file", "numbers.json"], /array of strings/],
    [["echo.mjs", "--items-file", "empty.txt"], /empty.txt: it is empty/],
    [["echo.mjs", "--items-file", "utf16.txt"], /save it as UTF-8/],
    [["echo.mjs", "--items-file", "unmarked.txt"], /save it as UTF-8/],
    [["echo.mjs"], /"pi" is not on the PATH.*npm install/, { env: { ...project.env, PATH: project.home } }],
  ]) {
    const { code, stderr, events } = await project.cli(["run", "--json", ...args], options);
    expect.soft({ code, stderr, events }, args.join(" ")).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(cause),
      events: [{ ok: false, refused: true, error: expect.stringMatching(cause) }],
    });
  }
});

test("a reader that leaves early does not disturb the run", async () => {
  const project = await piProject(QUICKEST, { files });
  const cli = project.cli(["run", "ask.mjs"]);
  cli.child.stdout.destroy();
  cli.child.stderr.destroy();
  expect((await cli).code).toBe(0);
  expect(project.model.requests).toHaveLength(1);
});

test("killing the CLI cancels its run", async () => {
  const project = await piProject(QUICKEST, { files, script: () => HANG });
  const cli = project.cli(["run", "ask.mjs"]);
  const ended = await hanging(project);
  const [, runDir] = await until(() => cli.live.stderr.match(/runDir: (.*)\n/));
  cli.child.kill("SIGKILL");
  await until(ended);
  await expect.poll(() => storedResult({ runDir }).disposition.status, { timeout: 60_000 }).toBe("cancelled");
});
