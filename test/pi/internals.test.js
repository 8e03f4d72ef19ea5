// Takes away, one at a time, each part of Pi whose loss would otherwise go unnoticed.
import { describe, expect, test } from "vitest";
import { SCRIPT, workflow } from "../support/library.js";
import { PI, piProject } from "../support/pi.js";

/** `/change <name>` undoes the last change and makes this one. */
const CHANGES = `import * as sdk from "@mariozechner/pi-coding-agent";
const session = sdk.AgentSession.prototype;
const runner = sdk.ExtensionRunner.prototype;
const settings = sdk.SettingsManager.prototype;
const create = sdk.SettingsManager.create.bind(sdk.SettingsManager);
const undo = [];
function define(object, name, descriptor) {
  const was = Object.getOwnPropertyDescriptor(object, name);
  undo.push(() => (was ? Object.defineProperty(object, name, was) : delete object[name]));
  if (descriptor) Object.defineProperty(object, name, { configurable: true, ...descriptor });
  else delete object[name];
}
const replace = (object, name, value) => define(object, name, { value, writable: true });
const getter = (object, name, get) => define(object, name, { get });
/** Every new session's agent is changed, just before it is first used. */
function eachAgent(change) {
  const { _installAgentToolHooks } = session;
  replace(session, "_installAgentToolHooks", function () {
    _installAgentToolHooks.call(this);
    change(this.agent, "streamFunction" in this.agent ? "streamFunction" : "streamFn");
  });
}
const ignoreWrites = (agent, name, value = agent[name]) => Object.defineProperty(agent, name, { get: () => value, set() {} });
const changes = {
  nothing() {},
  "no-loader": () => getter(session, "resourceLoader", () => undefined),
  "other-handlers": () => getter(session, "resourceLoader", () => ({ getExtensions: () => ({ extensions: [{}] }) })),
  "gates-unasked": () => replace(runner, "emitToolCall", async () => {}),
  "results-unseen": () => replace(runner, "emitToolResult", async () => {}),
  "hook-unused": () => eachAgent((agent) => ignoreWrites(agent, "beforeToolCall")),
  "no-stream": () => eachAgent((agent, name) => delete agent[name]),
  "stream-unused": () => eachAgent(ignoreWrites),
  "overrides-ignored": () => replace(settings, "applyOverrides", () => {}),
  "entries-late": () => replace(sdk.SessionManager.prototype, "getEntries", () => []),
  "no-models": () => ["modelRuntime", "modelRegistry"].map((name) => getter(session, name, () => undefined)),
  "trust-ignored": () => replace(sdk.SettingsManager, "create", (cwd, dir) => create(cwd, dir)),
  "warming-moved": () => define(settings, "getCacheWarmingMode"),
};
export default (pi) => pi.registerCommand("change", { handler: async (name) => {
  while (undo.length) undo.pop()();
  changes[name]();
} });`;

const GATES = "cannot be put under your permission gates";
const BUDGET = "cannot be held to a budget";
const BOTH = {
  "no-loader": GATES,
  "other-handlers": GATES,
  "gates-unasked": GATES,
  "results-unseen": GATES,
  "hook-unused": GATES,
  "no-stream": BUDGET,
  "stream-unused": BUDGET,
  "overrides-ignored": "would be retried by Pi as well as by the workflow",
  "entries-late": "would leave incomplete transcripts",
  "no-models": "cannot use your models and logins",
};
const CURRENT = {
  "trust-ignored": "could read settings of a project that you do not trust",
  "warming-moved": "could pay to keep caches warm",
};

describe(PI.name, () => {
  test("a launch is refused, before any request, if Pi no longer does what children rely on", async () => {
    const losses = { ...BOTH, ...(PI.current && CURRENT) };
    const files = { [SCRIPT]: workflow('return agent("hello");'), "changes.ts": CHANGES, ".pi/settings.json": {} };
    const project = await piProject({ files });
    const prompts = [...Object.keys(losses), "nothing"].flatMap((name) => [
      `/change ${name}`,
      `/workflows run ${SCRIPT}`,
    ]);
    const { receipts, end } = await project.headless(prompts, ["-e", "./changes.ts"]);

    const said = Object.keys(losses).map((name, at) => [
      name,
      receipts[at]?.content.match(/children (.*?)\. Update/)?.[1],
    ]);
    expect(Object.fromEntries(said)).toEqual(losses);
    expect(end.workflowStatus).toBe("completed");
    expect(project.model.requests.map(({ prompt }) => prompt)).toEqual(["hello"]);
  });
});
