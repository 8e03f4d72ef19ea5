// Which calls may share a session, and which of them a resume reuses.
import { expect, test } from "vitest";
import { runBody } from "../support/library.js";
import { until } from "../support/until.js";
import { reporting, resume } from "./reuse-support.js";

const study = `await agent("study", { session: "study" });`;

test.each([
  [
    `agent("a", { session: "s" }).catch(() => {}); await agent("b", { session: "s" });`,
    /still running in the session "s"/,
  ],
  [`agent("a", { session: "s" }).catch(() => {}); await agent("b", { fork: "s" });`, /"s" cannot be forked while/],
  [`await agent("b", { fork: "s" });`, /no session "s" to fork/],
  [`await agent("a", { session: "s" }).catch(() => {}); await agent("b", { fork: "s" });`, /no session "s" to fork/],
  [`${study} await agent("b", { fork: "study", session: "study" });`, /"study" has begun/],
  [`await agent("b", { session: 3 });`, /session/],
  [`await agent("b", { fork: " " });`, /fork/],
])("%s is refused", async (body, message) => {
  const run = await runBody(body, { runner: reporting({ fails: ["a"], slow: ["a"] }) });
  expect(run.error).toMatch(message);
  expect(run.runner.prompts).not.toContain("b");
});

test("a refused call leaves its session to the call that is running in it", async () => {
  const body = `const first = agent("a", { session: "s" });
    const refused = () => agent("b", { session: "s" }).catch(() => "refused");
    return [await refused(), await refused(), await first, await refused()];`;
  let refusals = 0;
  const run = await runBody(body, {
    onLine: ({ refused }) => refused && refusals++,
    answer: ({ prompt }) => until(() => refusals === 2 && `re: ${prompt}`),
  });
  expect(run.result).toEqual(["refused", "refused", "re: a", "re: b"]);
});

const body = `${study}
  await parallel(["a", "b"].map((file) => async () => {
    await agent("port " + file, { fork: "study", session: file, label: "port" });
    return agent("fix " + file, { session: file });
  }), { keys: ["a", "b"] });
  return agent("sum up");`;

test.each([
  ["nothing has changed", body, {}, []],
  ["a fork is edited", body.replace('"port " + file', '"port " + file.replace("a", "A")'), {}, ["fix a", "port A"]],
  [
    "the study is edited",
    body.replace('agent("study"', 'agent("study more"'),
    {},
    ["fix a", "fix b", "port a", "port b", "study more"],
  ],
  ["a fork is redone, and answers are kept", body, { redo: ["port@b"], keepAnswers: true }, ["fix b", "port b"]],
])("when %s, a resume runs the calls whose conversation differs", async (_title, after, options, fresh) => {
  const first = await runBody(body, { runner: reporting() });
  const second = await resume(first, after, { ...options, runner: reporting() });
  expect([second.exitCode, second.runner.prompts.toSorted()]).toEqual([0, fresh]);
});
