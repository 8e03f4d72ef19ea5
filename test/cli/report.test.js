import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, renameSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { answerRun, runWorkflow } from "pi-workflow-host";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { CLI } from "../support/cli.js";
import { shared } from "../support/enclosure.js";
import { folderOf, IN_RUN, pathIn, within } from "../support/layout.js";
import { fakeRunner, runBody, untilAborted, verifiedArtifacts, workflow } from "../support/library.js";
import { program } from "../support/programs.js";
import { resume } from "../support/resume.js";
import { scratch, writeFiles } from "../support/scratch.js";
import { until } from "../support/until.js";

const CHROMIUM = program("chromium");
const SCREENS = { desktop: { width: 1200, height: 900 }, phone: { width: 360, height: 700 } };

// Before any test, so that the browser lives outside their temporary folders.
let browser;
beforeAll(async () => {
  browser = CHROMIUM.path && (await chromium.launch({ executablePath: CHROMIUM.path, args: ["--disable-gpu"] }));
});
afterAll(() => browser?.close());

function report(cwd, ...args) {
  return new Promise((resolve) =>
    execFile(process.execPath, [CLI, "report", ...args], { cwd }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    ),
  );
}

test("a report is private, goes in the run's folder by default, and replaces an earlier one", async () => {
  const { cwd, runId, runDir } = await runBody('return agent("a");');
  const path = pathIn({ runDir }, "report");
  expect(await report(cwd)).toEqual({ code: 0, stdout: `${path}\n`, stderr: "" });
  writeFileSync(path, "stale", { flag: "a" });
  expect(JSON.parse((await report(cwd, runId.slice(-4), "--json")).stdout)).toEqual({ runId, path });
  expect(readFileSync(path, "utf8")).toMatch(/<\/html>\n$/);
  expect(statSync(path).mode & 0o777).toBe(0o600);
});

test("a question is shown with its answer", async () => {
  const { cwd, runId } = await runBody('await dsl.ask("Which?"); return "done";', { noOperator: false });
  const { request } = await answerRun(cwd, runId, ["THE SECOND"]);
  const run = await runWorkflow({ ...request, cwd, runner: fakeRunner() });
  await report(cwd);
  expect([run.result, readFileSync(pathIn(run, "report"), "utf8")]).toEqual([
    "done",
    expect.stringContaining("THE SECOND"),
  ]);
});

test("a call in a session is shown with its own prompt, and not the session's first", async () => {
  const body = 'for (const prompt of ["PROMPT 1", "PROMPT 2"]) await agent(prompt, { session: "s" });';
  const run = await runBody(body, { answer: () => "done" });
  await report(run.cwd);
  expect(readFileSync(pathIn(run, "report"), "utf8").match(/PROMPT \d/g)).toEqual(["PROMPT 1", "PROMPT 2"]);
});

