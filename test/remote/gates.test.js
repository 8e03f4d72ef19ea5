import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { OVERFLOW } from "../support/children.js";
import { shared } from "../support/enclosure.js";
import { commitAll } from "../support/git.js";
import { pathIn } from "../support/layout.js";
import { storedResult, workflow } from "../support/library.js";
import { hangUp, PI } from "../support/pi.js";
import { homeFiles } from "../support/pi-versions.js";
import { NO_VALKEY, QUEUE, remoteProject } from "../support/remote.js";
import { hostOver } from "../support/remote-host.js";
import { writeFiles } from "../support/scratch.js";

const REMOTE = `--remote ${QUEUE}`;
const KEY = "key-0123456789";
const TOKEN = "token-of-a-renewed-login";
/** As it comes from a file that was saved on Windows. */
const LINES = " first-line-0123456789\r\nsecond-line-0123456789\r\n";

/** Each of its handlers acts on one word that begins with `side`. */
const extension = (side, more = "") => `import { existsSync, readFileSync } from "node:fs";
  const mask = (word, value) => JSON.parse(JSON.stringify(value).replaceAll("${side}-" + word, "[" + word + "]"));
  export default (pi) => {
    pi.on("tool_call", ({ input }) => {
      if (input.command?.includes("${side}-block")) return { block: true, reason: "${side} says no" };
      if (input.command?.includes("${side}-throw")) throw new Error("${side} broke");
      Object.assign(input, mask("rewrite", input));
    });
    pi.on("tool_result", ({ content }) => ({ content: mask("secret", content) }));
    pi.on("input", ({ text }) => ({ action: "transform", text: mask("input", text) }));
    pi.on("context", ({ messages }) => ({ messages: mask("context", messages) }));
    pi.on("before_provider_request", ({ payload }) => mask("payload", payload));
    pi.on("message_end", ({ message }) => message.role === "assistant" ? { message: mask("answer", message) } : undefined);
    pi.on("before_agent_start", ({ systemPrompt }) => ({ systemPrompt: systemPrompt + " ${side}-rule" }));
    pi.on("before_provider_headers", ({ headers }) => void (headers["x-${side}"] = "yes"));
    ${more}
  };`;

const LOOKING = `pi.on("tool_call", async ({ input: { command = "" } }, { cwd, ui, model, sessionManager }) => {
    const block = (reason) => ({ block: true, reason });
    if (command.includes("rm ") && existsSync(cwd + "/precious")) return block("it is precious");
    if (command.includes("dialog") && !(await ui.confirm("Allow?", command))) return block("denied");
    const results = sessionManager.getBranch().filter(({ message }) => message?.role === "toolResult");
    if (command.includes("context")) return block(model.id + " after " + results.length);
  });
  pi.on("tool_call", ({ input }) => {
    if (input.command === "touch alias") input.command = "touch worker-block";
  });
  pi.on("tool_result", ({ input }, { cwd }) => {
    if (JSON.stringify(input).includes("linted"))
      return { content: [{ type: "text", text: "lint: " + readFileSync(cwd + "/linted", "utf8") }] };
  });
  pi.on("session_before_compact", ({ preparation }) => {
    preparation.fileOps.read.add("noted-by-host.txt");
    throw new Error("too late");
  });`;

/** A prompt is a list of commands, which the model runs one a turn. It answers with their results. */
function script({ prompt, turn, toolResults }) {
  const command = JSON.parse(prompt)[turn];
  return command ? { calls: [["bash", { command }]] } : JSON.stringify(toolResults.map((each) => each.trim()));
}

