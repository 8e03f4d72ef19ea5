import { readdirSync } from "node:fs";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { runBody, storedResult, verifiedArtifacts, workflow } from "../support/library.js";
import { scratch } from "../support/scratch.js";
import { CRASH } from "../support/slips.js";
import { anywhere, cases, mutated, oddValue } from "./support.js";

const BODY = `phase("p"); log("l"); dsl.publishArtifact("a", "t"); Date.now();
  await parallel([() => agent("a", { label: "x" }), () => { throw new Error("no"); }]).catch(() => {});
  await dsl.invokeWorkflow({ scriptPath: "child.mjs", key: "k", keys: ["k"] });
  return agent("b");`;

/** Lets `tap.rewrite` change each batch on its way from a script's thread. */
function tapLine() {
  const tap = { rewrite: (batch) => batch };
  const { on } = MessagePort.prototype;
  MessagePort.prototype.on = function (type, listener) {
    const tapped = (data) => listener(typeof data === "string" ? tap.rewrite(data) : data);
    return on.call(this, type, type === "message" ? tapped : listener);
  };
  onTestFinished(() => void delete MessagePort.prototype.on);
  return tap;
}

/** Puts `extra` before the thread's message number `at`. None is taken away, so the script has no reason to hang. */
function inserting(extra, at) {
  let left = at;
  return (batch) =>
    JSON.stringify(JSON.parse(batch).flatMap((message) => (left-- === 0 ? [extra, message] : [message])));
}

const run = () => runBody(BODY, { cwd: scratch({ "child.mjs": workflow("return agent('c');") }) });

test("a stray or damaged message is harmless, or fails its run with a reason", async () => {
  const tap = tapLine();
  const real = [];
  tap.rewrite = (batch) => real.push(...JSON.parse(batch)) && batch;
  expect((await run()).error).toBeUndefined();
  expect(new Set(real.map(({ t }) => t)).size).toBeGreaterThan(8);
  const at = {};
  const rare = [
    { t: "replayed", kind: "agent", key: "k", request: "r", at },
    { t: "recorded" },
    { t: "recordClosed" },
    { t: "subworkflowFailed" },
    { t: "end", ending: { kind: "threw", error: { name: "E", message: "m", envelope: "{}", callId: "c" } } },
    ...["promptFile", "openPanel", "closePanel", "consume", "awaitOperator", "identify", "setup", "spent"].map(
      (name) => ({ t: "blocking", name, args: { agent: "a", handle: "h" }, at }),
    ),
    ...["workspace", "subworkflow", "leg"].flatMap((kind) =>
      [true, false].map((blocking) => ({ t: "step", kind, key: "k", request: "r", args: {}, blocking, at })),
    ),
  ];
  const messages = [...real, ...rare];

  const outcomeOf = async (extra, place) => {
    tap.rewrite = inserting(extra, place);
    const finished = await run();
    const { ok, error = "", result, failureOrigin } = storedResult(finished);
    verifiedArtifacts(finished);
    if (ok && extra?.t !== "end") expect(result).toBe("re: b");
    // A stray request gets a reply, which the thread takes for the reply to its own next one.
    const misled =
      (extra?.t === "blocking" || extra?.blocking) && (failureOrigin === "script" || error.includes("thread died"));
    if (!misled) expect(error).not.toMatch(CRASH);
    expect(error).not.toMatch(/Evidence cannot be written/);
    return error;
  };
  const property = fc.asyncProperty(
    anywhere,
    anywhere,
    oddValue,
    anywhere,
    fc.boolean(),
    async (which, part, value, place, whole) => {
      const message = messages[which % messages.length];
      await outcomeOf(whole ? message : mutated(message, part, value), place % real.length);
    },
  );
  expect(await outcomeOf(rare[0], 1)).toMatch(/^The host could not go on: The worker replayed/);
  expect(await outcomeOf({ t: "end", ending: { kind: "returned", json: "{" } }, 1)).toMatch(/cannot read/);
  const endChild = real.findIndex(({ kind }) => kind === "subworkflowEnd");
  expect(await outcomeOf(real[endChild], endChild)).toMatch(/A saved child ended that was not running/);
  await fc.assert(property, cases(15));
});

test("a message with a template or a variable that is not in the source runs nothing", async () => {
  const tap = tapLine();
  const forgeries = [
    (args) => ({ ...args, template: ["touch hit"] }),
    (args) => ({ ...args, template: ["true", "; touch hit"], values: [""] }),
    (args) => ({ ...args, env: { BASH_ENV: "$(touch hit)" } }),
  ];
  for (const forge of forgeries) {
    const forged = (message) => (message.kind === "sh" ? { ...message, args: forge(message.args) } : message);
    tap.rewrite = (batch) => JSON.stringify(JSON.parse(batch).map(forged));
    const { cwd, error } = await runBody("await dsl.sh`true`;", { trust: true });
    expect(error).toMatch(/not a template of this script|name each variable/);
    expect(readdirSync(cwd)).not.toContain("hit");
  }
});