test("a text beyond the report's size keeps both its ends, and leaves room for the next document", async () => {
  const run = await runBody(`const huge = "START" + "x".repeat(4_100_000) + "END";
    dsl.publishArtifact("huge.md", huge); dsl.publishArtifact("small.md", "small"); return huge;`);
  await report(run.cwd);
  const html = readFileSync(pathIn(run, "report"), "utf8");
  const { result, documents, dir } = JSON.parse(html.match(/json">(.*)<\/script>/)[1]);
  for (const { text, file } of [result, documents[0]]) {
    expect([text.slice(0, 5), text.slice(-3), text.length < 4_001_000]).toEqual(["START", "END", true]);
    expect(statSync(join(run.cwd, dir, file)).size).toBeGreaterThan(4_100_000);
  }
  expect(documents[1]).toEqual({ name: "small.md", kind: "published", text: "small" });
});

test("the error of a provider that gave out is whole, though the run's stop only quotes its start", async () => {
  const error = `401 Unauthorized ${"padding ".repeat(100)}THE CAUSE`;
  const run = await runBody('await agent("a");', { answer: () => ({ error }) });
  await report(run.cwd);
  expect(run.stoppedBy).toBe("providerAccess");
  expect(readFileSync(pathIn(run, "report"), "utf8")).toContain(`"providerError":"${error}"`);
});

test("a path that cannot take a report is refused with its cause, and nothing is touched", async () => {
  const { cwd } = await runBody("return 1;");
  const dir = scratch({ "mine.html": "<!doctype html>\nmine" });
  symlinkSync("mine.html", join(dir, "link.html"));
  for (const [name, cause] of [
    ["mine.html", "a file that is not a report is there"],
    ["link.html", "it is a link or a device"],
    ["", "it is a folder"],
    ["absent/r.html", "its folder does not exist"],
  ]) {
    const stderr = `The report cannot be written to ${join(dir, name)}: ${cause}. Give --out another file.\n`;
    expect(await report(cwd, "last", "--out", join(dir, name))).toEqual({ code: 2, stdout: "", stderr });
  }
  expect(await report(cwd, "last", "--out", "-")).toMatchObject({ code: 2, stderr: expect.stringContaining("stdout") });
  expect(readdirSync(dir)).toEqual(["link.html", "mine.html"]);
  expect(readFileSync(join(dir, "link.html"), "utf8")).toBe("<!doctype html>\nmine");
});

test("a text is not read through a linked folder", async () => {
  const { cwd, runDir } = await runBody('await agent("a"); await agent("b");');
  const folder = pathIn({ runDir }, "transcripts", "call-0002");
  renameSync(folder, join(cwd, "moved"));
  symlinkSync(join(cwd, "moved"), folder);
  const html = readFileSync((await report(cwd)).stdout.trim(), "utf8");
  expect(html).toMatch(/"prompt":\{"text":"a"\}.*"prompt":\{"problem":"Not shown: \S+ is reached through a symbolic/);
});

describe("in Chromium", () => {
  const { test } = CHROMIUM;

  async function write(cwd) {
    const { stdout, stderr } = await report(cwd, "last", "--out", "r.html");
    expect(stderr).toBe("");
    return pathToFileURL(stdout.trim()).href;
  }

  const open = async (cwd) => visit(await write(cwd));

  /** The test fails if the page throws, breaks its policy or asks for anything. */
  async function visit(url, viewport = SCREENS.desktop) {
    const page = await browser.newPage({ viewport });
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => faults.push(message.text()));
    page.on("request", (request) => request.url() === url || faults.push(request.url()));
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    await page.goto(url);
    const text = (selector) => page.locator(selector).allInnerTexts();
    const detail = async (name) => {
      await page
        .locator(".call", { hasText: name })
        .first()
        .click({ position: { x: 30, y: 10 } });
      return page.locator("aside").innerText();
    };
    return { page, faults, text, detail, names: () => page.locator(".call .name").allTextContents() };
  }

  describe("a run with every outcome", () => {
    shared(async () => {
      const tried = new Set();
      const answer = async (request, signal, host) => {
        const { prompt } = request;
        host.emit({ type: "turn", tools: [], usage: { input: 9, output: 1, totalTokens: 10, costTotal: 0.25 } });
        if (prompt === "busy") await host.onFault({ message: "429 slow down", status: 429, retryAfterMs: 5 });
        if (prompt === "slow" && !tried.has(prompt) && tried.add(prompt)) return untilAborted(request, signal);
        return prompt === "bad" ? { error: "400 no good" } : `Café ${prompt}`;
      };
      const { cwd } = await runBody(
        `const ask = (label, more) => agent(label, { label, ...more }).catch(() => {});
       phase("one"); await ask("busy"); await ask("bad");
       phase("two"); await ask("slow", { attempts: 2, timeoutMs: 300 }); await ask("odd", { attempts: -1 });
       return "done";`,
        { answer },
      );
      return { url: await write(cwd) };
    });

    test("shows each outcome and its cost by phase", async ({ url }) => {
      const { text, names } = await visit(url);
      expect(await text(".verdict, .lost button")).toEqual(["Completed with 2 lost calls", "bad", "odd"]);
      expect(await names()).toEqual(["✓busy", "✗bad", "✗slow", "✓slow (attempt 2)", "✗odd"]);
      expect(await text(".phase .number:last-child")).toEqual(["$0.5000", "$0.5000"]);
      expect(await text(".chart .quiet")).toEqual(["1 call at most", "$1.00 in all"]);
    });

    test("draws and tells a call's back-off", async ({ url }) => {
      const { page, detail } = await visit(url);
      const bars = page.locator(".call").first().locator(".bar");
      const drawn = await bars.evaluateAll((all) => all.map((bar) => [bar.classList[1], bar.offsetLeft]));
      expect(drawn.map(([kind]) => kind)).toEqual(["queued", "running", "waiting", "running"]);
      expect(drawn[3][1]).toBeGreaterThan(drawn[2][1]);
      expect(await detail("busy")).toMatch(
        /Backed off.*: 429 slow down\s+Retries\s+1\s.*\$0\.25.*Prompt\s+busy\s+Answer\s+Café busy/s,
      );
    });

    test("can be filtered and read from the keyboard", async ({ url }) => {
      const { page, text, names, detail } = await visit(url);
      await detail("busy");
      const press = async (...keys) => {
        for (const key of keys) await page.keyboard.press(key);
      };
      await press("ArrowRight", "ArrowRight");
      expect(await text("aside h2 bdi")).toEqual(["slow"]);
      await press("Escape", "/");
      expect(await page.locator("aside").isVisible()).toBe(false);
      await page.keyboard.insertText("CAFE\u0301 s");
      expect(await names()).toEqual(["✓slow (attempt 2)"]);
      await press("Control+A", "Backspace", "Tab", "Tab", "Tab", "Space");
      expect(await names()).toEqual(["✗bad", "✗slow", "✗odd"]);
      await press("Tab", "Tab", "Home", "Enter");
      expect(await text("aside .problem")).toEqual([expect.stringContaining("400 no good")]);
    });

    test("follows a dark colour scheme", async ({ url }) => {
      const { page } = await visit(url);
      const background = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
      const light = await background();
      await page.emulateMedia({ colorScheme: "dark" });
      expect([light, await background()]).toEqual(["rgb(255, 255, 255)", "rgb(20, 23, 28)"]);
    });

    test("fits a narrow screen, with a call open", async ({ url }) => {
      const { page, detail } = await visit(url);
      await detail("bad");
      await page.setViewportSize({ width: 360, height: 700 });
      await expect
        .poll(() => page.evaluate(() => document.body.scrollWidth), { timeout: 20_000 })
        .toBeLessThanOrEqual(360);
    });
  });

  describe("a run to be read", () => {
    const RESULT = `${"A finding. ".repeat(3300)}VERDICT: ship it`;
    const ERROR = `400 ${"padding ".repeat(100)}THE CAUSE`;
    const HEBREW = "שלום, זו התשובה.";
    const PATHS = ["alpha", "beta"].map((name) => `packages/a-long-shared-folder/${name}/src/components/deep/index.ts`);

    shared(async () => {
      const answer = ({ prompt }, _signal, host) => {
        const costTotal = prompt === "work" ? 2 : 0.25;
        host.emit({ type: "turn", tools: [], usage: { input: 9, output: 1, totalTokens: 10, costTotal } });
        if (prompt !== "work") return prompt === "bad" ? { error: ERROR } : HEBREW;
        const used = (name, path, isError, content) => [
          { role: "assistant", content: [{ type: "toolCall", name, arguments: { path } }] },
          { role: "toolResult", toolName: name, isError, content },
        ];
        const tools = [...used("read", "a.ts", false, "let a;"), ...used("edit", "b.ts", true, "No such file")];
        for (const message of [{ role: "user", content: prompt }, ...tools])
          host.emit({ type: "entry", entry: { type: "message", message } });
        return `${"line\n".repeat(300)}a (needle) at last`;
      };
      const cwd = scratch();
      await runBody(
        `const ask = (label, more) => agent(label, { label, ...more }).catch(() => {});
         for (const label of ["work", "bad", ...${JSON.stringify(PATHS)}]) await ask(label);
         for (const n of [1, 2, 3, 4, 5]) await ask("nobody " + n, { agent: "absent" });
         await ask("odd", { attempts: -1 });
         dsl.publishArtifact("notes.md", "first draft");
         dsl.publishArtifact("notes.md", "note ".repeat(6000) + "<b>END</b>");
         dsl.publishPrimaryArtifact("review.md", "The review.");
         return input;`,
        { cwd, answer, input: RESULT },
      );
      const url = await write(cwd);
      const other = async (body) => write((await runBody(body, { noOperator: false })).cwd);
      const questions = [{ kind: "text", id: "go", prompt: "Which branch?" }];
      const [threw, waits] = await Promise.all([
        other('await agent("a");\nthrow new Error("no plan");'),
        other(`const ref = dsl.publishArtifact("plan.md", "plan");
          const operatorHandoff = { title: "Plan", questions: ${JSON.stringify(questions)}, continuationArtifactRefs: [ref] };
          dsl.awaitOperator({ reason: "approve", operatorHandoff });
          return "plan";`),
      ]);
      return { url, threw, waits };
    });

    for (const [screen, viewport] of Object.entries(SCREENS)) {
      test(`${screen}: the result and the documents are whole, and the dearest call is named`, async ({ url }) => {
        const { page, text } = await visit(url, viewport);
        for (const title of ["Result", "notes.md"]) await page.locator("summary", { hasText: title }).click();
        expect(await text(".result pre, .document pre")).toEqual([
          RESULT,
          "The review.",
          `${"note ".repeat(6000)}<b>END</b>`,
        ]);
        expect((await text(".leaders > :last-child li"))[0]).toMatch(/^work\s*\$2\.0000$/);
        expect(await page.evaluate(() => document.body.scrollWidth)).toBeLessThanOrEqual(viewport.width);
      });

      test(`${screen}: each lost call has its label, its prompt and its whole reason`, async ({ url }) => {
        const { page, text, names, detail } = await visit(url, viewport);
        expect(await text(".lost button")).toEqual(["nobody 1", "nobody 2", "nobody 3", "and 2 more", "bad", "odd"]);
        await page.getByRole("button", { name: "and 2 more" }).click();
        expect(await names()).toEqual([1, 2, 3, 4, 5].map((n) => `✗nobody ${n}`));
        expect(await detail("nobody 5")).toMatch(/absent.*Cause\s+unknown-agent.*Prompt\s+nobody 5/s);
        for (const [name, told] of [
          ["odd", /attempts.*Prompt\s+odd/s],
          ["bad", ERROR],
        ]) {
          await page.goBack();
          await page.locator(".lost button", { hasText: name }).click();
          expect((await text("aside"))[0]).toMatch(told);
        }
      });

      test(`${screen}: paths are told apart, Hebrew reads from the right, and hits are marked`, async ({ url }) => {
        const { page, text, names, detail } = await visit(url, viewport);
        await page.getByRole("searchbox").fill("shared-folder");
        expect(await names()).toEqual([expect.stringContaining("alpha/"), expect.stringContaining("beta/")]);
        const clipped = (all) => all.filter((name) => name.scrollWidth > name.clientWidth).length;
        expect(await page.locator(".call .name").evaluateAll(clipped)).toBe(0);
        expect(await detail("beta")).toContain(PATHS[1]);
        expect(await text("aside pre:dir(rtl)")).toEqual([HEBREW]);
        await page.goBack();
        await page.getByRole("searchbox").fill("(NEEDLE)");
        await detail("work");
        expect(await text("mark")).toEqual(["(needle)"]);
        expect((await page.locator("mark").boundingBox()).y).toBeLessThan(viewport.height);
      });

      test(`${screen}: a call's panel has its tool calls, and behaves as a page does`, async ({ url }) => {
        const { page, text, detail } = await visit(url, viewport);
        await detail("work");
        expect((await text("aside pre"))[1].split("\n")).toEqual([
          'read {"path":"a.ts"}',
          "  ✓ read let a;",
          'edit {"path":"b.ts"}',
          "  ✗ edit No such file",
        ]);
        const panel = page.locator("aside");
        await page.keyboard.press("PageDown");
        await expect.poll(() => panel.evaluate((aside) => aside.scrollTop), { timeout: 20_000 }).toBeGreaterThan(300);
        expect(await text("aside h2 bdi")).toEqual(["work"]);
        expect((await page.getByRole("button", { name: "Close" }).boundingBox()).y).toBeGreaterThan(0);
        await page.getByLabel("Next call").click();
        await page.goBack();
        await panel.waitFor({ state: "hidden" });
        await page.goForward();
        await panel.waitFor();
        expect([page.url(), await text("aside h2 bdi")]).toEqual([url, ["bad"]]);
      });

      test(`${screen}: a run that threw or waits says where, on what, and what to type`, async ({ threw, waits }) => {
        const status = async (url) => (await (await visit(url, viewport)).text(".status pre"))[0];
        expect(await status(threw)).toMatch(/no plan.*evidence: \.locus-pi.*--redo.*script: test\.workflow\.mjs:3:/s);
        expect(await status(waits)).toMatch(/go: Which branch\?.*answer: pi-workflows continue \d/s);
      });
    }
  });

  test("markup from scripts and models stays text, and the page can load nothing", async () => {
    const markup = "</script><!--<script><img src=x><b>$&";
    const { cwd } = await runBody(
      `phase(input); await agent("fail", { title: input }).catch(() => {}); return agent(input + "\\u202e", { title: "ok" });`,
      { input: markup, answer: ({ prompt }) => (prompt === "fail" ? { error: markup } : prompt) },
    );
    const { page, text, detail, faults } = await open(cwd);
    await detail("ok");
    expect(await text("aside pre")).toEqual([`${markup}\ufffd`, `${markup}\ufffd`]);
    expect(await text(".lost li > bdi, .phase .name")).toEqual([markup, `${markup}2`]);
    expect([await page.locator("img").count(), faults]).toEqual([0, []]);
    await expect(page.evaluate(() => fetch("data:,x"))).rejects.toThrow("Failed to fetch");
    await vi.waitFor(() => expect(faults.join()).toContain("Content Security Policy"), 20_000);
    page.removeAllListeners("console");
    faults.length = 0;
  });

  test("it finds the text of replayed calls and saved children, and says what is cut, changed or missing", async () => {
    const cwd = scratch({ "child.workflow.mjs": workflow('return agent("inner", { label: "inner" });') });
    const first = await runBody(
      `for (const label of ["kept", "changed", "gone"]) await agent(label, { label });
       await agent("long".repeat(6000), { label: "long" });
       await agent("flaky", { label: "flaky" });
       return dsl.invokeWorkflow({ scriptPath: "child.workflow.mjs", key: "k", keys: ["k"] });`,
      { cwd, answer: ({ prompt }) => (prompt === "flaky" ? { error: "400 no" } : `re: ${prompt}`) },
    );
    const second = await resume(first);
    const answers = verifiedArtifacts(second).filter(({ kind }) => kind === "answer");
    const path = (i) => pathIn(second, "artifacts", answers[i].relativePath);
    writeFileSync(path(1), "re: CHANGED");
    rmSync(path(2));
    const { text, detail } = await open(cwd);
    expect(await text(".verdict")).toEqual(["Completed · 4 answers replayed"]);
    expect(await detail("kept")).toMatch(/replayed.*Prompt\s+kept\s+Answer\s+re: kept/s);
    expect(await detail("inner")).toMatch(/Prompt\s+inner\s+Answer\s+re: inner/);
    expect(await detail("changed")).toMatch(/Answer\s+Not shown: .* was changed after it was written/);
    expect(await detail("gone")).toMatch(/Answer\s+Not shown: its file is missing/);
    await detail("long");
    expect((await text("aside pre")).map(({ length }) => length)).toEqual([20_000, 20_000]);
    for (const whole of await text("aside code"))
      expect(readFileSync(join(cwd, whole), "utf8")).toContain("long".repeat(6000));
    expect(await text("aside code")).toHaveLength(2);
  });

  test("a live run, an interrupted one and a rehearsal are each named so", async () => {
    const cwd = scratch();
    const stop = new AbortController();
    const runner = fakeRunner(untilAborted);
    const body = 'return Promise.all(["a", "b"].map((label) => agent(label, { label })));';
    const running = runBody(body, { cwd, runner, signal: stop.signal, budget: { concurrency: 1 } });
    await until(() => runner.prompts.length > 0);
    const live = await open(cwd).finally(() => stop.abort());
    expect([await live.text(".verdict"), await live.names()]).toEqual([["Running"], ["●a", "○b"]]);
    expect((await live.text(".status pre"))[0]).toMatch(/1 running · 1 queued.*stop: pi-workflows stop/s);

    const run = await running;
    const journal = pathIn(run, "journal");
    const lines = readFileSync(journal, "utf8");
    writeFileSync(journal, lines.slice(0, lines.indexOf('"agent_end"')));
    rmSync(pathIn(run, "result"));
    const interrupted = await open(cwd);
    expect(await interrupted.text(".verdict")).toEqual(["Interrupted"]);
    expect((await interrupted.text(".status pre"))[0]).toContain(`resume: pi-workflows resume ${run.runId}`);
    expect(await interrupted.detail("■a")).toMatch(/Outcome\s+unfinished/);

    const rehearsed = await open((await runBody(body, { rehearse: true, runner: null })).cwd);
    expect(await rehearsed.text(".verdict")).toEqual(["Completed · rehearsal"]);
  });

  test("10,000 calls by locus-pi, at an unknown price, are searched whole but drawn a screen at a time", async () => {
    const runId = "20300304-050607-9f1c";
    const line = (ms, fields) => `${JSON.stringify({ ts: new Date(19e11 + ms).toISOString(), runId, ...fields })}\n`;
    const calls = Array.from({ length: 10_000 }, (_, i) => {
      const call = { callId: `call-${i}`, label: `item ${i}`, phase: "scan" };
      const usage = { input: 1, output: 1, totalTokens: { 1234: 3, 1235: 1 }[i] ?? 2 };
      const end = { status: i === 7000 ? "failed" : "completed", durationMs: i === 4321 ? 4200 : 5, usage };
      return line(i * 10, { kind: "agent_start", ...call }) + line(i * 10 + 9, { kind: "agent_end", ...call, ...end });
    });
    const sha256 = createHash("sha256").update("needle").digest("hex");
    const artifacts = [
      { kind: "answer", callId: "call-9000", relativePath: `${within("answers")}/a.md`, size: 6, sha256 },
    ];
    const cwd = scratch();
    writeFiles(folderOf({ cwd, runId }), {
      [IN_RUN.journal]: calls.join(""),
      [IN_RUN.result]: {
        runId,
        ok: true,
        disposition: { status: "completed" },
        target: { ref: "scan", source: "project" },
      },
      [IN_RUN.index]: `${JSON.stringify({ runId, artifacts }, null, 2)}\n`,
      [`${IN_RUN.answers}/a.md`]: "needle",
    });
    const { page, text, names } = await open(cwd);
    expect(await text("h1, .verdict")).toEqual(["scan", "Completed with 1 lost call"]);
    expect((await text(".facts")).join()).toMatch(/Tokens\s+20,000\s+Cost\s+unknown/);
    expect(await page.locator("main").innerText()).not.toContain("$");
    await page.locator(".lost button").click();
    expect(await text('[aria-selected="true"] .name')).toEqual(["✗item 7000"]);
    await page.keyboard.press("Escape");
    await page.keyboard.press("End");
    const last = await names();
    expect([last.at(-1), last.length < 50]).toEqual(["✓item 9999", true]);
    await page.getByRole("searchbox").fill("needle");
    expect([await names(), await text('[role="status"]')]).toEqual([["✓item 9000"], ["1 of 10,000 attempts"]]);

    await page.getByRole("searchbox").fill("");
    const first = async () => (await text(".call"))[0].replace(/\s+/g, " ");
    await page.getByLabel("Order").selectOption("Slowest first");
    expect(await first()).toMatch(/item 4321 4\.2s/);
    await page.setViewportSize(SCREENS.phone);
    await page.locator(".leaders h2", { hasText: "Dearest" }).getByRole("button").click();
    await expect.poll(first, { timeout: 20_000 }).toMatch(/item 1234 unknown/);
  });
});