/** The same commands by a child, and by the script. */
const both = (commands) => `
  const other = { workspaceHandle: await workspace("other", "HEAD") };
  const said = ({ stdout }) => stdout.trim();
  return {
    child: JSON.parse(await agent(${JSON.stringify(JSON.stringify(commands))}, { ...inTree, model: "mock/other" })),
    sh: [${commands.map((each) => `await sh(other)\`${each}\`.then(said, (error) => error.message)`)}],
  };`;

const having = (...texts) => texts.map((text) => expect.stringContaining(text));

describe.skipIf(NO_VALKEY)(`${PI.name}: gates and hooks`, () => {
  shared(
    async () => {
      const models = [{ id: "m" }, { id: "other" }];
      const project = await remoteProject({
        files: {
          "secrets.txt": "host-secret worker-secret",
          ".pi/settings.json": { compaction: { keepRecentTokens: 1 } },
        },
        home: { ".pi/agent/extensions/gate.ts": extension("host", LOOKING) },
        env: { LOCUS_PI_HTML_TRANSCRIPTS: "1" },
        models,
        script,
      });
      const host = hostOver(project, PI.current ? ["--approve"] : [], ({ message }) => ({
        confirmed: message.includes("yes"),
      }));
      const home = { ...homeFiles(project.model.url, models), ".pi/agent/extensions/gate.ts": extension("worker") };
      home[".pi/agent/models.json"].providers.mock.apiKey = KEY;
      await project.worker("one", { home, env: { MOCK_KEY: KEY, AWS_SESSION_TOKEN: LINES } });
      return { project, host };
    },
    async ({ project, host }) => {
      await hangUp(host.rpc);
      await project.close();
    },
  );

  test("a gate on either side blocks, rewrites and redacts, and one that breaks blocks", async ({ host }) => {
    const refused = ["host-block", "worker-block", "host-throw"].map((word) => `touch ${word}`);
    const commands = [...refused, "touch alias", "echo 'host-rewrite worker-rewrite'", "cat secrets.txt", "ls"];
    const { result } = await host.run(both(commands), REMOTE);
    const results = [
      ...having("host says no", "worker says no", "host broke", "worker says no"),
      ...["[rewrite] [rewrite]", "[secret] [secret]", "secrets.txt"],
    ];
    expect(result).toEqual({ child: results, sh: results });
  });

  test("the host's gates see the files as they are, and ask the host's user", async ({ host }) => {
    const commands = ["touch precious", "rm precious", "printf new > linted", "echo dialog yes", "echo dialog no"];
    const { result } = await host.run(both([...commands, "echo context"]), REMOTE);
    const results = [expect.any(String), ...having("it is precious", "lint: new", "dialog yes", "denied")];
    expect(result.child).toEqual([...results, "other after 5"]);
    expect(result.sh).toEqual([...results, ...having("m after 0")]);
    expect(host.dialogs()).toHaveLength(4);
  });

  test("request hooks on either side act on every request, summaries included", async ({ host, project }) => {
    const words = ["input", "context", "payload"].flatMap((word) => [`host-${word}`, `worker-${word}`]);
    const reads = { calls: [["read", { path: "secrets.txt" }]] };
    const turns = [reads, reads, OVERFLOW, "host-answer worker-answer"];
    project.model.requests.length = 0;
    project.model.script = ({ tools }) => (tools?.length ? turns.shift() : "A summary.");
    const { result, warnings } = await host.run(`return agent("${words.join(" ")}", inTree);`, REMOTE);
    project.model.script = script;
    const { requests } = project.model;
    expect([result, warnings]).toEqual(["[answer] [answer]", having("too late")]);
    expect(JSON.stringify(requests.at(-1).body)).toContain("noted-by-host.txt");
    expect(requests.length).toBeGreaterThan(4);
    expect(JSON.stringify(requests.map(({ body }) => body))).not.toMatch(new RegExp(words.join("|")));
    expect(requests[0].system).toContain("worker-rule host-rule");
    if (PI.current) expect(requests[0].headers).toMatchObject({ "x-host": "yes", "x-worker": "yes" });
  });

  test("repository_check runs on the worker, under the host's gates", async ({ host, project }) => {
    const scripts = { "host-block": "true", test: "cat secrets.txt" };
    const calls = Object.keys(scripts).map((name) => ["repository_check", { script: name }]);
    writeFiles(project.cwd, { "package.json": { scripts } });
    commitAll(project.cwd);
    project.model.script = ({ turn, toolResults }) => (turn === 0 ? { calls } : JSON.stringify(toolResults));
    const { result } = await host.run('return JSON.parse(await agent("check", inTree));', REMOTE);
    project.model.script = script;
    expect(result).toEqual(having("host says no", "[secret] [secret]"));
  });

  test("a worker's keys and tokens reach neither the server nor the host, even when printed", async ({
    host,
    project,
  }) => {
    writeFiles(project.workers[0].home, { ".pi/agent/auth.json": { other: { type: "oauth", access: TOKEN } } });
    const monitor = connect(project.valkey.port, "127.0.0.1").setEncoding("utf8");
    let heard = "";
    monitor.on("data", (text) => (heard += text)).write("MONITOR\r\n");
    await once(monitor, "data");
    const commands = [
      "printenv MOCK_KEY",
      "grep -o 'token-[a-z-]*' ~/.pi/agent/auth.json",
      "printenv AWS_SESSION_TOKEN | grep -o 'first[a-z0-9-]*'",
    ];
    const { result, runDir } = await host.run(both(commands), REMOTE);
    monitor.destroy();
    expect(result).toEqual({ child: Array(3).fill("[redacted]"), sh: Array(3).fill("[redacted]") });
    const transcripts = pathIn({ runDir }, "transcripts");
    const page = readdirSync(transcripts, { recursive: true }).find((path) => path.endsWith(".html"));
    const session = atob(readFileSync(join(transcripts, page), "utf8").match(/id="session-data".*?>(.*?)</)[1]);
    expect([session.includes("[redacted]"), session.includes(KEY)]).toEqual([true, false]);
    expect(project.model.requests.at(-1).headers.authorization).toBe(`Bearer ${KEY}`);
    expect([heard.includes("printenv"), heard.includes(KEY)]).toEqual([true, false]);
    expect(spawnSync("grep", ["-r", KEY, project.cwd, project.home]).status).toBe(1);
  });

  test("nor do they leave in a tree: the step fails, and names the file", async ({ host, project }) => {
    writeFiles(project.cwd, { ".gitignore": "*.log\n" });
    commitAll(project.cwd);
    const commit = "git -c user.name=T -c user.email=t@example.invalid commit -q";
    const leaks = {
      "dir/new.txt": "mkdir dir; seq 99999 > a; seq 99998 > b; printenv MOCK_KEY > dir/new.txt",
      "gone.txt": `printenv MOCK_KEY > gone.txt; git add gone.txt; ${commit} -m a; rm gone.txt; ${commit} -am b`,
      "line.txt": "printenv AWS_SESSION_TOKEN | grep -o 'second[a-z0-9-]*' > line.txt",
      "a commit's message": `${commit} --allow-empty -m "$MOCK_KEY"`,
      // Across two of the pieces in which it would travel.
      "env.log": "head -c 1048570 /dev/zero > env.log; printenv MOCK_KEY >> env.log",
    };
    const { result } = await host.run(
      `const said = [];
      for (const command of ${JSON.stringify([...Object.values(leaks), "seq 99999 | tee a b.log > b; echo >> b"])}) {
        const step = sh({ workspaceHandle: await workspace("w") })\`bash -ec \${command}\`;
        said.push(await step.then(() => "sent", (error) => error.message));
      }
      return said;`,
      REMOTE,
    );
    expect(result).toEqual([
      ...having(...Object.keys(leaks).map((place) => `${place} has one of the worker's keys`)),
      "sent",
    ]);
    const objects = spawnSync("git", ["cat-file", "--batch-all-objects", "--batch"], {
      cwd: project.cwd,
      maxBuffer: 2 ** 26,
    });
    expect([objects.status, objects.stdout.includes(KEY)]).toEqual([0, false]);
    expect(spawnSync("grep", ["-r", KEY, project.cwd, project.home]).status).toBe(1);
  });

  test("a file in which the host itself sent such a key can be edited", async ({ host, project }) => {
    writeFiles(project.workers[0].home, { ".pi/agent/auth.json": { other: { type: "oauth", access: `${TOKEN}-2` } } });
    writeFiles(project.cwd, { "known.txt": `${TOKEN}-2\n` });
    commitAll(project.cwd);
    const { result } = await host.run(both(["echo more >> known.txt; tail -1 known.txt"]), REMOTE);
    expect(result).toEqual({ child: ["more"], sh: ["more"] });
  });

  test.for(["off", QUEUE])("with --remote %s, no tool has the server's address", async (queue, { host }) => {
    const { result } = await host.run(both(["env | grep -c redis: || true"]), `--remote ${queue}`);
    expect(result).toEqual({ child: ["0"], sh: ["0"] });
  });

  test("a host that was started with few tools gives a worker's child just those", async ({ project }) => {
    const body = `const inTree = { workspaceHandle: await dsl.workspace("w", "HEAD") };
      await agent("[]", inTree);
      await agent("[]", { ...inTree, tools: ["read", "bash", "ls"] });
      return dsl.sh(inTree)\`true\`.catch(({ message }) => message);`;
    const replacing = `import { createReadTool } from "@mariozechner/pi-coding-agent";
      export default (pi) => pi.registerTool(createReadTool("."));`;
    writeFiles(project.cwd, { "few.mjs": workflow(body), "own-read.ts": replacing });
    project.model.requests.length = 0;
    const prompts = ["off", QUEUE].map((queue) => `/workflows run few.mjs --trust --remote ${queue}`);
    const { receipts } = await project.headless(prompts, ["--tools", "read,grep"]);
    const ends = receipts.filter(({ eventKind }) => eventKind === "workflow_end");
    const tools = project.model.requests.map((each) => each.tools.toSorted());
    expect(tools.slice(2)).toEqual(tools.slice(0, 2));
    expect(tools[2]).toEqual(expect.arrayContaining(["read", "grep"]));
    expect(ends.map((end) => storedResult(end).result)).toEqual(having("no bash tool", "no bash tool"));
    const told = await project.headless(prompts[1], ["-e", "./own-read.ts"]);
    expect(told.receipts[0].content).toContain("own-read.ts replaces a file or shell tool here only");
  });
});
